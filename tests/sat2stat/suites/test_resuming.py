"""`generate` loses no finished work, and resumes."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

import sat2stat
from sat2stat import manifest as suite
from sat2stat.cli import app
from sat2stat.suites import builder, sources
from sat2stat.suites.families import FAMILIES, Family
from solvers.kernel.deadline import OutOfTime
from tests.support import COMMAND, DATA, ENVIRONMENT

SAT, UNSAT = "p cnf 2 2\n1 2 0\n-1 0\n", "p cnf 1 2\n1 0\n-1 0\n"


@pytest.fixture(autouse=True)
def _formula(_in_empty_folder):
    Path("in.cnf").write_text(SAT)


def cli(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def spy(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or original(*a, **k))
    return calls


def test_a_second_generate_is_refused():
    def meanwhile(_):
        with pytest.raises(sat2stat.InputError, match="another generate"):
            sat2stat.generate("near-tie", "suite")

    assert len(sat2stat.generate("ksat", "suite", sizes=[4], progress=meanwhile)) == 2
    assert len(sat2stat.generate("near-tie", "suite", sizes=[2])) == 4


@pytest.mark.parametrize("kill", ["SIGTERM", "SIGKILL"])
def test_generate_resumes_after_a_kill(kill, monkeypatch):
    script = (
        "import os, sat2stat\n"
        f"stop = lambda entry: entry.seed == 42 and os.kill(os.getpid(), {getattr(signal, kill)})\n"
        "sat2stat.generate('ksat', 'killed', sizes=[4], seeds=46, progress=stop)"
    )
    done = subprocess.run([COMMAND[0], "-c", script], env=ENVIRONMENT, check=False)
    assert done.returncode == -getattr(signal, kill)
    assert [entry.known_by for entry in suite.read_manifest("killed")] == ["certificate"] * 43
    # What a kill in the middle of a write leaves:
    Path("killed/problems", f".{'a' * 16}.json.{'b' * 16}.partial").write_text("{")
    with open(Path("killed", suite.PROGRESS), "a") as stream:
        stream.write('{"entry": {"na')
    sat2stat.generate("ksat", "whole", sizes=[4], seeds=46)
    built, decided = spy(monkeypatch, sources, "build_entry"), spy(monkeypatch, builder, "decide")
    sat2stat.generate("ksat", "killed", sizes=[4], seeds=46)
    assert (len(built), len(decided)) == (3, 3)
    assert contents("killed") == contents("whole")


def test_a_search_in_vain_is_not_repeated_on_resume(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    request = {"sizes": [400], "seeds": 1, "timeout": 0.2}
    with pytest.raises(KeyboardInterrupt):
        sat2stat.generate("ksat", "suite", progress=interrupt, **request)
    sought = spy(monkeypatch, builder, "_certified")
    assert [entry.known_by for entry in sat2stat.generate("ksat", "suite", **request)] == [
        "not-yet"
    ]
    assert not sought


def test_manifest_writes_do_not_grow_with_the_suite(monkeypatch):
    written = spy(monkeypatch, suite.SuiteWriter, "write_manifest")
    assert len(sat2stat.generate("ksat", "suite", sizes=[4], seeds=40, timeout=0)) == 40
    assert len(written) <= 3


def test_a_damaged_problem_is_made_again_without_following_links():
    (entry,) = sat2stat.generate("ksat", "suite", sizes=[4], seeds=1)
    before = contents("suite")
    Path("suite", entry.file).unlink()
    Path("suite", entry.file).symlink_to(Path("in.cnf").resolve())
    sat2stat.generate("ksat", "suite", sizes=[4], seeds=1)
    assert (contents("suite"), Path("in.cnf").read_text()) == (before, SAT)


def test_generate_goes_on_after_bad_inputs():
    Path("bad.cnf").write_text("p cnf 1 1\nx\n")
    done = cli("generate bad.cnf missing.cnf in.cnf -o suite")
    assert (done.exit_code, done.stderr.count("error:")) == (2, 2)
    assert [entry.options["source"] for entry in suite.read_manifest("suite")] == ["in.cnf"]
    with pytest.raises(sat2stat.InputError, match=r"bad\.cnf: line 2"):
        sat2stat.generate(["bad.cnf", "in.cnf"], "other")
    assert suite.read_manifest("other") == suite.read_manifest("suite")


def test_a_threshold_out_of_reach_is_skipped():
    done = cli("generate zonotope --sizes 30,2 --seeds 1 --timeout 1 -o suite")
    assert (done.exit_code, "size 30, seed 0: skipped" in done.stderr) == (3, True)
    assert [entry.size for entry in suite.read_manifest("suite")] == [2]


def test_an_unchecked_certificate_gives_no_answer(monkeypatch):
    def slow_check(problem, certificate, deadline):
        assert deadline.remaining() < 60
        raise OutOfTime

    monkeypatch.setattr(builder, "check", slow_check)
    assert [entry.known_by for entry in sat2stat.generate("in.cnf", "suite")] == ["not-yet"]


def test_a_step_that_ignores_its_deadline_is_stopped(monkeypatch):
    def endless(size, seed):
        while True:
            size += seed

    monkeypatch.setitem(FAMILIES, "endless", Family(endless, (1,), float))
    with pytest.warns(UserWarning, match="endless of size 1, seed 0: skipped"):
        assert sat2stat.generate("endless", "suite", seeds=1, timeout=0.01) == []


def test_a_suite_is_tested_with_its_own_questions():
    Path("no.cnf").write_text(UNSAT)
    entries = sat2stat.generate(["in.cnf", "no.cnf"], "all/suite", to="plt,gap,clarke")
    for name in ("all", "all/suite", "all/suite/manifest.json"):
        done = cli(f"test {name} --json")
        rows = [json.loads(line) for line in done.stdout.splitlines()]
        assert done.exit_code == 0
        assert [(r["notion"], r["eps"], r["verdict"]) for r in rows] == [
            (entry.notion, entry.eps, entry.answer) for entry in entries
        ]
    rows = map(json.loads, cli("test all --json --notion frechet --eps 0").stdout.splitlines())
    assert {(row["notion"], row["eps"]) for row in rows} == {("frechet", "0")}


def test_generate_resumes_from_stored_progress(monkeypatch):
    """Its manifest lists nothing yet, and one answer was sought in vain for a second."""
    shutil.copytree(DATA / "stored" / "unfinished-2", "suite")
    built, decided = spy(monkeypatch, sources, "build_entry"), spy(monkeypatch, builder, "decide")
    entries = sat2stat.generate("ksat", "suite", sizes=[4, 400], seeds=1, timeout=1)
    assert [(e.size, e.known_by) for e in entries] == [(4, "certificate"), (400, "not-yet")]
    assert (built, decided, Path("suite", suite.PROGRESS).exists()) == ([], [], False)
    assert suite.read_manifest("suite") == entries
