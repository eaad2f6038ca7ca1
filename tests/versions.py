"""Which MONAI the tests compare with."""

import monai
import pytest
from packaging.version import Version

IS_NEW = Version(monai.__version__).release >= (1, 6, 2)


def unless_older_monai(what):
    return pytest.mark.skipif(not IS_NEW, reason=f"an older MONAI {what}")
