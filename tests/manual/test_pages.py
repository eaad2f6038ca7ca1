"""The examples of the manual and the README run. A page's blocks share a namespace and a folder of sample files."""

import re
import subprocess
import sys
import tomllib
import warnings
from pathlib import Path

import pytest
import typer

from monai_ext import cli, registry
from monai_ext.models.config import read_config
from tests.manual.pages import PAGES, ROOT, blocks_of, commands_in, read_page
from tests.manual.workspace import make_engines

# The only commands that are not run. Their monai-ext arguments are still parsed.
CANNOT_RUN = re.compile(
    r"""
    (pip\ install|make|tensorboard|python\ -m\ benchmarks)\b  # They install, serve or measure.
    | .*\btorchrun\ --nnodes\                                 # It needs several machines.
    | monai-ext\ demo\                                        # The release check runs it.
    | monai-ext\ .*vesselmnist3d\.npz                         # It needs a download.
    """,
    re.VERBOSE,
)
ASKS_FOR_ENGINES = "your own `trainer` and `evaluator`"


def is_example(block):
    """Plain text shows an output or a layout, and a language in braces is a directive."""
    return block.language not in ("", "text") and not block.language.startswith("{")


@pytest.fixture
def install(as_pip_would):
    """Install a package that a page wrote."""

    def install(folder):
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        ((group, points),) = project["entry-points"].items()
        as_pip_would(folder, project["name"], project["version"], group, points)

    return install


def parse_arguments(words):
    """Check what a command passes to our program, if anything."""
    start = next((place + 1 for place, word in enumerate(words) if word in ("monai-ext", "monai_ext")), None)
    if start:
        name, *arguments = ("0" if word == "N" else word for word in words[start:])
        typer.main.get_command(cli._app).commands[name].make_context(name, arguments)


def run_command(words, install):
    if words[:2] == ["pip", "install"] and Path(words[2], "pyproject.toml").exists():
        install(Path(words[2]))
    elif CANNOT_RUN.match(" ".join(words)):
        parse_arguments(words)
    elif words[0] == "torchrun":
        subprocess.run([sys.executable, "-m", "torch.distributed.run", *words[1:]], check=True, timeout=300)
    else:
        assert words[0] == "monai-ext", f"no rule runs or excuses {words}"
        with pytest.raises(SystemExit) as end:
            cli.main(words[1:])
        assert end.value.code == 0, words
    if "--out" in words and not CANNOT_RUN.match(" ".join(words)):
        assert Path(words[words.index("--out") + 1]).exists()


def run_python(code, page, line, scope):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        exec(compile("\n" * line + code, ROOT / page, "exec"), scope)
    # A handler turns its own failure into a warning, and a transform warns of a poor choice of arguments.
    ours = (str(ROOT / page), str(Path(cli.__file__).parent))
    assert not [str(one.message) for one in caught if one.category is UserWarning and one.filename.startswith(ours)]


@pytest.mark.parametrize("page", [page for page in PAGES if any(map(is_example, blocks_of(page)))])
@pytest.mark.usefixtures("workspace")
def test_examples_run(page, install):
    scope = {"__name__": "__main__"}
    if ASKS_FOR_ENGINES in read_page(page):
        scope |= {name: engine for name, engine in make_engines().items() if name != "network"}
    blocks = list(filter(is_example, blocks_of(page)))
    for place, block in enumerate(blocks):
        if block.file:
            (file := Path(block.file)).parent.mkdir(exist_ok=True)
            file.write_text(block.code, encoding="utf-8")
            if not any(file.parts[0] in later.code for later in blocks[place + 1 :]):
                registry.build(read_config(file).as_data())
        elif block.language == "python":
            run_python(block.code, page, block.line, scope)
        elif block.language == "diff":
            for sign in "-+":
                run_python("\n".join(re.findall(rf"(?m)^[ {sign}](.*)", block.code)), page, block.line, scope)
        else:
            assert block.language == "sh", f"line {block.line}: name the file of this block in a caption"
            for words in commands_in(block.code):
                run_command(words, install)


@pytest.mark.parametrize("page", PAGES)
def test_no_example_hides_in_plain_text(page):
    hidden = re.compile(r"^(monai-ext|from|import) |_target_:", re.MULTILINE)
    assert not [block.line for block in blocks_of(page) if block.language in ("", "text") and hidden.search(block.code)]


def test_a_command_that_cannot_run_still_has_its_flags_checked():
    with pytest.raises(Exception, match="--output"):
        run_command(["monai-ext", "demo", "--output", "folder"], install=None)
