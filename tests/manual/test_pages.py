"""The examples outside the guides run. A page's blocks share a namespace and a folder, with only its own set-up."""

import re
import warnings
from pathlib import Path

import pytest
import typer

import monai_ext
from monai_ext import cli, registry
from monai_ext.cli.program import app
from monai_ext.models.config import read_config
from tests.manual.pages import GUIDES, PAGES, ROOT, blocks_of, commands_in

# The only commands that are not run. Their monai-ext arguments are still parsed.
CANNOT_RUN = re.compile(
    r"""
    (make|tensorboard|python\ -m\ benchmarks)\b  # They install, serve or measure.
    | monai-ext\ demo\                           # The release check runs it.
    | monai-ext\ .*vesselmnist3d\.npz            # It needs a download.
    """,
    re.VERBOSE,
)
NOT_RUN_AS_GUIDES = [page for page in PAGES if page not in GUIDES]


def is_example(block):
    """Plain text shows an output or a layout, and a language in braces is a directive."""
    return block.language not in ("", "text") and not block.language.startswith("{")


def parse_arguments(words):
    """Check what a command passes to our program, if anything."""
    if words[0] == "monai-ext":
        name, *arguments = ("0" if word == "N" else word for word in words[1:])
        typer.main.get_command(app).commands[name].make_context(name, arguments)


def run_command(words):
    if CANNOT_RUN.match(" ".join(words)):
        parse_arguments(words)
        return
    assert words[0] == "monai-ext", f"no rule runs or excuses {words}"
    with pytest.raises(SystemExit) as end:
        cli.main(words[1:])
    assert end.value.code == 0, words
    if "--out" in words:
        assert Path(words[words.index("--out") + 1]).exists()


def run_python(code, page, line, scope):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        exec(compile("\n" * line + code, ROOT / page, "exec"), scope)
    # A handler turns its own failure into a warning, and a transform warns of a poor choice of arguments.
    ours = (str(ROOT / page), str(Path(monai_ext.__file__).parent))
    assert not [str(one.message) for one in caught if one.category is UserWarning and one.filename.startswith(ours)]


@pytest.mark.parametrize("page", [page for page in NOT_RUN_AS_GUIDES if any(map(is_example, blocks_of(page)))])
def test_examples_run(page, set_up):
    scope = {"__name__": "__main__", **set_up(page)}
    blocks = list(filter(is_example, blocks_of(page)))
    for place, block in enumerate(blocks):
        if block.file:
            (file := Path(block.file)).parent.mkdir(exist_ok=True)
            file.write_text(block.code, encoding="utf-8")
            if not any(file.parts[0] in later.code for later in blocks[place + 1 :]):
                registry.build(read_config(file).as_data())
        elif block.language == "python":
            run_python(block.code, page, block.line, scope)
        else:
            assert block.language == "sh", f"line {block.line}: name the file of this block in a caption"
            for words in commands_in(block.code):
                run_command(words)


@pytest.mark.parametrize("page", PAGES)
def test_no_example_hides_in_plain_text(page):
    hidden = re.compile(r"^(monai-ext|from|import) |_target_:", re.MULTILINE)
    assert not [block.line for block in blocks_of(page) if block.language in ("", "text") and hidden.search(block.code)]


def test_a_command_that_cannot_run_still_has_its_flags_checked():
    with pytest.raises(Exception, match="--output"):
        run_command(["monai-ext", "demo", "--output", "folder"])
