from tests.segmentation.conftest import run  # noqa: F401
