"""What a failed or cut-off benchmark leaves behind, and how it resumes."""

import gzip
import json
import resource
import shlex
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

import sat2stat
from sat2stat.bench.results import Journal, Outcome, Run, read_results
from sat2stat.cli import app
from solvers.kernel.errors import Sat2StatError
from stationarity.problems.notions import Verdict

RUN = Run("a", "ksat", 3, "mine", "", Outcome.CORRECT, Verdict.STATIONARY, False, 0.1, 1, "")


SAT = "p cnf 2 2\n1 2 0\n-1 0\n"


@pytest.fixture(autouse=True)
def _formula(_in_empty_folder):
    Path("in.cnf").write_text(SAT)


def cli(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def results_file(path):
    with Journal(path, 1, 100) as journal:
        journal.append(RUN)
    return Path(path).read_bytes()


def test_a_report_replaces_only_its_own_files():
    content = results_file("runs.csv")
    with pytest.raises(sat2stat.InputError, match="also an input"):
        sat2stat.write_report("runs.csv", ".")
    for _ in range(2):
        sat2stat.write_report("runs.csv", "out")
    Path("out/index.html").write_text("my page")
    with pytest.raises(sat2stat.InputError, match=r"index\.html: would be overwritten"):
        sat2stat.write_report("runs.csv", "out")
    assert (Path("runs.csv").read_bytes(), Path("out/index.html").read_text()) == (
        content,
        "my page",
    )


@pytest.mark.filterwarnings("ignore:.*earlier runs of mine are unknown")
def test_results_resume_from_a_cut_at_any_byte():
    content = results_file("whole.jsonl")
    for length in range(len(content) + 1):
        Path("r.jsonl").write_bytes(content[:length])
        with Journal("r.jsonl", 1, 100) as journal:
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
