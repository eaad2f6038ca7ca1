import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import monai_ext

CALL = """
import numpy as np
from monai_ext.kernels import mt19937
mt19937.skip_uniforms(np.random.RandomState(0), 1000)
print(sum(mt19937.twist.stats.cache_hits.values()))
"""


def copy_of_the_package(folder):
    source = Path(monai_ext.__file__).parent
    return shutil.copytree(source, folder / "monai_ext", ignore=shutil.ignore_patterns("__pycache__"))


@pytest.mark.skipif(sys.platform != "linux", reason="sets Linux's cache folder")
@pytest.mark.parametrize("home_is_writable", [True, False])
def test_a_read_only_install_works_and_caches_where_it_can(tmp_path, home_is_writable):
    # A file in a folder's place blocks writing even for root, who ignores permissions.
    (copy_of_the_package(tmp_path) / "kernels" / "__pycache__").touch()
    if not home_is_writable:
        (tmp_path / "cache").touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    hits = [int(subprocess.check_output([sys.executable, "-c", CALL], cwd=tmp_path, env=environment)) for _ in range(2)]
    assert hits == [0, home_is_writable]


def test_an_update_of_another_file_does_not_leave_a_stale_loop(tmp_path):
    call = "import numpy as np; from monai_ext.kernels import sample; "
    call += "print(sample(np.arange(3000.0)[None, None], np.eye(3), (1, 3000), mode='nearest').sum(dtype=float))"
    constants = copy_of_the_package(tmp_path) / "kernels" / "_sampling" / "coordinates.py"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for block in (512, 1024):
        text, count = re.subn(r"(?m)^BLOCK = \d+", f"BLOCK = {block}", constants.read_text())
        constants.write_text(text)
        total = subprocess.check_output([sys.executable, "-Bc", call], cwd=tmp_path, env=environment)
        assert (count, float(total)) == (1, sum(range(3000)))
