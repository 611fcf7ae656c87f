import os
from pathlib import Path
from tempfile import mkdtemp

import pytest
from hypothesis import settings

from foretest.core.process import tune_own_process

# Tests share the cores, and the libraries' idle threads would spin on them.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

# As the first test that calls the command would, but before the imports that it speeds up.
tune_own_process()

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def load_engine():
    from foretest.sim.native.library import load

    load(say=lambda line: None)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodeready():
    """It is compiled while the workers collect, so that none of them waits for another."""
    load_engine()


@pytest.fixture(autouse=True, scope="session")
def compiled_engine():
    """Or whichever test replays first would be slow, and would print that it compiles."""
    load_engine()


@pytest.fixture(autouse=True, scope="session")
def caches(tmp_path_factory):
    """Fixtures that outlast a test have a cache here too."""
    folder = tmp_path_factory.mktemp("caches")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FORETEST_CACHE_DIR", str(folder / "shared"))
        yield folder


@pytest.fixture(autouse=True)
def private_cache(caches, monkeypatch):
    """No test reads or writes the user's cache, or another test's."""
    folder = Path(mkdtemp(dir=caches))
    monkeypatch.setenv("FORETEST_CACHE_DIR", str(folder))
    return folder
