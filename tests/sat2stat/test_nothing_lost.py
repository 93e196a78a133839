"""No command loses finished work, or harms a file that it was not asked to write."""

import gzip
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

import sat2stat
from sat2stat import manifest as suite
from sat2stat.bench.journal import Journal
from sat2stat.bench.results import Limits, Outcome, Run, read_results
from sat2stat.cli import app
from sat2stat.suites import builder, sources
from sat2stat.suites.families import FAMILIES, Family
from sat2stat.validation_campaign import run_validation_campaign
from solvers.kernel.deadline import OutOfTime
from stationarity.files import files
from stationarity.problems.notions import Verdict
from tests.support import COMMAND, ENVIRONMENT

SAT, UNSAT = "p cnf 2 2\n1 2 0\n-1 0\n", "p cnf 1 2\n1 0\n-1 0\n"
RUN = Run("a", "ksat", 3, "mine", "", Outcome.CORRECT, Verdict.STATIONARY, False, 0.1, 1, "")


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
    built, decided = spy(monkeypatch, sources, "_build"), spy(monkeypatch, builder, "decide")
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


def test_manifest_writes_grow_linearly(monkeypatch):
    written = []
    monkeypatch.setattr(suite, "write_manifest", lambda _, entries: written.append(len(entries)))
    count = len(sat2stat.generate("ksat", "suite", sizes=[4], seeds=400, timeout=0))
    assert sum(written) < 40 * count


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
    assert contents("other") == contents("suite")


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


def test_standard_streams_that_are_files():
    def reduce(*arguments, **streams):
        command = [*COMMAND, "reduce", "--to", "plt", *arguments]
        return subprocess.run(command, env=ENVIRONMENT, check=False, **streams).returncode

    Path("log").write_text("before\n")
    with open("log", "a") as log:
        assert reduce("in.cnf", "-o", "/dev/stdout", stdout=log) == 0
    assert Path("log").read_text().startswith('before\n{\n "kind": "plt"')
    with open("in.cnf") as formula:
        assert reduce("-", "-o", "in.cnf", stdin=formula) == 2
    assert Path("in.cnf").read_text() == SAT


def test_a_link_to_a_descriptor_appends():
    Path("log").write_text("one\n")
    with open("log", "a") as log:
        os.symlink(f"/dev/fd/{log.fileno()}", "link")
        files.write_text("link", "two\n")
    assert Path("log").read_text() == "one\ntwo\n"


def test_modes_and_links():
    Path("out").write_text("old")
    Path("out").chmod(0o600)
    os.link("out", "backup")
    os.symlink("out", "link")
    files.write_text("link", "new")
    assert (Path("out").read_text(), Path("out").stat().st_mode & 0o777) == ("new", 0o600)
    assert (Path("backup").read_text(), Path("link").is_symlink()) == ("old", True)
    for make, name in ((os.link, "hard"), (os.symlink, "soft")):
        make("in.cnf", name)
        with pytest.raises(sat2stat.InputError, match="also an input"):
            cli(f"reduce in.cnf --to plt -o {name}")


def test_a_property_written_by_hand_is_kept():
    cli("reduce in.cnf --to plt -o p.json")
    for _ in range(2):
        assert cli("export p.json -o net.onnx").exit_code == 0
    mine = "(declare-const X_0 Real)\n(declare-const Y_0 Real)\n(assert (>= Y_0 3.0))\n"
    Path("net.vnnlib").write_text(mine)
    with pytest.raises(sat2stat.InputError, match=r"net\.vnnlib: would be overwritten"):
        cli("export p.json -o net.onnx")
    assert Path("net.vnnlib").read_text() == mine


def results_file(path):
    with Journal(path, Limits(1, 100)) as journal:
        journal.append(RUN)
    return Path(path).read_bytes()


def test_report_and_campaign_replace_only_their_own_files():
    content = results_file("runs.csv")
    with pytest.raises(sat2stat.InputError, match="also an input"):
        sat2stat.write_report("runs.csv", ".")
    for _ in range(2):
        sat2stat.write_report("runs.csv", "out")
    Path("out/index.html").write_text("my page")
    with pytest.raises(sat2stat.InputError, match=r"index\.html: would be overwritten"):
        sat2stat.write_report("runs.csv", "out")
    os.symlink("../in.cnf", "out/transition.csv")
    with pytest.raises(sat2stat.InputError, match="is a link"):
        run_validation_campaign(Path("out"), 1, 3, 1, print)
    assert (Path("runs.csv").read_bytes(), Path("out/index.html").read_text()) == (
        content,
        "my page",
    )


def test_results_resume_from_a_cut_at_any_byte():
    content = results_file("whole.jsonl")
    for length in range(len(content) + 1):
        Path("r.jsonl").write_bytes(content[:length])
        with Journal("r.jsonl", Limits(1, 100)) as journal:
            assert bool(journal.done) == (length >= len(content) - 1)
            if not journal.done:
                journal.append(RUN)
        assert Path("r.jsonl").read_bytes() == content
    Path("joined.jsonl").write_bytes(content.replace(b"\n", b"", 1))
    assert read_results("joined.jsonl")[1] == [RUN]


def test_compressed_results_are_read_but_not_written():
    for name, message in (("r.jsonl.gz", "cannot be compressed"), ("/dev/stdout", "regular file")):
        with pytest.raises(sat2stat.InputError, match=message):
            results_file(name)
    assert not Path("r.jsonl.gz").exists()
    Path("r.jsonl.gz").write_bytes(gzip.compress(results_file("r.jsonl")))
    assert read_results("r.jsonl.gz")[1] == [RUN]
