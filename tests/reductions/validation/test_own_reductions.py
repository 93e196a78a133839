"""A user's reduction: from a file or a function, hunted, shrunk, and sent to workers."""

import json
import os
import pickle
import runpy
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from typer.testing import CliRunner

import sat2stat
from reductions.chain import chain_of
from reductions.sources.sat import probes
from reductions.validation.validate import Job
from sat2stat import Cnf, InputError, Reduction
from sat2stat.cli import app
from tests.support import COMMAND, ENVIRONMENT, ROOT, heed_ctrl_c, models_of

EXAMPLE = ROOT / "examples" / "my_reduction.py"
HONEST = runpy.run_path(str(EXAMPLE))
BUGS = {
    "last clause lost": ("in formula.clauses:", "in formula.clauses[:-1]:"),
    "sign lost": ("else -d[-x]", "else d[-x]"),
    "three literals only": ("for x in clause)", "for x in clause[:3])"),
    "repeats cancel": ("for x in clause)", "for x in clause if clause.count(x) % 2)"),
    "opposites collide": ("for x in clause)", "for x in {abs(y): y for y in clause}.values())"),
    "empty clause skipped": ("in formula.clauses:", "in filter(None, formula.clauses):"),
    "large variables wrap": ("d[x] if", "d[1 + (x - 1) % 16] if"),
}


def cli(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def plant(old, new):
    assert old in EXAMPLE.read_text()
    Path("mine.py").write_text(EXAMPLE.read_text().replace(old, new))


def rows_of(done):
    return [json.loads(line) | {"seconds": None} for line in done.stdout.splitlines()]


def test_ten_lines_validate_on_the_public_files(public_data):
    paths = sorted((public_data / "cnf").glob("u*f/u*f50-*"))
    assert {path.parent.name for path in paths} == {"uf", "uuf"}
    done = cli("validate", *paths, "--to", f"{EXAMPLE}:build", "--json")
    assert done.exit_code == 0
    for path, row in zip(paths, rows_of(done), strict=True):
        assert (row["sat"], row["agree"]) == (path.parent.name == "uf", True)
        assert row["certified"]


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_found_and_shrunk(bug):
    plant(*BUGS[bug])
    done = cli("campaign", "--to", "mine.py:build", "-o", "out", "--jobs", 1, "--per-ratio", 20)
    assert done.exit_code == 1
    formula = sat2stat.read_dimacs("out/counterexample.cnf")
    assert len(formula.clauses) <= 4
    verdict = sat2stat.test(sat2stat.reduce(formula, "mine.py:build").problem).verdict
    assert (verdict == "stationary") == bool(models_of(formula))
    assert f"verdict: {verdict}" in done.stdout
    assert f"answer:  {'SAT' if models_of(formula) else 'UNSAT'}" in done.stdout
    if bug == "repeats cancel":
        assert [len(clause) for clause in formula.clauses] == [2]


def test_an_honest_reduction_survives():
    result = sat2stat.hunt(HONEST["with_witnesses"], probes(2, 5)[::12])
    assert (result.found, result.undecided, result.tried > 50) == (False, 0, True)


def test_a_crash_is_shrunk_and_names_its_line():
    plant("terms = [d[0]]", "terms = [d[0] * (1 // (len(formula.clauses) < 3))]")
    with pytest.raises(InputError, match=r"mine\.py, line 9: ZeroDivisionError") as raised:
        cli("campaign", "--to", "mine.py:build", "-o", "out", "--jobs", 1, "--per-ratio", 1)
    formula = sat2stat.read_dimacs("out/error.cnf")
    assert (formula, len(formula.clauses)) == (raised.value.instance, 3)
    assert not Path("out/counterexample.cnf").exists()
    done = cli("validate", "out/error.cnf", "--to", "mine.py:build", "--json")
    (row,) = rows_of(done)
    assert (done.exit_code, row["agree"], row["faults"]) == (2, None, [])
    assert "line 9: ZeroDivisionError" in row["error"]
    assert sat2stat.read_dimacs(Path(row["reproducer"], "formula.cnf")) == formula


@pytest.mark.parametrize("role", ["encode", "decode"])
@pytest.mark.parametrize("broken", [lambda *_: 1 / 0, lambda *_: None])
def test_a_witness_map_that_cannot_run_is_an_error(role, broken):
    (row,) = sat2stat.validate([[1], [-2]], Reduction(HONEST["build"], **{role: broken}))
    assert (bool(row), row.agree, row.faults, ", line " in row.error) == (False, None, (), True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def build(f)\n", "mine.py, line 1: SyntaxError"),
        ("\nimport missing_module\n", "mine.py, line 2: ModuleNotFoundError"),
        ("def built(f): pass\n", "did you mean 'built'"),
        ("build = 3\n", "expected a function or a Reduction"),
        ("def build(f): pass\n", "line 1: bad result of build"),
        ("def build(): pass\n", "takes 0 positional arguments"),
        ("def build(f):\n    raise SystemExit\n", "line 2: SystemExit"),
        ("import sat2stat\ndef build(f):\n    x = sat2stat.variables(1)\n    x / 0", "line 4"),
    ],
)
def test_a_mistake_in_the_file_is_located(source, message):
    Path("mine.py").write_text(source)
    with pytest.raises(InputError, match=message):
        sat2stat.reduce([[1]], "mine.py:build")


