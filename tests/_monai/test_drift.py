"""A MONAI that is newer than any we have tested, made from a copy of the installed one."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import monai
import pytest

from monai_ext import apps, transforms
from monai_ext._monai import drift

pytestmark = pytest.mark.skipif(
    monai.__version__ != json.loads(drift.TESTED.read_bytes())["version"], reason="the digests are another version's"
)
PROGRAM = """
import json, warnings, monai, torch
monai.__version__ = "9.0.0"
from monai_ext import transforms

def run(t):
    steps = [t.Flipd("a", 0), t.RandRotate90d("a", 1), t.ShiftIntensityd("a", 1), t.CenterSpatialCropd("a", 3)]
    chain = t.Compose(steps).set_random_state(0)
    results = [chain({"a": torch.arange(64.0).reshape(1, 4, 4, 4)}) for _ in range(3)]
    return [[one["a"].tolist(), chain.inverse(one)["a"].tolist()] for one in results[-1:]]

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    print(json.dumps([run(transforms), run(monai.transforms), [str(one.message) for one in caught]]))
"""


def test_the_record_is_up_to_date():
    record = drift.record_of(vars(transforms) | vars(apps))
    assert record == json.loads(drift.TESTED.read_bytes()), "run python -m tests.versions"


def test_only_a_changed_class_goes_back_to_monai_with_one_warning(tmp_path):
    copy = shutil.copytree(Path(monai.__file__).parent, tmp_path / "monai", ignore=shutil.ignore_patterns("*.pyc"))
    for file, old, new in [
        ("spatial/functional.py", "torch.flip(out, axes)", "torch.flip(out, axes) * 2"),
        ("intensity/array.py", "Shift intensity uniformly", "Shift the intensity uniformly"),
    ]:
        text = (path := copy / "transforms" / file).read_text(encoding="utf-8")
        assert old in text
        path.write_text(text.replace(old, new), encoding="utf-8")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])])}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    ours, theirs, messages = json.loads(done.stdout)
    assert ours == theirs
    assert [message.split()[0] for message in messages if "has changed" in message] == ["Flipd"]
