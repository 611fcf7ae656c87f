import os

import pytest
from hypothesis import settings

# Tests share the cores, and OpenMP's idle threads would spin on them.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def compiled_engine():
    """Or whichever test replays first would be slow, and would print that it compiles."""
    from foretest.sim.native.library import load

    load(say=lambda line: None)


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """No test reads or writes the user's cache, or another test's."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("FORETEST_CACHE_DIR", str(folder))
    return folder
