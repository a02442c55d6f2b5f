import os
import signal

import pytest

# The tests' problems are tiny, and on a busy machine threads that wait for each other slow them tenfold.
for pool in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{pool}_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Every test starts with an empty cache, and none touches the user's."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("OUTSAMPLE_CACHE", str(folder))
    return folder


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A shell starts a background job with Ctrl-C ignored, and some tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
