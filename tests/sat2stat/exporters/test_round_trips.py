"""Other tools' real answers, to our exports and to the formula."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import warnings
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import highspy
import pytest
from typer.testing import CliRunner

import sat2stat
from reductions.catalogue import REDUCTIONS
from sat2stat.bench.results import read_results
from sat2stat.bench.testers import testers_from as resolve
from sat2stat.cli import app
from solvers.engines import milp
from stationarity.exact.solver_output import read_answer
from tests.sat2stat.bench.test_testers import until, write_testers
from tests.support import DATA, random_abs_linear, run, z3_finds_descent

CNF = DATA / "faults" / "decode.cnf"
SCRIPTS = Path(sysconfig.get_path("scripts"))
SOLVED = "s SATISFIABLE\nv -1 2 -3 4 0\n"


def decode(path, *options):
    return CliRunner().invoke(app, ["decode", str(CNF), str(path), *options])


@pytest.mark.parametrize("path", sorted((DATA / "faults").glob("decode_*")), ids=lambda p: p.name)
def test_stored_answers_decode(path):
    assert decode(path, "--to", "plt").stdout == SOLVED


@pytest.mark.parametrize("path", sorted((DATA / "answers").iterdir()), ids=lambda p: p.name)
def test_stored_claims(path):
    claim = path.suffix[1:]
    assert read_answer(path.read_text()).verdict == claim
    assert (decode(path, "--to", "plt").stdout == SOLVED) == (claim == "not-stationary")


@pytest.mark.filterwarnings("ignore:it records the")
@pytest.mark.parametrize("scramble", [None, 3])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_every_reduction_decodes(name, scramble):
    options = ["--to", name, *(["--scramble", "3"] if scramble else [])]
    problem = sat2stat.reduce(sat2stat.read_dimacs(CNF), name, scramble=scramble).problem
    assert decode(DATA / "faults" / "decode_minisat.out", *options).stdout == SOLVED
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(sat2stat.export(problem, "p.mps", force=True)[0]))
    highs.run()
    for style in (0, 1, 3, 4):
        highs.writeSolution("p.sol", style)
        assert decode("p.sol", *options).stdout == SOLVED, style


def test_a_bad_assignment_is_refused():
    Path("bad").write_text("SAT\n1 2 -3 4 0\n")
    assert [decode("bad", "--to", to).exit_code for to in ("plt", "nnt")] == [1, 1]


def test_bench_judges_solvers_answers():
    sat2stat.write_dimacs(sat2stat.Cnf([[1], [-1]]), "no.cnf")
    sat2stat.generate([str(CNF), "no.cnf"], "suite")
    z3 = f"""import subprocess, sys
