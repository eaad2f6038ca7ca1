"""Input past a stated limit is refused, within 5 seconds and 1 GB, by a message that names the limit."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory and time as Linux does")
def test_each_limit_refuses_under_a_cap(tmp_path):
    paths = {"PYTHONPATH": str(Path(__file__).parents[1])}
    output = subprocess.check_output([sys.executable, "-m", "tests.limits"], cwd=tmp_path, env=os.environ | paths)
    found = json.loads(output)
    assert len(found) > 20
    assert "contains itself" in found.pop("yaml cycle")
    assert {name: text for name, text in found.items() if not re.match(r"InputError: .* limit of \d", text)} == {}
