import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import sat2stat
from reductions.sources.formulas import random_ksat
from solvers.engines import ENGINES
from tests.support import COMMAND, ENVIRONMENT, heed_ctrl_c, json_lines, run

SAT, UNSAT = "p cnf 3 3\n-1 0\n1 2 0\n-2 -3 0\n", "p cnf 1 2\n1 0\n-1 0\n"


@pytest.fixture(autouse=True)
def _formulas(_in_empty_folder):
    Path("in/deep").mkdir(parents=True)
    Path("in/sat.cnf").write_text(SAT)
    Path("in/deep/unsat.dimacs").write_text(UNSAT)


def test_validate_goes_on_after_a_bad_file():
    Path("in/bad.cnf").write_text("p cnf 1 1\nx\n")
    done = run("validate", "in", "--to", "plt", "--json")
    bad, unsat, sat = json_lines(done)
    assert done.returncode == 2
    assert bad == {"file": "in/bad.cnf", "error": "in/bad.cnf: line 2: 'x' is not an integer"}
    assert (unsat["sat"], unsat["verdict"], unsat["assignment"]) == (False, "stationary", None)
    assert (sat["agree"], sat["certificate"], sat["assignment"]) == (True, "valid", [-1, 2, -3])
    assert set(sat["seconds"]) == {"reduce", "test", "check", "sat"}


def test_table_and_standard_input():
    done = run("validate", "-", "--sample", stdin=SAT)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.endswith("6 agree, 0 disagree, 0 unknown; 6 of 6 with a valid certificate\n")


def test_reduce_test_check_decode():
    options = ("--to", "nnt", "--scramble", 0, "--three-sat")
    assert run("reduce", "in/sat.cnf", *options, "-o", "p.json.gz").returncode == 0
    tested = run("test", "p.json.gz", "--json", "--certificate", "c.json")
    assert run("check-certificate", "p.json.gz", "c.json").stdout.startswith("valid: not-stat")
    for source in ("-", "c.json", ",".join(json.loads(tested.stdout)["direction"])):
        decoded = run("decode", "in/sat.cnf", source, *options, stdin=tested.stdout)
        assert decoded.stdout == "s SATISFIABLE\nv -1 2 -3 0\n"
    other = run("reduce", "in/deep/unsat.dimacs", "--to", "plt").stdout
    assert run("check-certificate", "-", "c.json", stdin=other).returncode == 1


def test_decode_exit_codes():
    Path("solver.txt").write_text("c hello\ns DESCENT\nv -1 0.5\nv -1/3 0\n")
    directions = ("solver.txt", "-1,1,-1", "1,1,1", "1,1")
    codes = [run("decode", "in/sat.cnf", d, "--to", "plt").returncode for d in directions]
    assert codes == [0, 0, 1, 2]


def test_inputs_are_never_overwritten():
    assert run("reduce", "in/sat.cnf", "--to", "plt", "-o", "in/../in/sat.cnf").returncode == 2
    assert Path("in/sat.cnf").read_text() == SAT


def test_unknown_exits_with_3():
    sat2stat.write_dimacs(random_ksat(500, 0, ratio=4.4), "hard.cnf")
    done = run("validate", "hard.cnf", "--to", "plt", "--timeout", 0.3, "--json")
    (row,) = json_lines(done)
    assert (done.returncode, row["verdict"], row["agree"]) == (3, "unknown", None)


@pytest.mark.parametrize("engine", ENGINES)
def test_interrupt(engine):
    sat2stat.save_problem(sat2stat.AbsLinear([1], [], []), "easy.json")
    sat2stat.save_problem(sat2stat.reduce(random_ksat(500, 0, ratio=4.4)).problem, "hard.json")
    command = [*COMMAND, "test", "easy.json", "hard.json", "--json", "--engine", engine]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=ENVIRONMENT,
        preexec_fn=heed_ctrl_c,  # noqa: PLW1509
    ) as process:
        try:
            assert b"not-stationary" in process.stdout.readline()
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
            assert b"Traceback" not in process.stderr.read()
        finally:
            process.kill()


def python(code):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT, check=False)


def test_the_command_line_loads_no_heavy_library():
    script = "import sys, sat2stat.cli; sat2stat.cli.app(['--help'], standalone_mode=False)"
    loaded = python(f"{script}; print(*sys.modules)").stdout.split()
    assert "typer" in loaded
    assert not {"numpy", "pysat", "flint", "gmpy2", "highspy"} & set(loaded)


def test_a_users_solvers_module_is_named():
    Path("solvers.py").write_text("")
    assert "solvers.py hides sat2stat's own package" in python("import sat2stat").stderr