query = open(sys.argv[1]).read() + "(get-model)"
sys.exit(subprocess.run([{str(SCRIPTS / "z3")!r}, "-in"], input=query, text=True).returncode)"""
    scripts = {
        "gives-up": "print('s INDETERMINATE')",
        "bluffs": "print('sat\\n((define-fun d0 () Real 0.0))')",
        "fails": "print('licence expired'); raise SystemExit(4)",
        "z3-model": z3,
    }
    write_testers(scripts)
    with open("testers.toml", "a") as stream:
        stream.write('\nformat = "smt2"\n')
        if shutil.which("cbc"):
            stream.write(
                '[testers.cbc]\ncommand = "cbc {problem} solve solu {solution}"\nformat = "mps"'
            )
    sat2stat.run_campaign("suite", "testers.toml", "r.jsonl")
    runs = read_results("r.jsonl")[1]
    for result in runs:
        others = {"gives-up": "unknown", "bluffs": "wrong", "fails": "crashed"}
        assert result.outcome == others.get(result.tester, "correct"), result
        assert result.proved == (result.outcome == "correct" and result.verdict != "stationary")
        assert ("licence expired" in result.detail) == (result.tester == "fails")


def test_a_python_tester_loads_nothing_on_the_clock():
    Path("mine.py").write_text(
        "import sys, sat2stat\ndef test(problem):\n    before = set(sys.modules)\n"
        "    result = sat2stat.test(problem)\n"
        "    assert set(sys.modules) == before\n    return result"
    )
    sat2stat.generate(str(CNF), "suite")
    assert sat2stat.run_campaign("suite", "mine.py:test", "r.jsonl") == {"correct": 1}
    assert resolve("search")[0].command[:3] == ("{python}", "-m", "sat2stat.bench.child")


def test_a_scheduler_without_sat2stat():
    sat2stat.generate(str(CNF), "suite")
    code = "import sys; sys.modules['sat2stat'] = None; from dask.__main__ import main; main()"
    local = "--host 127.0.0.1 --port 0 --no-dashboard --dashboard-address 127.0.0.1:0"
    command = [
        sys.executable,
        "-c",
        code,
        "scheduler",
        "--scheduler-file",
        "s.json",
        *local.split(),
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as scheduler:
        try:
            until(lambda: Path("s.json").exists() and Path("s.json").read_text().endswith("}"))
            address = json.loads(Path("s.json").read_text())["address"]
            done = run("bench", "suite", "-o", "r.jsonl", "--scheduler", address)
        finally:
            scheduler.kill()
    assert done.returncode == 2
    assert "need sat2stat" in done.stderr


def test_marabou_gets_the_right_answer():
    if not (SCRIPTS / "Marabou").exists():
        pytest.skip("maraboupy is not installed")
    answers = []
    for seed in range(12):
        fields = random_abs_linear(seed)
        with warnings.catch_warnings(action="ignore"):
            paths = sat2stat.export(sat2stat.AbsLinear(**fields), "n.onnx")
        try:
            output = subprocess.check_output([SCRIPTS / "Marabou", *paths], text=True, timeout=3)
        except subprocess.TimeoutExpired:  # it stalls on a few networks, however small
            continue
        answers.append(z3_finds_descent(fields))
        assert ("sat" if answers[-1] else "unsat") in output.splitlines()
    assert len(answers) >= 9
    assert set(answers) == {True, False}


def test_the_box_is_large_enough_or_refused():
    slight = sat2stat.AbsLinear([1 + Fraction(1, 2**10)], [1], [[1]])
    assert "(<= X_0 1024.0)" in sat2stat.export(slight, "n.onnx")[1].read_text()
    slighter = sat2stat.AbsLinear([1 + Fraction(1, 2**20)], [1], [[1]])
    with pytest.raises(sat2stat.InputError, match="no practical box"):
        sat2stat.export(slighter, "n.onnx")
    with pytest.warns(UserWarning, match="unsat only shows"):
        sat2stat.export(slighter, "n.onnx", force=True)


@pytest.mark.parametrize(("suffix", "text"), [("lp", r"0\.1 d0"), ("mps", r"1\.0{12}e-0?1\b")])
def test_a_tenth_is_written(suffix, text):
    (path,) = sat2stat.export(sat2stat.AbsLinear(["0.1"], [1], [[1]]), f"p.{suffix}")
    assert re.search(text, path.read_text())


def test_exports_cost_what_is_used():
    problem = sat2stat.reduce(sat2stat.Cnf([[1]], 2_000_000)).problem
    assert all(sat2stat.export(problem, f"p.{s}")[0].stat().st_size < 2000 for s in ("smt2", "lp"))
    with pytest.raises(sat2stat.InputError, match="unused variables"):
        sat2stat.export(problem, "p.mat")


def test_milp_on_threads_and_apart(monkeypatch):
    def descends(fields):
        return sat2stat.test(sat2stat.AbsLinear(**fields), engine="milp").verdict != "stationary"

    cases = [random_abs_linear(seed) for seed in range(40)]
    expected = list(map(z3_finds_descent, cases))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(descends, cases)) == expected
    monkeypatch.setattr(milp, "_NONZEROS_IN_PROCESS", 0)
    assert list(map(descends, cases[:2])) == expected[:2]
