import os
import subprocess
import sys
from pathlib import Path


def test_no_input_makes_a_kernel_read_outside_its_array(tmp_path):
    # A cache of its own, since Numba's does not tell checked code from unchecked.
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DISABLE_JIT": "0"}
    script = Path(__file__).with_name("hostile.py")
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, encoding="utf-8", check=False)
    assert done.stdout.strip() == "all within bounds", done.stderr
