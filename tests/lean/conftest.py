import fcntl
import shutil
import subprocess

import pytest

from tests.support import ROOT


@pytest.fixture(scope="session")
def lean_bin():
    """The folder of Lean's executables, once they and all the proofs are built."""
    if shutil.which("lake") is None:
        pytest.skip("Lean's `lake` is not on the PATH")
    with (ROOT / "lean" / "lakefile.toml").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # parallel workers share one build folder
        done = subprocess.run(
            ["lake", "build"], cwd=ROOT / "lean", capture_output=True, text=True, check=False
        )
    assert done.returncode == 0, done.stdout + done.stderr
    return ROOT / "lean" / ".lake" / "build" / "bin"
