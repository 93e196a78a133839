"""Chains of reductions, and users' own sources, in the commands and in Python."""

import json
import pickle
import re
import shlex
from dataclasses import replace
from pathlib import Path

import networkx as nx
import pytest
from typer.testing import CliRunner

import sat2stat
from reductions.catalogue import CATALOGUE, SOURCES
from reductions.chain import chain_of
from reductions.validation.validate import Job
from sat2stat.cli import app
from tests.support import ROOT, run

EXAMPLE = (ROOT / "examples" / "subset_sum.py").read_text()
CYCLE = "p edge 5 5\ne 1 2\ne 2 3\ne 3 4\ne 4 5\ne 5 1\n"
TO_SAT = """
import sat2stat

class Odd(sat2stat.Source):
    def solve(self, n):
        return sat2stat.Decision(n % 2 == 1, n // 2 if n % 2 else None)
    def flaw(self, n, half):
        return None if 2 * half + 1 == n else "is no half"
    def examples(self):
        return range(4)

SOURCE = Odd()
LINK = sat2stat.Reduction(
    lambda n: [[1, 1, 1, 1], [1 if n % 2 else -1]],
    source=SOURCE,
    target="sat",
    encode=lambda n, half: [1],
    decode=lambda n, literals: n // 2,
)

def direct(n):
    x = sat2stat.variables(1)
    return abs(x) - 2 * (n % 2) * x
"""


def cli(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def test_a_direction_is_decoded_through_each_link():
    Path("c.col").write_text(CYCLE)
    options = "--from stable-set --k 2"
    done = cli(f"reduce c.col {options} -o p.json")
    assert "stable-set -> copositivity -> stationarity" in done.output
    assert sat2stat.load_problem("p.json").provenance["k"] == 2
    direction = ",".join(map(str, sat2stat.test("p.json").direction))
    u, v = json.loads(cli(f"decode c.col {direction} {options} --json").stdout)["solution"]
    assert abs(u - v) in (2, 3)
    assert cli(f"decode c.col 1,1,0,0,0 {options}").exit_code == 1


def test_k_comes_apart_or_in_a_pair():
    graph = nx.cycle_graph(5)
    (yes,) = sat2stat.validate(graph, source="stable-set", k=2)
    (no,) = sat2stat.validate((graph, 3), "stable-set")
    assert yes and no and (yes.answer, no.answer, no.k) == (True, False, 3)
    instance = sat2stat.reduce(graph, source="stable-set", k=2)
    assert instance.problem.slope(instance.encode([0, 2])) < 0


def test_nothing_speaks_of_formulas_for_a_matrix():
    Path("a.csv").write_text("1,-2\n-2,1\n")
    shown = [cli(f"validate a.csv --from copositivity {more}").stdout for more in ("", "--json")]
    shown.append(str(sat2stat.validate("a.csv", source="copositivity")[0]))
    assert all("not-stationary" in text for text in shown)
    assert not re.search(r"(?i)\bsat\b|pysat|clause|formula|assignment", " ".join(shown))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--from stable-set", "needs --k"),
        ("--from copositivity --k 2", "takes no --k"),
        ("--from stable-sets", "unknown source"),
        ("--from stable-set --k 2 --to plt", "no reduction leads from stable-set to sat"),
        ("--from stable-set --k 2 --ignore-header", "for formulas"),
        ("--from stable-set --k 2 --three-sat", "only formulas"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, cause):
    Path("c.col").write_text(CYCLE)
    with pytest.raises(sat2stat.InputError, match=cause):
        cli(f"reduce c.col {options}")


def test_a_users_source_chains_into_any_reduction_from_sat():
    Path("odd.py").write_text(TO_SAT)
    rows = sat2stat.validate(5, "plt,max-min,clarke,gap", source="odd.py:SOURCE", scramble=1)
    assert rows and [row.solution for row in rows] == [2] * 4
    assert rows[0].chain == ("odd", "sat", "stationarity")
    assert sat2stat.hunt("odd.py:direct", source="odd.py:SOURCE").yes == 2


def test_a_users_chain_travels_without_its_file():
    Path("odd.py").write_text(TO_SAT)
    packed = [pickle.dumps(chain_of(to, "odd.py:SOURCE")) for to in (None, "odd.py:direct")]
    Path("odd.py").unlink()
    job = Job([*map(pickle.loads, packed)], "search", None)
    assert [row.agree for _, row in job.run([(None, 3)])] == [True, True]


@pytest.mark.parametrize("name", CATALOGUE)
def test_each_of_our_chains_reaches_a_worker(name):
    assert pickle.loads(pickle.dumps(chain := chain_of(name))) == chain


def test_a_counterexample_and_its_reproducer_keep_k():
    Path("mine.py").write_text(EXAMPLE.replace("- 2 * k]", "- k]"))
    done = run("campaign", "--from", "mine.py:SOURCE", "-o", "hunt", "--jobs", "2")
    assert done.returncode == 1, done.stderr
    file, k = re.search(r"is in (\S+), with --k (\S+)", done.stdout).groups()
    assert list(Path("hunt").iterdir()) == [Path(file)] and f"-k{k}." in file
    assert cli(f"validate {file} --from mine.py:SOURCE --k {k} --reproducers r").exit_code == 1
    (folder,) = Path("r").resolve().iterdir()
    command = json.loads((folder / "report.json").read_text())["command"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert cli(command.removeprefix("sat2stat ")).exit_code == 1


def test_a_fault_in_a_users_source_names_its_line():
    Path("odd.py").write_text(TO_SAT.replace("n % 2 == 1", "n % 0 == 1"))
    with pytest.raises(sat2stat.InputError, match=r"odd\.py, line 6: ZeroDivisionError"):
        sat2stat.hunt(source="odd.py:SOURCE")


def test_a_wrong_solution_is_caught_in_the_link_that_made_it():
    wrong = replace(CATALOGUE["stable-set"], decode=lambda instance, x: [0, 1])
    (row,) = sat2stat.validate((nx.cycle_graph(5), 2), wrong)
    assert "the decoded stable set" in row.faults[0]


def test_the_listing_and_the_manual_hold_the_whole_catalogue():
    rows = [json.loads(line) for line in cli("reductions --json").stdout.splitlines()]
    assert [row["name"] for row in rows] == list(CATALOGUE)
    assert all(row["proves"] and row["size"] for row in rows)
    page = (ROOT / "docs" / "catalogue.md").read_text()
    table = re.findall(r"(?m)^\| `(\w[\w-]*)` \|.*?\| (.*?) \|.*\| (.*) \| (.*) \|$", page)
    assert {row[0] for row in table} == set(SOURCES)
    for name, question, reductions, target in table:
        own = [row for row in rows if row["from"] == name]
        assert question == SOURCES[name].question
        assert re.findall(r"`(.*?)`", reductions) == [row["name"] for row in own]
        assert {target.strip("`")} == {row["to"] for row in own}


def test_the_graph_is_drawn_with_every_source():
    pytest.importorskip("matplotlib")
    cli("reductions --plot graph.svg")
    assert all(f"<!-- {name} -->" in Path("graph.svg").read_text() for name in SOURCES)
