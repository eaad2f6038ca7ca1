import pytest


@pytest.fixture
def scratch_registry(monkeypatch):
    """Forget what this test registers. Call the result to read the entry points again."""
    from monai_ext.registry import _names

    _names.names()
    monkeypatch.setattr(_names, "_registered", dict(_names._registered))
    yield _names._load_components.cache_clear
    _names._load_components.cache_clear()
