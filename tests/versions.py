"""Which MONAI the tests compare with. As a program, it records the digests of that one's transforms."""

import json

import monai
import pytest
from packaging.version import Version

IS_NEW = Version(monai.__version__).release >= (1, 6, 2)


def unless_older_monai(what):
    return pytest.mark.skipif(not IS_NEW, reason=f"an older MONAI {what}")


if __name__ == "__main__":
    from monai_ext import apps, transforms
    from monai_ext._monai import drift

    drift.TESTED.write_text(json.dumps(drift.record_of(vars(transforms) | vars(apps)), indent=0) + "\n")
