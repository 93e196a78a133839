"""The checker of proofs by boxes: its guards, and its arithmetic against the rule's text."""

import random
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import sat2stat
from solvers.kernel.boxes import GRID, NO_HINT, BoxBounds, RoundedGoal
from solvers.kernel.rational import Q
from stationarity.exact.check import boxes
from stationarity.exact.check.bounds import check
from stationarity.exact.check.certificate_file import certificate_from_document
from stationarity.problems.problem_file import problem_from_document
from tests import guards
from tests.stationarity.exact.check.forged_boxes import (
    BY_FACES,
    FALSE,
    HONEST,
    MALFORMED,
    UNREADABLE,
)


def read(pair):
    return problem_from_document(pair[0]), certificate_from_document(pair[1])


def with_part(pair, **changes):
    problem, certificate = read(pair)
    upper = certificate.upper
    proof = replace(upper.proof, parts=(replace(upper.proof.parts[0], **changes),))
    return problem, replace(certificate, upper=replace(upper, proof=proof))


def verdict(pair):
    return guards.outcome(lambda: check(*read(pair)), refusals=sat2stat.InputError)


def reading(document):
    return guards.outcome(certificate_from_document, document, refusals=sat2stat.InputError)


def test_honest_proofs_are_valid():
    assert [name for name, pair in HONEST.items() if verdict(pair) != "accepted"] == []


def test_false_claims_are_false():
    for name, (problem, _) in FALSE.items():
        found = sat2stat.test(problem_from_document(problem), engine="enumerate")
        assert found.verdict == "not-stationary", name


def test_forgeries_are_rejected():
    assert [name for name, pair in (FALSE | MALFORMED).items() if check(*read(pair))] == []
    assert [name for name, (_, file) in UNREADABLE.items() if reading(file) != "rejected"] == []


@pytest.mark.parametrize("guard", guards.guards_of(boxes), ids=str)
def test_each_guard_alone_stops_a_forgery(guard):
    with guard.removed():
        assert any(reading(file) != "rejected" for _, file in UNREADABLE.values()) or any(
            verdict(pair) != "rejected" for pair in (FALSE | MALFORMED).values()
        )


def test_python_numbers_as_scales_keep_their_exact_meaning():
    assert check(*with_part(BY_FACES, scales=(3, Fraction(7, 3), 10**400 // 10**399)))
    assert not check(*with_part(FALSE["descent below the grid"], scales=(10**30, 3, 3)))


def by_the_text(forms, scales, ends, signs, hints):
    """The goal's bound as the rule's page states it, or None for an empty case."""
    size, dimension = len(forms) - 1, len(ends)
    weights = [
        {i: int(GRID * c * scales[i] / scales[k] // 1) for i, c in form.items()}
        for k, form in enumerate(forms)
    ]
    ancestors, ends, below, above, lift, push = [], [*ends], {}, {}, {}, {}
    for form in forms[:-1]:
        ancestors.append(set(form).union(*(ancestors[i] for i in form)))
    ancestors.append(range(size))

    def bound(k, side):
        sums = [side * GRID * weights[k].get(i, 0) for i in range(size)]
        total, mass, reach = 0, GRID, 0
        for i in sorted(ancestors[k], reverse=True):
            a, (low, high) = sums[i] // GRID, ends[i]
            reach += max(abs(low), abs(high))
            if i < dimension:
                total += min(a * low, a * high)
                continue
            m = a * (below[i] if a >= 0 else above[i]) // GRID - push.get(i, 0)
            total, mass = total + min(a, 0) * lift[i], mass + abs(m)
            for j, weight in weights[i].items():
                sums[j] += m * weight
        return (total - reach * (mass // GRID + 3)) // GRID

    for k in range(dimension, size):
        low, high = bound(k, 1), -bound(k, -1)
        low, high = max(low, 0) if signs[k] > 0 else low, min(high, 0) if signs[k] < 0 else high
        if low > high:
            return None
        ends.append((low, high))
        below[k] = GRID if low + high >= 0 else -GRID
        above[k] = GRID * (high + low) // (high - low) if low < 0 < high else below[k]
        lift[k] = -(min(above[k] * end - GRID * abs(end) for end in (low, high)) // GRID)
    for k, hint in hints.items():
        if signs[k]:
            push[k] = signs[k] * max(hint, 0) * 4096
        else:
            below[k] = max(-1024, min(hint, 1024)) * 4096
    return bound(size, 1)


def test_both_kinds_of_arithmetic_follow_the_text():
    rng, seen = random.Random(0), set()
    for _ in range(300):
        dimension, size, largest = 3, rng.randint(3, 11), rng.choice([5, 5, 20, 50, 300, 10**6])
        forms = [{} for _ in range(dimension)] + [
            {i: Q(rng.randint(1, largest), rng.choice([7, -11])) for i in rng.sample(range(k), 3)}
            for k in range(dimension, size + 1)
        ]
        scales = [Q(rng.randint(2, 4), 3) for _ in forms]
        ends = [sorted(rng.randint(-GRID, GRID) for _ in "lu") for _ in range(dimension)]
        signs = [0] * dimension + rng.choices([0, 0, 0, 0, 1, -1], k=size - dimension)
        hints = {k: rng.randint(-1500, 1500) for k in range(dimension, size) if rng.random() < 0.5}
        expected = by_the_text(forms, scales, ends, signs, hints)
        exact = RoundedGoal.of(forms, dimension, scales)
        low, high = np.array(ends).T[:, :, None]
        table = np.array([signs, [hints.get(k, NO_HINT) for k in range(size)]])
        sign_column, hint_column = table[:, exact.numbers, None]
        for network in (exact, exact.in_doubles()):
            case = BoxBounds(network, low, high, sign_column)
            bound = case.goal_bound(hint_column)[0][0]
            seen.add((network is exact, bool(case.is_exact[0])))
            if case.is_exact[0]:
                assert (None if case.is_empty[0] else int(bound)) == expected
    assert seen == {(True, True), (False, True), (False, False)}
