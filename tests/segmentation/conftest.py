import pytest

from tests.segmentation import cases


@pytest.fixture(scope="session")
def network():
    return cases.trained_network()


@pytest.fixture(scope="session")
def segmenter(network, tmp_path_factory):
    return cases.packed(network, tmp_path_factory.mktemp("segmenter"))


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return cases.write_cohort(tmp_path / "data")


@pytest.fixture
def run(capsys):
    """Give a command's exit status, output and errors."""
    from monai_ext import cli

    def run(*words):
        with pytest.raises(SystemExit) as end:
            cli.main(list(map(str, words)))
        return end.value.code, *capsys.readouterr()

    return run
