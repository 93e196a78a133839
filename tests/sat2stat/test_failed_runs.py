"""What a hunt, a validation or a campaign leaves behind when something goes wrong."""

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
import sat2stat.counterexamples
from sat2stat.bench.results import read_results
from sat2stat.cli import app
from solvers.kernel.errors import Sat2StatError
from stationarity.files import files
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


def campaign(line, results="runs.jsonl", **options):
    sat2stat.generate("pigeonhole", "suite", sizes=[1, 2])
    Path("t.toml").write_text(
        f'[testers.t]\ncommand = {json.dumps(["sh", "-c", line])}\nversion = "1"\n'
    )
    return sat2stat.run_campaign("suite", ["t.toml"], results, jobs=1, **options)


def test_a_counterexample_is_saved_before_it_is_shrunk(monkeypatch):
    def interrupted(formula):
        assert sat2stat.read_dimacs("out/counterexample.cnf").clauses == formula.clauses
        raise KeyboardInterrupt

    monkeypatch.setattr("reductions.probes.smaller_formulas", interrupted)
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
    files.write_folder(Path("my code"), sources)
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


def test_a_run_whose_supervisor_is_lost_is_repeated():
    once = shlex.quote(str(Path("once").resolve()))
    line = f"mkdir {once} && kill -9 $PPID; echo s STATIONARY"
    with pytest.raises(Sat2StatError, match="1 of the runs were lost"):
        campaign(line)
    assert campaign(line) == {"correct": 1}
    assert [row.outcome for row in read_results("runs.jsonl")[1]] == ["correct"] * 2


def test_a_full_disk_names_the_results_file():
    campaign("echo s UNKNOWN", "whole.jsonl")
    size = Path("whole.jsonl").stat().st_size
    with files_up_to(size - 100), pytest.raises(Sat2StatError, match=r"^runs\.jsonl: cannot be wr"):
        sat2stat.run_campaign("suite", ["t.toml"], "runs.jsonl", jobs=1)


def test_a_report_of_nothing_solved_is_whole_and_outlasts_a_failed_one():
    def held():
        return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}

    campaign("echo s UNKNOWN")
    scores = sat2stat.write_report("runs.jsonl", "out")
    assert [bool(row) for row in scores.runs] == [False, False]
    with pytest.raises(TypeError):
        bool(scores)
    before = held()
    assert {"index.html", "cactus.pdf", "scaling.pdf"} <= {path.name for path in before}
    campaign("echo s STATIONARY", "better.jsonl")
    with files_up_to(5000), pytest.raises(Sat2StatError, match=r"\.pdf: cannot be written"):
        sat2stat.write_report("better.jsonl", "out")
    assert held() == before


def test_a_failed_export_keeps_the_pair():
    paths = sat2stat.export(sat2stat.reduce([[1]]).problem, "net.onnx")
    before, large = list(map(Path.read_bytes, paths)), sat2stat.reduce([range(1, 13)]).problem
    with files_up_to(1500), pytest.raises(Sat2StatError, match=r"^net\.onnx: cannot be written"):
        sat2stat.export(large, "net.onnx")
    assert list(map(Path.read_bytes, paths)) == before
