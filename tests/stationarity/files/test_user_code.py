"""A time limit covers the loading of a user's script."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

import sat2stat
from sat2stat.cli import app
from solvers.runtime.watchdog import enforce
from stationarity.files import user_code

SLOW = "import time\nwhile True:\n    time.sleep(1)\n"
REFUSAL = "slow.py: was still loading after 1 s; raise --timeout"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(user_code, "_LEAST_SECONDS", 1)


def test_a_short_limit_leaves_time_for_imports():
    Path("big.py").write_text("import time\ntime.sleep(1.5)\nnumber = 7\n")
    with user_code.loading_within(0.1, enforce):
        assert user_code.Script.read("big.py").member("number") == 7


@pytest.mark.parametrize(
    "job",
    [
        lambda: sat2stat.validate([[1]], "slow.py:build", timeout=0.1),
        lambda: sat2stat.hunt("slow.py:build", [[[1]]], timeout=0.1),
        lambda: sat2stat.generate("slow.py:family", "suite", timeout=0.1),
        lambda: sat2stat.generate("ksat", "suite", to="slow.py:build", timeout=0.1),
    ],
)
def test_a_script_that_never_loads_is_refused(job, impatient):
    Path("slow.py").write_text(SLOW)
    with pytest.raises(sat2stat.InputError, match=REFUSAL):
        job()


def test_certify_refuses_it_too(impatient):
    Path("slow.py").write_text(SLOW)
    Path("x.json").write_text("[0, 0]")
    done = CliRunner().invoke(app, ["certify", "slow.py:f", "x.json", "--timeout", "1"])
    assert REFUSAL in done.stderr
