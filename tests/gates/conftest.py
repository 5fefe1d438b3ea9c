import os

import pytest
from platformdirs import user_cache_path


@pytest.fixture(autouse=True)
def own_cache(isolated_user, monkeypatch):
    monkeypatch.setenv("GOCACHE", os.environ.get("GOCACHE") or str(user_cache_path("go-build")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(isolated_user / "cache"))
