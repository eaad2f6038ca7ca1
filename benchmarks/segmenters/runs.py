"""Long commands, each with its log and its figures in a folder, so that a later failure loses none of them."""

import contextlib
import csv
import json
import subprocess
import sys
import time
import traceback
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import psutil

from benchmarks.harness import row

ROOT = Path(__file__).parents[2]
MONAI_EXT = (sys.executable, "-m", "monai_ext")


def measured(command: Sequence[object], log: Path) -> dict[str, float]:
    """The seconds from start to exit, and the peak gigabytes with and without mapped files, which only Linux tells."""
    log.parent.mkdir(parents=True, exist_ok=True)
    start, peak, unmapped, found = time.perf_counter(), 0.0, 0.0, set()
    with log.open("w") as file, subprocess.Popen(list(map(str, command)), cwd=ROOT, stdout=file, stderr=file) as child:
        while child.poll() is None:
            with contextlib.suppress(OSError, KeyError, psutil.Error):  # A process has just ended.
                earlier, found = found, {one.pid for one in psutil.Process(child.pid).children(recursive=True)}
                # A process that is about to start another program shows its parent's memory, so a new one is left out.
                whole, own = _memory_of(child.pid, found & earlier)
                peak, unmapped = max(peak, whole), max(unmapped, own)
            time.sleep(0.2)
    if child.returncode:
        ending = "".join(log.read_text(errors="replace").splitlines(keepends=True)[-10:])
        raise RuntimeError(f"the command ended with status {child.returncode}, and {log} with:\n{ending}")
    return {"seconds": time.perf_counter() - start, "peak": peak, "unmapped": unmapped}


def _memory_of(pid: int, descendants: set[int]) -> tuple[float, float]:
    """The gigabytes with and without mapped files. A page that several of the processes share counts once."""
    status = _sizes(pid, "status")
    if not descendants:
        return status["VmHWM"], status["VmRSS"] - status["RssFile"]
    shares = [_sizes(one, "smaps_rollup") for one in (pid, *descendants)]
    whole = sum(share["Pss"] for share in shares)
    return max(whole, status["VmHWM"]), whole - sum(share["Pss_File"] for share in shares)


def _sizes(pid: int, name: str) -> dict[str, float]:
    lines = [line.split() for line in Path(f"/proc/{pid}/{name}").read_text().splitlines()]
    return {words[0][:-1]: int(words[1]) * 1024e-9 for words in lines if words[-1] == "kB"}


def once(command: Sequence[object], record: Path) -> dict[str, float]:
    """Measure the command, unless ``record`` has its figures from an earlier time."""
    if record.exists():
        print(f"Not repeated, since {record} exists.", file=sys.stderr)
    else:
        record.write_text(json.dumps(measured(command, record.with_suffix(".log"))))
    return json.loads(record.read_text())


def trained(table: Path, folder: Path, *flags: object) -> dict[str, float]:
    """Write ``folder/model``."""
    return once([*MONAI_EXT, "train", table, "--out", folder / "model", "--overwrite", *flags], folder / "train.json")


def evaluated(model: Path, table: Path, out: Path, names: Iterable[str], *flags: object) -> list[dict[str, str]]:
    """The row of cases.csv for each name, which is a part of its scan's path. A scan that fails is an error."""
    measured([*MONAI_EXT, "evaluate", model, table, "--out", out, "--overwrite", *flags], out.with_suffix(".log"))
    rows, found = read_table(out / "cases.csv"), []
    for name in names:
        (case,) = (case for case in rows if name in next(iter(case.values())))
        found.append(case)
    return found


def read_table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *rows])
    return path


def report(work: Path, *cells: object) -> None:
    """Print a row, and add it to ``work/results.md``."""
    row(*cells)
    with (work / "results.md").open("a", encoding="utf-8") as file, contextlib.redirect_stdout(file):
        row(*cells)


@contextlib.contextmanager
def attempt(name: str) -> Iterator[None]:
    """Let the other runs go on if this one fails."""
    try:
        yield
    except Exception:
        traceback.print_exc()
        row(name, "FAILED")
