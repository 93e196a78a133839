"""The maximum norm M less absolute values of few variables each: a formula over the signs.

Gather the absolute values into sums H of a few variables. Each is convex, so on a box it is largest
at a vertex, and a small table gives its peak: H <= peak * M. If the peaks exceed the weight of M by
little, descent needs every H within that excess of its peak. This rules out some orthants of its
variables, each by a clause, and a SAT solver does the rest. An absolute value may fit into several
sums, so an LP first shares out its weight to make the peaks least.
"""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from solvers.backends.highs import ConeProgram
from solvers.backends.sat import ProvingSolver
from solvers.engines import Descent, NoDescent
from solvers.engines.ledger import Ledger
from solvers.engines.search.route import Attempt, GaveUp, Route, Search
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, add_into, dot, negated, plus
from solvers.kernel.model import Model, arms
from solvers.kernel.proof import GOAL, Clause, Row, Weights
from solvers.kernel.rational import HALF, ONE, ZERO, Q

_MOST_VARIABLES, _MOST_TERMS = 4, 16  # in one table; its proof may double with each term
_MOST_NODES = 5_000
_WORK_PER_NODE, _WORK_PER_CASE = 200, 10
_DEPTH_REWARD = 1 / 64  # beside a cost of 1 for a peak
_DENOMINATOR = 1000  # of a share, in units of the least weight

_Signs = dict[int, int]


class _Norm(NamedTuple):
    node: int
    sides: dict[tuple[int, Q], list[Row]]
    """For a variable and a sign, rows that sum to sign * variable - M."""


class _Table(NamedTuple):
    terms: Form
    """The weight of each absolute value."""
    heights: dict[tuple[int, ...], Q]
    """Their sum wherever each variable is -1, 0 or 1."""
    peak: Q


def _norm(block: Model) -> _Norm | None:
    """None unless the block has the shape that this route needs."""
    raising = [symbol for symbol, weight in block.output.items() if weight > 0]
    if len(raising) != 1 or min(block.output) < block.dimension or len(block.output) == 1:
        return None
    norm = _Norm(raising[0], {})
    for place, arm in enumerate(arms(block.nodes[norm.node])):
        floor: Row = ("floor", norm.node, place)
        if len(arm) != 1:
            continue
        ((symbol, factor),) = arm.items()
        if symbol < block.dimension:
            norm.sides[symbol, factor] = [floor]
        elif factor == 1:
            for side, form in enumerate(arms(block.nodes[symbol])):
                if len(form) == 1:
                    norm.sides[next(iter(form.items()))] = [floor, ("floor", symbol, side)]
    for node in block.output.keys() - {norm.node}:
        switch = block.nodes[node][0]
        is_bounded = all(side in norm.sides for side in product(switch, (ONE, -ONE)))
        if not block.is_flat(node) or len(switch) > _MOST_VARIABLES or not is_bounded:
            return None
    return norm


def _shares(switches: dict[int, Form], weights: Form, deadline: Deadline) -> dict[Clause, Form]:
    """For each largest set of variables, its part of the weights. Empty if the LP fails."""
    homes: defaultdict[Clause, list[Clause]] = defaultdict(list)
    for scope in sorted({tuple(sorted(z)) for z in switches.values()}, key=lambda s: (-len(s), s)):
        if scope not in homes:
            for size in range(len(scope)):
                for part in combinations(scope, size + 1):
                    homes[part].append(scope)
    places = [(node, scope) for node, z in switches.items() for scope in homes[tuple(sorted(z))]]
    row_of = {node: row for row, node in enumerate(switches)}
    vertices: dict[Clause, dict[int, Form]] = {}  # by row; the sums are even, so half will do
    height = len(row_of)
    for scope in dict.fromkeys(scope for _, scope in places):
        corners = product([ONE], *[(ONE, -ONE)] * (len(scope) - 1))
        vertices[scope] = dict(
            enumerate((dict(zip(scope, x, strict=True)) for x in corners), height)
        )
        height += len(vertices[scope])
    unit = min(weights.values())
    columns = [
        {row_of[node]: 1.0}
        | {
            row: float(abs(v))
            for row, x in vertices[scope].items()
            if (v := dot(switches[node], x))
        }
        for node, scope in places
    ]
    columns += [dict.fromkeys(rows, -1.0) for rows in vertices.values()]  # the peaks
    costs = [0.0] * len(places) + [1.0] * len(vertices) + [0.0] * (height - len(row_of))
    first_depth = len(columns) - len(row_of)
    columns += [{row: 1.0} for row in range(len(row_of), height)]  # the depths below them
    target = np.zeros(height)
    target[: len(row_of)] = [float(weights[node] / unit) for node in switches]
    for _ in range(2):  # among equally good shares, the second pass deepens each table's low point
        found = ConeProgram(columns, costs, target).solve(np.ones(len(columns), bool), deadline)
        if found is None:
            return {}
        for rows in vertices.values():
            costs[max((first_depth + row for row in rows), key=found.item)] = -_DEPTH_REWARD
    assert found is not None
    shares: dict[Clause, Form] = {scope: {} for scope in vertices}
    left = dict(weights)
    for (node, scope), guess in zip(places, found.tolist(), strict=False):
        share = min(left[node], unit * Q(Fraction(abs(guess)).limit_denominator(_DENOMINATOR)))
        if scope == homes[tuple(sorted(switches[node]))][-1]:
            share = left[node]
        add_into(shares[scope], share, {node: ONE})
        left[node] -= share
    return shares


