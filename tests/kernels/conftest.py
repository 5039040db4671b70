import pytest

from fastgd._kernels.runtime.cache import KernelCache


@pytest.fixture
def no_cache_writes(monkeypatch):
    """Keep whatever a test compiles off the disk."""
    monkeypatch.setattr(KernelCache, "save_overload", lambda *_: None)
