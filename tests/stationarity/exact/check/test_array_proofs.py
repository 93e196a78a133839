"""Proofs in arrays: the checker agrees with the referee's, and texts and logs keep their steps."""

import io
import random
from array import array
from collections import Counter
from fractions import Fraction

import pytest

from reductions.sources.formulas import random_ksat
from sat2stat.referee import check as referee
from solvers.backends import sat
from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from solvers.kernel.errors import InputError
from solvers.kernel.model import Model, NodeTable
from solvers.kernel.proof import GOAL, Lemma, Merge, Merges, Proof, Refutation, Step, Steps
from solvers.kernel.rational import Q
from stationarity.exact.check import Invalid, certificate_file, refutation
from stationarity.exact.check.refutation import check_proof
from tests.guards import outcome

SIZES = [1, 1, 2, 3, 2**31, 2**32 + 1, 2**62, 2**63 - 1, 2**63, 2**64 + 1]


def verdict(function, *arguments):
    def accepts():
        function(*arguments)
        return True

    return outcome(accepts, refusals=(Invalid, referee.Rejected))


class GivenLemmas(referee.Refutation):
    def lemma(self, *_):
        """The lemmas are taken on trust, so that only the steps are judged."""


def referee_steps(lemmas, listed):
    lemmas = [{"clause": clause, "cases": []} for clause in lemmas]
    GivenLemmas(None, {"goal": None, "booleans": [], "lemmas": lemmas, "steps": listed})


def random_steps(rng):
    """Steps that follow, and then one that may not. Lemma 1 is empty, so the end always follows."""
    sizes = rng.choice([[1, 2, 3, 4], [0, 1, 2, 3], [1, 2, 2**63 - 1]])

    def clause(least):
        return tuple(rng.choice(sizes) * rng.choice((1, -1)) for _ in range(rng.randint(least, 3)))

    lemmas, listed, last = [(), *(clause(1) for _ in range(7))], [], Step((), (1,))
    for attempt in range(40, -1, -1):
        number = len(lemmas) + len(listed) + 1
        low, high = (2, number - 1) if rng.random() < 0.9 else (-1, number + 1)
        step = Step(clause(0), tuple(rng.randint(low, high) for _ in range(rng.randint(0, 4))))
        if not attempt or verdict(referee_steps, lemmas, [*listed, step, last]) == "accepted":
            listed.append(step)
    return lemmas, [*listed, last]


@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"_FEW_HINTS": 10**6},
        {"_TABLE_CELLS": 1},
        {"_CHUNK_HINTS": 9, "_CHUNK_LITERALS": 7, "_MOST_LITERALS": 8},
    ],
    ids=str,
)
def test_steps_agree_with_the_referee(monkeypatch, limits):
    for name, value in {"_FEW_HINTS": 0, **limits}.items():
        monkeypatch.setattr(refutation, name, value)
    rng, seen = random.Random(len(limits)), Counter()
    for _ in range(500):
        lemmas, listed = random_steps(rng)
        expected = verdict(referee_steps, lemmas, listed)
        assert verdict(refutation.check_steps, lemmas, listed, NEVER) == expected, (lemmas, listed)
        seen[expected] += 1
    assert seen["rejected"] > seen["accepted"] > 30


def test_a_tautology_forces_nothing(monkeypatch):
    monkeypatch.setattr(refutation, "_FEW_HINTS", 0)
    for tautology in ((1, -1), (-1, 1)):
        for unit in (1, -1):
            with pytest.raises(Invalid, match="not a unit"):
                refutation.check_steps([tautology, (unit,)], [Step((), (1, 2))], NEVER)


def number(rng):
    return Q(rng.choice(SIZES) * rng.choice((1, -1)), rng.choice([1, 1, 1, *SIZES]))


def referee_form(form):
    return referee.Form((s, Fraction(str(value))) for s, value in form.items())


def random_merges(rng):
    """Nodes that are multiples of earlier ones, some only after other merges, and the claims."""
    nodes, claims, twins = {}, [], {}
    for symbol in range(2, 9):
        switches = [s for s in nodes if len(nodes[s]) == 1 and s not in [c.node for c in claims]]
        if switches and rng.random() < 0.5:
            into, factor = rng.choice(switches), number(rng) * (rng.random() < 0.9)
            form = Counter()
            for s, value in nodes[into][0].items():
                twin, size = twins.get(s, (s, 1))
                form[twin] += factor * value / size
            nodes[symbol] = ({s: value for s, value in form.items() if value},)
            claims.append(Merge(symbol, into, factor))
            if factor:
                twins[into] = symbol, abs(factor)
        else:
            count = rng.choice((1, 1, 2))
            nodes[symbol] = tuple(
                {s: number(rng) for s in rng.sample(range(symbol), 2)} for _ in range(count)
            )
    rng.shuffle(claims)
    if claims and rng.random() < 0.7:
        node, into, factor = claims.pop()
        claims += rng.choice(
            [
                [Merge(node, into, factor + rng.choice((1, 2**64, Q(1, 2**64))))],
                [Merge(node, into, -factor)],
                [Merge(rng.randint(0, 10), into, factor)],
                [Merge(node, rng.randint(0, 10), factor)],
                [Merge(node, into, factor)] * 2,
            ]
        )
    return Model(2, nodes, {s: number(rng) for s in range(9)}), claims