def _table(scope: Clause, terms: Form, switches: dict[int, Form]) -> _Table:
    points = np.array(list(product((-1, 0, 1), repeat=len(scope))), object)
    slopes = np.array([[w * switches[n].get(i, ZERO) for n, w in terms.items()] for i in scope])
    sums = abs(points @ slopes).sum(axis=1).tolist()
    return _Table(terms, dict(zip(map(tuple, points.tolist()), sums, strict=True)), max(sums))


def _low_orthants(scope: Clause, table: _Table, level: Q) -> Iterator[_Signs]:
    """Those on which the sum is at most level * M."""
    for signs in product((-1, 1), repeat=len(scope)):
        if all(table.heights[x] <= level for x in product(*[(sign, 0) for sign in signs])):
            yield dict(zip(scope, signs, strict=True))


class _Prover:
    """Proves bounds H <= level * M by cases on the signs of the switches."""

    def __init__(self, block: Model, norm: _Norm, switches: dict[int, Form]) -> None:
        self.ledger, self._norm, self._switches = Ledger(block), norm, switches
        variables = sorted(set[int]().union(*switches.values()))
        self.is_negative = {i: self.ledger.atom({i: ONE}) for i in variables}
        self._caps: dict[int, tuple[Row, Q]] = {}

    def exceeds(self, terms: Form, level: Q) -> int:
        """A new Boolean that means H > level * M."""
        return self.ledger.atom(plus(negated(terms), level, {self._norm.node: ONE}))

    def refute(self, atom: int, terms: Form, level: Q, signs: _Signs) -> int:
        """The clause that `exceeds` is false on an orthant, or with no signs everywhere."""
        order = sorted(terms, key=lambda node: -terms[node] * self._cap(node)[1])

        def case(rows: Weights, slope: Form, spare: Q, depth: int) -> int:
            if sum(abs(g) for i, g in slope.items() if g * signs.get(i, 0) >= 0) <= spare:
                capped = {self._cap(node)[0]: terms[node] for node in order[depth:]}
                return self.ledger.prove(self.closed(rows | capped, slope, spare, signs))
            node = order[depth]
            weight = terms[node]
            first, second = (
                case(
                    {**rows, ("ceiling", node, arm): weight},
                    plus(slope, factor, self._switches[node]),
                    spare + weight * self._cap(node)[1],
                    depth + 1,
                )
                for arm, factor in enumerate((weight, -weight))
            )
            return self.ledger.resolve(first, second, self.ledger.switch(node))

        most = sum(weight * self._cap(node)[1] for node, weight in terms.items())
        return case({("atom", atom, 0): ONE}, {}, level - most, 0)

    def closed(self, rows: Weights, slope: Form, spare: Q, signs: _Signs) -> Weights:
        """Given rows that sum to spare * M - slope, add those that cancel it."""
        extra: list[tuple[list[Row], Q]] = []
        for i, g in slope.items():
            if g * signs.get(i, 0) < 0:
                extra.append(([("atom", -signs[i] * self.is_negative[i], 0)], abs(g)))
            else:
                extra.append((self._norm.sides[i, ONE if g > 0 else -ONE], abs(g)))
                spare -= abs(g)
        if spare:
            i = next(iter(self.is_negative))
            extra += [(self._norm.sides[i, sign], spare * HALF) for sign in (ONE, -ONE)]
        for chain, weight in extra:
            for row in chain:
                rows[row] = rows.get(row, ZERO) + weight
        return rows

    def _cap(self, node: int) -> tuple[Row, Q]:
        """A proved row t - size * M <= 0, and that size."""
        if node not in self._caps:
            switch = self._switches[node]
            size = sum(map(abs, switch.values()), ZERO)
            atom = self.exceeds({node: ONE}, size)
            cases = [
                self.closed({("atom", atom, 0): ONE, ("ceiling", node, arm): ONE}, form, size, {})
                for arm, form in enumerate(arms((switch,)))
            ]
            self.ledger.prove(*cases, split=node)
            self._caps[node] = ("atom", -atom, 0), size
        return self._caps[node]


