"""What a hunt or a validation leaves behind when something goes wrong."""

import json
import resource
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

import sat2stat
from sat2stat.cli import app
from stationarity.files import output
from tests.support import COMMAND, ENVIRONMENT, run


def always_stationary(formula):
    return abs(sat2stat.variables(1)).sum()


@contextmanager
def files_up_to(size):
    limits, was_quiet = resource.getrlimit(resource.RLIMIT_FSIZE), sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        sys.dont_write_bytecode = was_quiet


def test_a_counterexample_is_saved_before_it_is_shrunk(monkeypatch):
    def interrupted(formula):
        assert sat2stat.read_dimacs("out/counterexample.cnf").clauses == formula.clauses
        raise KeyboardInterrupt

    monkeypatch.setattr("reductions.sources.sat.Sat.smaller", staticmethod(interrupted))
    words = ["campaign", "--to", f"{__file__}:always_stationary", "-o", "out", "--jobs", "1"]
    done = CliRunner().invoke(app, [*words, "--per-ratio", "1"])
    assert "perhaps not minimal, is in out/counterexample.cnf" in done.stdout
    assert done.exit_code == 128 + signal.SIGINT


def test_an_interrupted_hunt_shows_what_it_found():
    def shrink(number):
        if number == 41:
            raise KeyboardInterrupt
        yield number - 1

    with pytest.raises(KeyboardInterrupt) as stopped:
        sat2stat.hunt(always_stationary, [42], lambda _: True, shrink=shrink)
    assert stopped.value.__notes__[0].endswith("\n41")


def repeated(folder):
    words = shlex.split(json.loads(Path(folder, "report.json").read_text())["command"])[1:]
    done = subprocess.run(
        [*COMMAND, *words], cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, check=False
    )
    return done.returncode, "1 of 1 with a valid certificate" in done.stdout


def test_a_reproducer_carries_the_users_files():
    sources = {
        "mine.py": b"from parts.flat import build\n",
        "parts/flat.py": b"import sat2stat\nbuild = lambda f: abs(sat2stat.variables(1)).sum()\n",
    }
    output.write_folder(Path("my code"), sources)
    sat2stat.write_dimacs(sat2stat.Cnf([[1]]), "f.cnf")
    run(
        "validate",
        "f.cnf",
        "--to",
        "my code/mine.py:build",
        "--reproducers",
        "saved",
        "--jobs",
        "2",
    )
    shutil.rmtree("my code")
    assert repeated(*Path("saved").iterdir()) == (1, True)


def test_a_reproducer_names_a_functions_file_or_no_command():
    choices = [always_stationary, sat2stat.Reduction(always_stationary, name="plt")]
    rows = sat2stat.validate([[1]], choices, reproducers="saved")
    named, unnamed = (json.loads(Path(r.reproducer, "report.json").read_text()) for r in rows)
    assert f"{Path(__file__).resolve()}:always_stationary" in shlex.split(named["command"])
    assert unnamed["command"] is None


def test_a_campaign_replaces_only_its_own_files():
    pytest.importorskip("matplotlib")
    Path("out").mkdir()
    Path("out/transition.csv").symlink_to("../in.cnf")
    with pytest.raises(sat2stat.InputError, match="is a link"):
        CliRunner().invoke(app, ["campaign", "-o", "out"], catch_exceptions=False)
