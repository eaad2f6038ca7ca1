"""Each start page and how-to works from top to bottom in an empty folder, and prints what it shows.

A page gets a new Python for its Python blocks, and bash for its commands. A block with a caption is saved as that file.
A block of plain text shows lines that the block before it prints, though their numbers may differ.
"""

import json
import os
import re
import runpy
import shlex
import socket
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from urllib.request import urlopen

import pytest

import monai_ext
from tests.manual.pages import GUIDES, blocks_of, setup_of
from tests.manual.preloaded import program_in

PACKAGE = Path(monai_ext.__file__).parent
INSTALLS_US = 'pip install "./monai_ext'  # The release check does that, in an environment of its own.
END_OF_BLOCK = "-- end of block --"
# A handler turns its own failure into a warning, and a transform warns of a poor choice of arguments.
OUR_WARNING = re.compile(rf"(?m)^warning: .*|^(?:<string>|{re.escape(str(PACKAGE))}/\S*):\d+: UserWarning.*")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def quick_programs(tmp_path_factory):
    with program_in(folder := tmp_path_factory.mktemp("bin")) if sys.platform == "linux" else nullcontext():
        yield folder


@pytest.fixture
def folder(tmp_path, monkeypatch, quick_programs):
    """An empty working folder. What a page installs goes beside it, and pip has no index."""
    packages = tmp_path / "packages"
    settings = {
        "PATH": os.pathsep.join([str(quick_programs), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([str(packages), str(PACKAGE.parent)]),
        "PIP_TARGET": str(packages),
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # To pip, 0 means: build with the setuptools that is installed.
        "PET_MASTER_PORT": str(free_port()),  # torchrun's usual port may be taken.
        "GLOO_SOCKET_IFNAME": "lo",
        "CUDA_VISIBLE_DEVICES": "",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")


def serves(block):
    return block.code.startswith("tensorboard ")


def as_python(block):
    """Return the code that does what a reader does with the block."""
    if block.file:
        file = f"__import__('pathlib').Path({block.file!r})"
        return f"{file}.parent.mkdir(exist_ok=True); {file}.write_text({block.code!r}, encoding='utf-8')"
    if block.language == "text" or serves(block) or block.code.startswith(INSTALLS_US):
        return ""
    if block.language == "sh":
        return f"__import__('subprocess').run(['bash', '-ec', {block.code!r}], check=True)"
    if block.language == "diff":
        return "\n".join(re.findall(r"(?m)^[ +](.*)", block.code))
    assert block.language == "python", f"line {block.line}: name the file of this block in a caption"
    return block.code


def outputs_of(blocks):
    script = "".join(f"{as_python(block)}\nprint({END_OF_BLOCK!r})\n" for block in blocks)
    done = subprocess.run(
        [sys.executable, "-uc", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", timeout=600
    )
    assert done.returncode == 0, done.stdout
    assert not OUR_WARNING.findall(done.stdout)
    return done.stdout.split(END_OF_BLOCK)


def lines_missing(shown, printed):
    """A line is shown whole, but for a log's time stamp."""
    printed = re.sub(r"(?m)^[\d-]+ [\d:,]+ - | +$", "", printed)
    shown, printed = (re.sub(r"\d+(\.\d+)?(e-\d+)?", "0", text).splitlines() for text in (shown, printed))
    return [line for line in shown if line not in printed]


def runs_served(command):
    """Start TensorBoard, and return the runs that it has found once there are any."""
    with subprocess.Popen(shlex.split(command), stderr=subprocess.PIPE, encoding="utf-8") as server:
        try:
            said = ""
            while not (address := re.search(r"http://localhost:\d+/", said)):
                line = server.stderr.readline()
                assert line, f"TensorBoard ended: {said}"
                said += line
            for _ in range(300):
                with urlopen(f"{address[0]}data/runs") as answer:
                    if runs := json.load(answer):
                        return runs
                time.sleep(0.1)
            return []
        finally:
            server.kill()  # It now and then misses a SIGTERM.


@pytest.fixture(scope="module")
def names_taken():
    return set()


@pytest.mark.parametrize("page", GUIDES)
@pytest.mark.usefixtures("folder")
def test_a_guide_works_in_an_empty_folder_and_beside_the_others(page, names_taken):
    blocks = [block for block in blocks_of(page) if not block.language.startswith("{literalinclude}")]
    for script in setup_of(page):
        runpy.run_path(str(script))
    outputs = outputs_of(blocks)
    print(*outputs)
    shown = [(block, outputs[place - 1]) for place, block in enumerate(blocks) if block.language == "text"]
    assert shown, "the page never shows what the reader will see"
    for block, printed in shown:
        assert not lines_missing(block.code, printed), f"line {block.line}"
    for block in filter(serves, blocks):
        assert runs_served(block.code)
    names = set(os.listdir()) - {"__pycache__"}
    assert not names & names_taken, "readers run the guides one after another in one folder"
    names_taken |= names


def test_shown_output_may_differ_only_in_its_numbers():
    assert not lines_missing("AUC 0.950 on 10 scans.", "Epoch 1\nAUC 1.000 on 10 scans.\n")
    assert lines_missing("AUC 0.950 on 10 scans.", "AUC undefined on 10 scans.\n")