@pytest.mark.parametrize(
    ("maps", "fault"),
    [
        ({"decode": lambda _, d: [value < 0 for value in d[1:]]}, "does not decode"),
        ({"encode": lambda _, literals: [1, *literals]}, "not a descent direction"),
    ],
)
def test_a_wrong_witness_map_is_a_fault(maps, fault):
    (row,) = sat2stat.validate([[1], [-2]], Reduction(HONEST["build"], **maps))
    assert fault in row.faults[0]


def test_a_file_saved_on_windows():
    Path("my file.py").write_text(EXAMPLE.read_text(), "utf-8-sig", newline="\r\n")
    assert sat2stat.validate([[1], [-1]], "my file.py:build")[0].agree
    Path("wide.py").write_text(EXAMPLE.read_text(), "utf-16")
    with pytest.raises(sat2stat.InputError, match=r"wide\.py: .* UTF-8"):
        sat2stat.validate([[1]], "wide.py:build")


def test_options():
    def flat(formula):
        assert {len(clause) for clause in formula.clauses} == {3}
        return sat2stat.reduce(formula, "clarke").problem

    mine = Reduction(flat, notion="clarke", satisfiable="stationary")
    for clauses in ([[1, 2, 3, 4], [-1]], [[1], [-1]]):
        assert sat2stat.validate(clauses, mine, three_sat=True)[0].agree
    with pytest.raises(InputError, match="--scramble"):
        sat2stat.validate([[1]], mine, scramble=1)
    with pytest.raises(InputError, match="no decode"):
        sat2stat.reduce([[1]], HONEST["build"]).decode([-1, 1])


def test_shrinking_may_yield_lists_of_clauses():
    def shrink(formula):
        yield from (formula.clauses[:end] for end in range(len(formula.clauses)))

    found = sat2stat.hunt(lambda _: -abs(sat2stat.variables(1)), [[[1], [-1], [2]]], shrink=shrink)
    assert (found.counterexample, found.minimal) == (Cnf([[1], [-1]]), True)


def test_an_oracle_must_answer():
    with pytest.raises(InputError, match="the oracle, on 1: expected True or False"):
        sat2stat.hunt(HONEST["build"], [1], lambda _: None)


def test_a_pickle_carries_the_file_and_its_neighbours():
    Path("own").mkdir()
    shutil.copy(EXAMPLE, "own/neighbour.py")
    Path("own/mine.py").write_text("from neighbour import build\n")
    packed = pickle.dumps(Job([chain_of("own/mine.py:build")], "search", None))
    shutil.rmtree("own")
    script = "import pickle, sys, sat2stat as s; job = pickle.load(sys.stdin.buffer);"
    script += "assert next(job.run([(None, s.Cnf([[1]]))]))[1].agree"
    subprocess.run([COMMAND[0], "-c", script], input=packed, env=ENVIRONMENT, check=True)


@pytest.mark.parametrize("place", ["processes", "cluster"])
def test_workers_give_the_rows_of_one_job(place):
    plant(*BUGS["last clause lost"])
    sat2stat.write_dimacs(Cnf([[1], [-1]]), "a.cnf")
    sat2stat.write_dimacs(Cnf([[1, 2], [-1]]), "b.cnf")
    command = ["validate", "a.cnf", "none.cnf", "b.cnf", "--to", "mine.py:build,plt", "--json"]
    alone = cli(*command)
    shutil.rmtree("sat2stat-disagreements")
    if place == "processes":
        apart = cli(*command, "--jobs", 2)
    else:
        distributed = pytest.importorskip("distributed")
        options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with distributed.LocalCluster(n_workers=1, **options) as cluster:
            apart = cli(*command, "--scheduler", cluster.scheduler_address)
    assert (apart.exit_code, rows_of(apart)) == (1, rows_of(alone))
    assert Path(rows_of(apart)[0]["reproducer"], "problem.json").exists()


def test_ctrl_c_ends_the_workers():
    Path("mine.py").write_text(
        "import time\ndef build(f):\n    print('in', flush=True)\n    time.sleep(99)\n"
    )
    command = [*COMMAND, "validate", "--sample", "--to", "mine.py:build", "--jobs", "2"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        env=ENVIRONMENT,
        start_new_session=True,
        preexec_fn=heed_ctrl_c,  # noqa: PLW1509
    ) as process:
        assert process.stderr.readline() == b"in\n"
        children = psutil.Process(process.pid).children()
        workers = [child for child in children if "spawn_main" in " ".join(child.cmdline())]
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(30) == 130
        assert b"Traceback" not in process.stderr.read()
    assert workers and not any(worker.is_running() for worker in workers)
