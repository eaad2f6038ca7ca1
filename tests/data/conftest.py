import pytest
from monai.utils import set_determinism

from tests.data.cases import write_case


@pytest.fixture
def cases(tmp_path):
    yield [write_case(tmp_path, number) for number in range(4)]
    set_determinism(None)