def test_merges_agree_with_the_referee(monkeypatch):
    rng, seen = random.Random(0), Counter()
    for _ in range(500):
        monkeypatch.setattr(refutation, "_MERGED_NONZEROS", rng.choice((8, 1000, 1000)))
        model, claims = random_merges(rng)
        f = referee.Function(2)
        f.nodes = {s: [*map(referee_form, node)] for s, node in model.nodes.items()}
        f.output = referee_form(model.output)
        listed = [(node, into, Fraction(str(factor))) for node, into, factor in claims]
        held = rng.choice((tuple, Merges.of))(claims)
        seen[expected := verdict(referee.merge, f, listed)] += 1
        if expected == "accepted":
            ours, theirs = refutation.apply_merges(model, held, NEVER), referee.merge(f, listed)
            assert referee_form(ours.output) == theirs.output
            assert {s: [*map(referee_form, n)] for s, n in ours.nodes.items()} == theirs.nodes
        else:
            assert verdict(refutation.apply_merges, model, held, NEVER) == "rejected"
    assert min(seen["rejected"], seen["accepted"]) > 100


@pytest.mark.parametrize("holder", [dict, NodeTable.of])
def test_sums_of_lemmas_are_exact(monkeypatch, holder):
    monkeypatch.setattr(refutation, "_BATCH_TERMS", 7)
    monkeypatch.setattr(refutation, "_CHUNK_NONZEROS", 5)
    rng = random.Random(0)
    for _ in range(60):
        z, (a, b, c) = {0: number(rng), 1: number(rng)}, (abs(number(rng)) for _ in range(3))
        goal = {2: a + b} | {s: (b - a) * value for s, value in z.items() if a != b}
        model = Model(2, holder({2: (z,)}), goal)
        rows = {GOAL: c, ("floor", 2, 0): a * c, ("floor", 2, 1): b * c}
        lemmas = [Lemma((), (rows,))] * 5
        check_proof(model, Proof((), (Refutation(goal, (), lemmas, ()),)), NEVER)
        place, row = rng.randrange(5), rng.choice([*rows])
        lemmas[place] = Lemma((), (rows | {row: rows[row] + rng.choice((2**64, Q(1, 2**64)))},))
        with pytest.raises(Invalid, match=f"lemma {place + 1}: the rows do not sum"):
            check_proof(model, Proof((), (Refutation(goal, (), lemmas, ()),)), NEVER)


def test_steps_keep_their_text():
    rng = random.Random(0)

    def numbers():
        count = rng.randint(0, 4)
        return [rng.choice((1, -1)) * rng.randint(1, 10 ** rng.randint(0, 8)) for _ in range(count)]

    def read(lines):
        part = {"goal": {}, "booleans": [], "lemmas": [], "steps": lines}
        return certificate_file.read_part(part).steps

    listed = [Step(tuple(numbers()), array("i", [*map(abs, numbers()), 0][:3])) for _ in range(200)]
    lines = certificate_file._json(Steps.of(listed))
    assert lines == [" ".join(map(str, (*clause, 0, *hints))) for clause, hints in listed]
    assert isinstance(read(lines), Steps) and list(read(lines)) == listed
    assert list(read([])) == [] and list(read(["0"])) == [Step((), array("i"))]
    for loose in ("2 0  1 -3", "+2 00 1\n-3 "):
        assert list(read([*lines, loose])) == [*listed, Step((2,), array("i", [1, -3]))]
    for odd in ("", "1", "0 1-2", "0 -", "0 1.5", f"0 {2**31}", "0 \ud800", 0):
        with pytest.raises(InputError, match=r"steps\[200\]"):
            read([*lines, odd])


def refutation_of(clauses):
    with sat.ProvingSolver() as solver:
        for clause in clauses:
            solver.add(clause)
        assert solver.solve(NEVER) is None
        return solver.refutation(NEVER)


@pytest.mark.parametrize("chunk_bytes", [3, 1000])
def test_a_refutation_follows_and_has_no_spare_step(monkeypatch, chunk_bytes):
    monkeypatch.setattr(sat, "_CHUNK_BYTES", chunk_bytes)
    hard = [(1, -1), (2, 2, 3), *random_ksat(60, 0, ratio=6).clauses]
    for clauses in (hard, [(1,), (2, 3), (-1,)], [(1, 2), (), (3,)]):
        found = refutation_of(clauses)
        listed = [
            Step(clause, [hint + 1 if hint >= 0 else len(clauses) - hint for hint in hints])
            for clause, hints in found
        ]
        referee_steps(clauses, listed)
        refutation.check_steps(clauses, Steps.of(listed), NEVER)
        assert {~hint for hint in found.hints.items if hint < 0} == set(range(len(found) - 1))


def test_a_log_that_is_cut_short_gives_no_steps():
    log = b"a\x06\x02\x00\x02\x00d\x02\x00a\x08\x00\x06\x04\x00"
    assert sat.needed_steps(io.BytesIO(log), NEVER).hints.items.tolist() == [0, -1, 1]
    for size in range(len(log)):
        with pytest.raises(ValueError, match="no empty clause"):
            sat.needed_steps(io.BytesIO(log[:size]), NEVER)


def test_steps_in_arrays_mind_the_deadline():
    deadline = Deadline()
    deadline.expire()
    with pytest.raises(OutOfTime):
        refutation.check_steps([()], Steps.of([Step((), (1,))] * 1000), deadline)
