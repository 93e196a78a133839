"""The checker must reject every certificate that no longer follows."""

import copy
import json
from fractions import Fraction
from pathlib import Path

import pytest

import sat2stat
from reductions.sources.formulas import random_ksat
from solvers.engines.normalise import normalise
from solvers.kernel.deadline import NEVER
from stationarity.exact.check.certificate_file import certificate_from_document
from tests.support import certified

UNSAT = random_ksat(8, 1, ratio=7)


def document_of(problem, **options):
    certified(problem, **options)
    return json.loads(Path("certificate.json").read_text())


def check(problem, document):
    return sat2stat.check_certificate(problem, certificate_from_document(document))


def part(document):
    return document["upper"]["proof"]["parts"][0]


@pytest.fixture(params=[("anft", "search"), ("max-min", "search"), ("plt", "enumerate")], ids=str)
def proved(request):
    reduction, engine = request.param
    problem = sat2stat.reduce(UNSAT, reduction).problem
    document = document_of(problem, engine=engine)
    assert document["claim"]["verdict"] == "stationary"
    return problem, document


@pytest.mark.parametrize("engine", ["search", "enumerate"])
@pytest.mark.parametrize("reduction", ["plt", "nnt", "anft", "max-min"])
def test_proof_is_rejected_for_a_problem_with_descent(reduction, engine):
    clauses = [[1, 2], [-2, 3], [-1, 3], [-3, 4], [-3, -4]]
    stationary = sat2stat.reduce(sat2stat.Cnf(clauses), reduction).problem
    descending = sat2stat.reduce(sat2stat.Cnf([*clauses[:4], [-3, 1]]), reduction).problem
    document = document_of(stationary, engine=engine)
    assert not check(descending, document)
    # There is no hash to forge; rewrite all that ties the proof to its function instead.
    model, merges = normalise(descending.local_model(), NEVER)
    document["upper"]["proof"]["merges"] = [[a, b, str(factor)] for a, b, factor in merges]
    part(document)["goal"] = {str(symbol): str(value) for symbol, value in model.output.items()}
    outcome = check(descending, document)
    assert not outcome
    assert outcome.reason.startswith(("lemma", "Boolean"))


def test_near_tie_proof_does_not_transfer():
    tie = sat2stat.AbsLinear([1], [1], [[1]])
    assert not check(sat2stat.AbsLinear([1 + Fraction(1, 10**30)], [1], [[1]]), document_of(tie))


def test_every_changed_multiplier_is_rejected(proved):
    problem, document = proved
    for lemma in part(document)["lemmas"][::7]:
        rows = lemma["cases"][-1]
        for row, weight in rows.items():
            for wrong in (Fraction(weight) + Fraction(1, 10**30), -Fraction(weight)):
                rows[row] = str(wrong)
                assert len(rows) == 1 or not check(problem, document)
            rows[row] = weight
    assert check(problem, document)


def test_every_strengthened_lemma_is_rejected(proved):
    problem, document = proved
    for lemma in [lemma for lemma in part(document)["lemmas"] if len(lemma["clause"]) > 1][:10]:
        literal = lemma["clause"].pop()
        assert "without its literal" in check(problem, document).reason
        lemma["clause"].append(literal)


def test_every_missing_or_wrong_hint_is_rejected(proved):
    problem, document = proved
    steps = part(document)["steps"]
    assert steps
    for position, step in enumerate(steps[:10]):
        shortened = step.rsplit(" ", 1)[0]
        itself = len(part(document)["lemmas"]) + position + 1
        for wrong in (shortened, f"{shortened} {itself}", f"{shortened} -1", f"{shortened} 0"):
            steps[position] = wrong
            assert check(problem, document).reason.startswith("step")
        steps[position] = step


@pytest.mark.parametrize(
    "damage",
    [
        lambda d: part(d)["steps"].pop(),
        lambda d: part(d).update(steps=["0 " + part(d)["steps"][0].partition(" 0 ")[2]]),
        lambda d: part(d).update(lemmas=[{"clause": [], "cases": [{}]}], steps=[]),
        lambda d: part(d).update(lemmas=[{"clause": [], "cases": []}], steps=[]),
        lambda d: part(d).update(lemmas=[], steps=[]),
        lambda d: part(d).update(booleans=[]),
        lambda d: d["upper"]["proof"].update(parts=[]),
        lambda d: d["upper"]["proof"]["merges"].append([10**6, 0, "1"]),
        lambda d: d["upper"].update(vector={"0": "1"}),
        lambda d: d["upper"].update(face={"0": "1"}),
        lambda d: d["claim"].update(verdict="not-stationary"),
        lambda d: d["claim"].update(lower_sq="1"),
        lambda d: d.update(upper=None),
    ],
)
def test_other_damage_is_rejected(proved, damage):
    problem, document = proved
    damage(document)
    assert not check(problem, document)


def test_a_split_must_cover_every_arm():
    problem = sat2stat.reduce(UNSAT, "max-min").problem
    document = document_of(problem)
    next(lemma for lemma in part(document)["lemmas"] if "split" in lemma)["cases"].pop()
    assert "every case" in check(problem, document).reason


def test_forged_proofs_for_minus_abs():
    problem = sat2stat.AbsLinear([0], [-1], [[1]])
    template = document_of(sat2stat.AbsLinear([0], [1], [[1]]))
    for rows in (
        {"goal": "2", "ceiling 1 0": "1", "ceiling 1 1": "1"},  # no literal allows a ceiling
        {"goal": "2", "floor 1 0": "-1", "floor 1 1": "-1"},
        {"goal": "0"},
    ):
        document = copy.deepcopy(template)
        part(document).update(goal={"1": "-1"}, booleans=[1], steps=[])
        part(document)["lemmas"] = [{"clause": [], "cases": [rows]}]
        assert check(problem, document).reason.startswith("lemma 1")
    template["upper"]["proof"] = {"merges": [[1, 1, "0"]], "parts": []}
    assert "merge of node 1" in check(problem, template).reason


def test_direction_must_descend_and_use_only_variables():
    problem = sat2stat.AbsLinear([2], [1], [[1]])
    document = document_of(problem)
    for direction in ({"0": "1"}, {}, {"0": "-1", "1": "-5"}):
        document["lower"]["directions"] = [direction]
        assert not check(problem, document)
