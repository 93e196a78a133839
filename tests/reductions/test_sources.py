"""A source problem other than SAT takes one class and one registration, and every job works."""

import dataclasses
import itertools
import json
import pickle
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

import sat2stat
from reductions.catalogue import CATALOGUE, partition
from reductions.sources import Decision, Source
from sat2stat.cli import app


def solves(numbers, signs):
    return not partition.PARTITION.source.flaw(numbers, signs)


def oracle(numbers):
    return any(solves(numbers, s) for s in itertools.product((1, -1), repeat=len(numbers)))


def shrink(numbers):
    for i, number in enumerate(numbers):
        if len(numbers) > 1:
            yield numbers[:i] + numbers[i + 1 :]
        if number > 1:
            yield [*numbers[:i], number - 1, *numbers[i + 1 :]]


BARE = sat2stat.Reduction(
    partition.build, name="halves", encode=partition.encode, decode=partition.decode
)


@dataclasses.dataclass(frozen=True)
class Partition(Source):
    smaller = staticmethod(shrink)

    def solve(self, numbers):
        every = itertools.product((1, -1), repeat=len(numbers))
        signs = next((s for s in every if not self.flaw(numbers, s)), None)
        return Decision(signs is not None, signs)

    def flaw(self, numbers, signs):
        return None if solves(numbers, signs) else "has unequal halves"

    def read(self, path, k=None):
        return json.loads(Path(path).read_text())

    def examples(self):
        return [[2, 3], [5, 3, 2], [1, 1, 1], [4, 4]]


PARTITION = dataclasses.replace(BARE, source=Partition())
BAD_DECODE = dataclasses.replace(PARTITION, decode=lambda numbers, _: [1] * len(numbers))


def cli(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False)


def test_the_commands_take_a_registered_source(monkeypatch):
    monkeypatch.setitem(CATALOGUE, "halves", PARTITION)
    Path("numbers").mkdir()
    Path("numbers/no.txt").write_text("[2, 3]")
    Path("numbers/yes.txt").write_text("[5, 3, 2]")
    done = cli("validate", "numbers", "--to", "halves", "--json")
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    found = [(row["answer"], row["agree"], row["certified"]) for row in rows]
    assert found == [(False, True, True), (True, True, True)]
    assert rows[1]["solution"] in ([1, -1, -1], [-1, 1, 1])
    cli("reduce", "numbers/yes.txt", "--to", "halves", "-o", "problem.json")
    assert sat2stat.test("problem.json").verdict == "not-stationary"
    assert cli("decode", "numbers/yes.txt", "2,-2,-2", "--to", "halves").stdout == "[1, -1, -1]\n"
    assert "halves" not in {row.reduction for row in sat2stat.validate([[1]], "all")}


def test_a_hunt_uses_the_sources_examples_and_shrinking():
    assert str(sat2stat.hunt(PARTITION)).endswith("no counterexample in 4 instances (2 yes, 2 no)")
    found = sat2stat.hunt(BAD_DECODE, [[2, 1, 1]])
    assert (found.counterexample, found.minimal) == ([1, 1], True)
    assert "the decoded solution has unequal halves" in found.faults[0]


def test_a_campaign_keeps_the_sources_own_file_and_replaces_none(monkeypatch):
    monkeypatch.setitem(CATALOGUE, "halves", BAD_DECODE)
    Path("counterexample.txt").write_text("mine")
    assert cli("campaign", "--to", "halves", "-o", ".", "--jobs", "1").exit_code == 1
    assert sat2stat.hunt(BAD_DECODE, ["counterexample-2.txt"]).found
    assert Path("counterexample.txt").read_text() == "mine"
    with pytest.raises(sat2stat.InputError, match="from formulas"):
        cli("campaign", "--to", "halves", "-o", ".", "--variables", "4")


def test_a_reproducer_holds_the_sources_own_file():
    (row,) = sat2stat.validate([4, 4], BAD_DECODE, reproducers="saved")
    assert Partition().read(Path(row.reproducer, "instance.txt")) == [4, 4]


def test_what_suits_only_formulas_is_refused():
    with pytest.raises(sat2stat.InputError, match="only formulas"):
        sat2stat.reduce([1, 1], PARTITION, three_sat=True)
    with pytest.raises(sat2stat.InputError, match="different problems"):
        sat2stat.validate([[1]], ["plt", PARTITION])
    with pytest.raises(sat2stat.InputError, match="takes no oracle"):
        sat2stat.hunt("plt", [1], bool)


def test_an_oracles_solutions_are_encoded_too():
    wrong = dataclasses.replace(BARE, encode=lambda numbers, _: [1] * len(numbers))
    found = sat2stat.hunt(wrong, [[2, 3], [2, 2]], oracle, solves=solves)
    assert (found.tried, "does not encode to a witness" in found.faults[0]) == (2, True)
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


def test_a_slow_oracle_leaves_its_instance_undecided():
    def slow(_):
        while True:
            time.sleep(0.01)

    found = sat2stat.hunt(BARE.build, [[1, 1]], slow, timeout=0.1)
    assert (found.found, found.undecided) == (False, 1)
