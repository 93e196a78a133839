"""A time limit covers the loading of a user's script."""

from pathlib import Path

import pytest

import sat2stat
from tests.support import run

SLOW = "import time\nwhile True:\n    time.sleep(1)\n"
REFUSAL = "slow.py: was still loading after 1 s"


@pytest.mark.parametrize(
    "job",
    [
        lambda: sat2stat.validate([[1]], "slow.py:build", timeout=0.1),
        lambda: sat2stat.hunt("slow.py:build", [[[1]]], timeout=0.1),
        lambda: sat2stat.generate("slow.py:family", "suite", timeout=0.1),
        lambda: sat2stat.generate("ksat", "suite", to="slow.py:build", timeout=0.1),
    ],
)
def test_a_script_that_never_loads_is_refused(job):
    Path("slow.py").write_text(SLOW)
    with pytest.raises(sat2stat.InputError, match=REFUSAL):
        job()


def test_certify_refuses_it_too():
    Path("slow.py").write_text(SLOW)
    Path("x.json").write_text("[0, 0]")
    assert REFUSAL in run("certify", "slow.py:f", "x.json", "--timeout", 1).stderr