def _search(attempt: Attempt) -> Search:
    block, deadline = attempt.block, attempt.deadline
    yield _WORK_PER_NODE * len(block.nodes)
    norm = _norm(block)
    assert norm is not None
    weights = {node: -weight for node, weight in block.output.items() if weight < 0}
    switches = {node: block.nodes[node][0] for node in weights}
    numbers = [abs(value) for form in (weights, *switches.values()) for value in form.values()]
    if not all(1e-9 < value < 1e9 for value in numbers):  # beyond what the LP can see
        return GaveUp()
    shares = _shares(switches, weights, deadline)
    if not shares or max(map(len, shares.values())) > _MOST_TERMS:
        return GaveUp()
    tables = {scope: _table(scope, terms, switches) for scope, terms in shares.items() if terms}
    excess = sum(table.peak for table in tables.values()) - block.output[norm.node]
    prover = _Prover(block, norm, switches)
    low = [(t, s) for scope, t in tables.items() for s in _low_orthants(scope, t, t.peak - excess)]
    clauses = [tuple(sign * prover.is_negative[i] for i, sign in s.items()) for _, s in low]
    attempt.counters.update({"tables": len(tables), "clauses": len(clauses)})
    with ProvingSolver() as solver:
        for clause in clauses:
            solver.add(clause)
        if (model := (yield from solver.search(deadline))) is not None:
            true = set(model)
            vertex = {i: -ONE if atom in true else ONE for i, atom in prover.is_negative.items()}
            return Descent(vertex) if block(vertex) < 0 else GaveUp()
        if not attempt.prove:
            return NoDescent()
        steps = solver.refutation(deadline)

    yield _WORK_PER_CASE * sum(2 ** len(table.terms) for table in tables.values())
    above = {id(t): prover.exceeds(t.terms, t.peak) for t in tables.values()}
    peaks = []
    for table in tables.values():
        deadline.check()
        peaks.append(prover.refute(above[id(table)], table.terms, table.peak, {}))
    proved: dict[int, int] = {}
    for index in np.unique(steps.hints.items[steps.hints.items >= 0]).tolist():
        deadline.check()
        table, signs = low[index]
        near = prover.exceeds(table.terms, table.peak - excess)
        atoms = [near, *(atom for key, atom in above.items() if key != id(table))]
        is_near = prover.ledger.prove({GOAL: ONE} | {("atom", -atom, 0): ONE for atom in atoms})
        is_low = prover.refute(near, table.terms, table.peak - excess, signs)
        proved[index] = prover.ledger.step(clauses[index], [*peaks, is_near, is_low])
    first = len(prover.ledger.steps)
    for clause, hints in steps:
        deadline.check()
        empty = prover.ledger.step(clause, [proved[h] if h >= 0 else h - first for h in hints])
    return attempt.refuted(prover.ledger, empty)


def _applies(block: Model, _: Deadline) -> bool:
    return len(block.nodes) <= _MOST_NODES and _norm(block) is not None


# Where it applies it is the best route, or else gives up after one SAT call.
ROUTE = Route("tables", _applies, _search, share=lambda _: 64)
