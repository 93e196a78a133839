"""Triangle inequalities between switches: z = sum of a_i z_i gives abs(z) <= sum abs(a_i z_i).

An LP knows only lower bounds on a concave kink until its sign is chosen. A triangle inequality is
an upper bound that holds for both signs, and often closes a branch without that choice. Dependent
switches are found by hashing, which may err; each relation is then solved exactly, and proved as
a lemma with one case for each sign of z.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import numpy as np
from numpy.typing import NDArray

from solvers.engines.ledger import Ledger, term_rows
from solvers.exact.linalg import Span
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, primitive
from solvers.kernel.model import Model
from solvers.kernel.proof import Row, Weights
from solvers.kernel.rational import ONE

_PRIME = 2**31 - 1  # a product of two residues fits int64
_MOST_PER_SWITCH = 12  # on average, so that the LP stays linear in the model
_MOST_PER_PLANE = 6  # pairs; all those of four coplanar switches, and more add little


def prove_triangle(ledger: Ledger, node: int, parts: Form) -> Row:
    """Given z[node] = sum of parts[i] z[i], prove the bound on t[node] and return its row."""
    bound = {other: abs(share) for other, share in parts.items()}
    atom = ledger.atom({**bound, node: -ONE})
    cases = []
    for arm, sign in enumerate((1, -1)):
        rows: Weights = {("atom", atom, 0): ONE, ("ceiling", node, arm): ONE}
        for other, share in parts.items():
            rows |= term_rows(other, -sign * share, abs(share))
        cases.append(rows)
    ledger.prove(*cases, split=node)
    return ("atom", -atom, 0)


def dependent_triples(
    model: Model, targets: Sequence[int], others: Sequence[int], deadline: Deadline
) -> Iterator[tuple[int, Form]]:
    """Each target switch with the ways to write it through two other switches.

    Random projections make every switch a point of a projective plane over a prime field.
    Dependent triples are collinear there, so they share the line through the target.
    """
    switches = [node for node in others if len(model.nodes[node]) == 1]
    forms = [model.nodes[node][0] for node in switches]
    if len(switches) < 3:
        return
    generator = np.random.default_rng(0)
    symbols = sorted(set[int]().union(*forms))
    images = dict(zip(symbols, generator.integers(_PRIME, size=(len(symbols), 3)), strict=True))
    points = np.array(
        [
            sum(int(value % _PRIME) * images[symbol] % _PRIME for symbol, value in form.items())
            for form in map(primitive, forms)
        ]
    )
    points %= _PRIME
    position = {node: index for index, node in enumerate(switches)}
    budget = _MOST_PER_SWITCH * len(switches)
    for node in targets:
        if node not in position or not budget:
            continue
        deadline.check()
        lines = np.cross(points, points[position[node]]) % _PRIME
        slopes = lines[:, 0] * _inverses(lines[:, 1]) % _PRIME
        slopes[position[node]] = -1
        values, counts = np.unique(slopes, return_counts=True)
        pairs = (
            pair
            for value in values[counts > 1]
            for pair in islice(combinations(np.flatnonzero(slopes == value), 2), _MOST_PER_PLANE)
        )
        for pair in islice(pairs, budget):
            deadline.check()
            budget -= 1
            shares = Span(forms[index] for index in pair).express(model.nodes[node][0])
            if shares is not None:
                yield node, {switches[pair[index]]: share for index, share in shares.items()}


def _inverses(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """Modular inverses by Fermat's little theorem; zero stays zero."""
    result = np.ones_like(values)
    for bit in bin(_PRIME - 2)[2:]:
        result = result * result % _PRIME
        if bit == "1":
            result = result * values % _PRIME
    return result
