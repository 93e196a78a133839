"""What a newcomer is told after the usual mistakes."""

import gzip
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import sat2stat
from reductions.catalogue import CATALOGUE
from sat2stat.bench.builtin import BUILTIN
from sat2stat.bench.results import Journal, Outcome, Run
from sat2stat.bench.tables import latex_families
from sat2stat.cli import app, problems
from sat2stat.suites.families import FAMILIES, RECIPES
from solvers.engines import ENGINES
from stationarity.problems.notions import Verdict
from tests.support import ENVIRONMENT

pytestmark = pytest.mark.usefixtures("_in_empty_folder")


def cli(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_the_summary_names_a_damaged_file():
    Path("good.cnf").write_text("p cnf 1 1\n1 0\n")
    Path("cut.cnf.gz").write_bytes(gzip.compress(b"p cnf 1 1\n1 0\n")[:-9])
    done = cli("validate cut.cnf.gz good.cnf --to plt")
    assert done.exit_code == 2
    assert done.stdout.endswith("not fully validated, for the errors above: cut.cnf.gz\n")


def test_a_broken_tester_is_explained_once():
    sat2stat.generate("nesterov", "suite", sizes=[2])
    Path("mine.toml").write_text('[testers.mine]\ncommand = ["sh", "-c", "echo oops >&2; exit 7"]')
    done = cli("bench suite --testers mine.toml --jobs 1 -o runs.jsonl")
    assert "2 crashed" in done.stdout
    assert done.stderr == "warning: mine crashed on nesterov, size 2, seed 0: exit code 7: oops\n"
    with pytest.raises(sat2stat.InputError, match="name the function too"):
        sat2stat.run_campaign("suite", ["mine.py"], "runs.jsonl")


@pytest.mark.parametrize(
    ("command", "registry"),
    [
        ("bench", BUILTIN),
        ("reduce", CATALOGUE),
        ("decode", CATALOGUE),
        ("generate", FAMILIES),
        ("generate", RECIPES),
        ("test", ENGINES),
    ],
)
def test_the_help_lists_every_registered_name(command, registry, monkeypatch):
    monkeypatch.setitem(registry, "newcomer", None)
    text = re.sub(r"-\n +", "-", cli(f"{command} --help").stdout)
    assert set(registry) <= set(re.findall(r"[\w-]+", text))


def write_runs(testers):
    with Journal("runs.jsonl", 1, 1) as journal:
        for name in testers:
            outcome = Outcome.CORRECT, Verdict.STATIONARY
            journal.append(Run("a", "ksat", 3, name, "", *outcome, False, 0.1, 1, ""))


def test_five_testers_share_two_labelled_tables():
    write_runs("ABCDE")
    tables = latex_families(sat2stat.write_report("runs.jsonl")).split(r"\begin{table}")[1:]
    assert [re.findall(r"& \{(\w)\}", table) for table in tables] == [[*"ABC"], [*"DE"]]
    labels = [re.search(r"label\{(.*)\}", table)[1] for table in tables]
    assert labels == ["tab:sat2stat-families", "tab:sat2stat-families-2"]


def test_a_resume_keeps_runs_whose_lines_end_with_cr():
    write_runs("AB")
    path = Path("runs.jsonl")
    path.write_bytes(content := path.read_bytes().replace(b"\n", b"\r"))
    with pytest.raises(sat2stat.InputError, match="CR alone"):
        write_runs("C")
    assert path.read_bytes() == content


def test_a_graph_whose_lines_end_with_cr():
    Path("g.col").write_bytes(b"c a triangle\rp edge 3 3\re 1 2\re 2 3\re 1 3\r")
    entries = sat2stat.generate(["max-cut", "g.col"], "suite")
    assert {e.options["cut"]: e.answer for e in entries} == {2: "not-stationary", 3: "stationary"}


def test_a_drawing_that_does_not_end_is_stopped(monkeypatch):
    def endless(*_):
        while True:
            pass

    monkeypatch.setattr("sat2stat.presentation.figure.Sampler.sample", endless)
    monkeypatch.setattr(problems, "_LEAST_DRAWING_SECONDS", 0)
    sat2stat.save_problem(abs(sat2stat.variables(2)).sum().at(), "f.json")
    done = cli("show f.json --plot f.png --timeout 0.05")
    assert (done.exit_code, Path("f.png").exists()) == (3, False)
    assert "was not drawn within 0.15 s" in done.stderr


def test_a_bad_size_is_refused_before_the_engines_load():
    script = (
        "import sys, sat2stat\n"
        "try: sat2stat.generate('hadamard', 'suite', sizes=[52])\n"
        "except sat2stat.InputError as error:\n"
        "    print(error, 'stationarity.exact.decide' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], env=ENVIRONMENT, text=True)
    assert printed == "hadamard has no size 52; the nearest are 48 and 56 False\n"
