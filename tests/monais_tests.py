"""Run MONAI's own tests of the classes that we replace, and print those that fail with ours alone.

    python -m tests.monais_tests MONAI/tests results

Each file runs twice: as it is, and with ``monai_ext`` in its imports. MONAI's results are kept in the second folder and
used again. The tests need the package ``parameterized``. Classes of tests that download or start ranks are left out.
"""

import argparse
import collections
import importlib
import inspect
import json
import os
import re
import socket
import subprocess
import sys
import unittest
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path

PACKAGES = ("transforms", "data", "inferers", "metrics", "handlers", "visualize", "apps.deepedit", "apps.deepgrow")
# Beside the folders of those packages.
FILES = ("one_of", "spatial_combine_transforms", "pad_collation", "testtimeaugmentation", "box_transform", "profiling")
PASSED = "passed"
_LEFT_OUT = re.compile(r"download|DistCall|DistTestCase")


def replaced_names():
    names = set()
    for package in PACKAGES:
        for module in (package, f"{package}.transforms") if "." in package else (package,):
            ours, theirs = (importlib.import_module(f"{root}.{module}") for root in ("monai_ext", "monai"))
            public = (name for name in dir(theirs) if name[0] != "_" and callable(getattr(theirs, name)))
            names |= {name for name in public if getattr(ours, name) is not getattr(theirs, name)}
    return names


def files_to_run(folder):
    """Those that name something we replace."""
    names = replaced_names()
    paths = [path for package in PACKAGES for path in folder.joinpath(*package.split(".")).rglob("test_*.py")]
    paths += [path for name in FILES for path in folder.rglob(f"test_{name}.py")]
    paths = [path for path in sorted(set(paths)) if names & set(re.findall(r"\w+", path.read_text()))]
    return [".".join(path.relative_to(folder.parent).with_suffix("").parts) for path in paths]


def migrated(source):
    source = re.sub(r"(?m)^(\s*)from monai\b", r"\1from monai_ext", source)
    source = re.sub(r"(?m)^(\s*)import monai([\w.]*) as ", r"\1import monai_ext\2 as ", source)
    return re.sub(r"(?m)^(\s*)import monai(\.[\w.]+)?$", r"\1import monai_ext\2, monai_ext as monai", source)


class _MigratingLoader(SourceFileLoader):
    def get_code(self, fullname):
        return compile(migrated(self.get_source(fullname)), self.path, "exec")


class _MigratingFinder:
    def find_spec(self, fullname, path, target=None):
        spec = PathFinder.find_spec(fullname, path) if fullname.startswith("tests.") else None
        if spec and spec.origin:
            spec.loader = _MigratingLoader(fullname, spec.origin)
        return spec


class _Outcomes(unittest.TestResult):
    """For each test, `PASSED` or its first traceback. A skipped test has no entry."""

    def __init__(self):
        super().__init__()
        self.passed = []

    def addSuccess(self, test):
        self.passed.append(test.id())

    def by_name(self):
        failed = {getattr(test, "test_case", test).id(): text for test, text in reversed(self.failures + self.errors)}
        return dict.fromkeys(self.passed, PASSED) | failed


def _source(cls):
    """A class that was made at run time has that of its whole file."""
    try:
        return inspect.getsource(cls)
    except OSError:
        return inspect.getsource(sys.modules[cls.__module__])


class _Loader(unittest.TestLoader):
    def getTestCaseNames(self, testCaseClass):
        bases = [base for base in testCaseClass.__mro__ if base.__module__.startswith("tests.")]
        is_left_out = any(_LEFT_OUT.search(_source(base)) for base in bases)
        return [] if is_left_out else super().getTestCaseNames(testCaseClass)


def _refuse_network(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and arguments[0].family != socket.AF_UNIX):
        raise OSError("these tests run without a network")


def run_here(side, results, modules):
    """In a process of its own, since MONAI's package of tests has the name of ours."""
    sys.addaudithook(_refuse_network)
    if side == "ours":
        sys.meta_path.insert(0, _MigratingFinder())
    from monai.data import set_track_meta
    from monai.utils import set_determinism

    for module in modules:
        set_track_meta(True)
        set_determinism(0)
        _Loader().loadTestsFromName(module).run(outcomes := _Outcomes())
        Path(results, f"{module}.{side}.json").write_text(json.dumps(outcomes.by_name()))


def run(side, folder, results, modules):
    for module in modules:
        (results / f"{module}.{side}.json").unlink(missing_ok=True)
    program = f"import runpy, sys; runpy.run_path({__file__!r})['run_here'](sys.argv[1], sys.argv[2], sys.argv[3:])"
    with (results / f"{side}.log").open("w") as log:
        command = [sys.executable, "-B", "-c", program, side, str(results), *modules]
        environment = os.environ | {"QUICKTEST": "True"}
        subprocess.run(command, cwd=folder.parent, env=environment, stdout=log, stderr=log, check=True)


def read(side, results, module):
    path = results / f"{module}.{side}.json"
    return json.loads(path.read_text()) if path.exists() else None


def failures(results, module):
    plain, ours = read("monai", results, module), read("ours", results, module) or {}
    other = next((text for name, text in ours.items() if name not in plain and text != PASSED), "it did not run")
    return {name: ours.get(name, other) for name in plain if plain[name] == PASSED and ours.get(name) != PASSED}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="MONAI's tests")
    parser.add_argument("results", type=Path, help="where the outcomes and their tracebacks are kept")
    parser.add_argument("--only", default="", help="a regular expression for the files to run")
    parser.add_argument("--failed", action="store_true", help="run only the files that had a failure last time")
    options = parser.parse_args()
    folder, results = options.folder.resolve(), options.results.resolve()
    results.mkdir(parents=True, exist_ok=True)

    modules = [module for module in files_to_run(folder) if re.search(options.only, module)]
    run("monai", folder, results, [module for module in modules if read("monai", results, module) is None])
    run("ours", folder, results, [module for module in modules if not options.failed or failures(results, module)])
    counts = collections.Counter()
    for module in modules:
        counts["passed"] += list(read("monai", results, module).values()).count(PASSED)
        for name, text in failures(results, module).items():
            counts["failed"] += 1
            error = re.findall(r"(?m)^[\w.]+(?:Error|Exception)\b.*", text) or [text]
            print(f"{name}: {error[0][:120]}")
    print(f"{counts['failed']} of the {counts['passed']} tests that pass with MONAI fail with ours")
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
