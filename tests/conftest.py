import compileall
import gc
import os

# Small matrices gain nothing from threads, and parallel test workers lose a lot to them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

from tests.support import PACKAGES, ROOT

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_sessionstart():
    """Hundreds of Pythons start. Under PYTHONDONTWRITEBYTECODE each would compile the source."""
    for package in PACKAGES:
        compileall.compile_dir(ROOT / package, quiet=2)


def pytest_collection_finish():
    """Spare every later garbage collection a walk through the large libraries."""
    gc.freeze()


@pytest.fixture
def public_data():
    """Public benchmark files, which are not ours to ship."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public benchmark files are not beside this checkout")
    return folder


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
