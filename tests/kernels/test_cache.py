import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import monai_ext

CALL = """
import numpy as np
from monai_ext.kernels import twister
twister.skip_uniforms(np.random.RandomState(0), 1000)
print(sum(twister._turn.stats.cache_hits.values()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="sets Linux's cache folder")
@pytest.mark.parametrize("home_is_writable", [True, False])
def test_a_read_only_install_works_and_caches_where_it_can(tmp_path, home_is_writable):
    # A file in a folder's place blocks writing even for root, who ignores permissions.
    copy = shutil.copytree(
        Path(monai_ext.__file__).parent, tmp_path / "monai_ext", ignore=shutil.ignore_patterns("__pycache__")
    )
    (copy / "kernels" / "__pycache__").touch()
    if not home_is_writable:
        (tmp_path / "cache").touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    hits = [int(subprocess.check_output([sys.executable, "-c", CALL], cwd=tmp_path, env=environment)) for _ in range(2)]
    assert hits == [0, home_is_writable]
