"""Dense one-layer functions a.d + sum abs(p.d) - sum abs(q.d): zonotope containment.

The search branches on the signs of the q.d, many nodes at a time. Each undecided q is written
as P'G, which spends r = sum abs(G) of the weight of the p. A node closes when some u has
P'u = (sum of the decided +-q) - a and abs(u) <= 1 - r. That is right because the
function is then a sum of terms w abs(p.d) - v p.d with abs(v) <= w, and none is negative. The
u are found by projections in floating point, and confirmed in integers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import flint
import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from solvers.engines import Descent, NoDescent
from solvers.engines.farkas import RowSystem, rounded_descent
from solvers.engines.ledger import Ledger, term_rows
from solvers.engines.search.polynomial import UNOPPOSED
from solvers.engines.search.route import Attempt, Route, Search
from solvers.engines.search.triangles import dependent_triples, prove_triangle
from solvers.exact.linalg import elimination_work, pivot_symbols, rank, to_flint, transposed
from solvers.kernel.array_types import Floats
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, negated, scaled
from solvers.kernel.model import Model
from solvers.kernel.proof import GOAL, Row, Weights
from solvers.kernel.rational import ONE, ZERO, Q
from solvers.runtime.watchdog import interruptible

# Turn approximate solutions of u P = c into exact ones, many at a time.
#
# P has more rows than rank, so u is free off a basis of the rows. There a floating-point guess is
# rounded to a grid. The rest of u then follows from one exact inverse, computed once, and stays
# near the guess because the basis is chosen to be well conditioned.

_GRID = 2**32  # far finer than the room that the search leaves, and well within int64


class Representation:
    """The rows P, and targets in their span whose integer combinations are the right sides c.

    Off a basis of P, u is rounded to a grid; on the basis, it is solved for exactly.
    `outer` and `targets` are floating-point copies in coordinates that make P orthonormal, and
    `back` leads from there to `variables`.
    """

    def __init__(self, outer: Sequence[Form], targets: Sequence[Form], deadline: Deadline) -> None:
        self._forms, self._deadline = (outer, targets), deadline
        self.variables = pivot_symbols(outer, deadline)
        rows, wanted = (_float_matrix(forms, self.variables) for forms in (outer, targets))
        self.outer, triangle = np.linalg.qr(rows)
        self.back = np.linalg.pinv(triangle)
        self.targets: Floats = wanted @ self.back

        # Each next row is the farthest from the span of those before.
        ranked = scipy.linalg.qr(self.outer.T, mode="r", pivoting=True)[1].tolist()
        columns = transposed([outer[index] for index in ranked])
        positions = pivot_symbols([columns[symbol] for symbol in self.variables], deadline)
        self._basis = [ranked[position] for position in positions]
        self._rest = sorted(set(range(len(outer))) - set(self._basis))

    @cached_property
    def _map(self) -> tuple[flint.fmpz_mat, int]:
        """From picks and grid values to u on the basis: numerators, and their denominator."""
        outer, targets = self._forms
        sources = [*targets, *(scaled(Q(-1, _GRID), outer[index]) for index in self._rest)]
        basis = [outer[index] for index in self._basis]

        def invert() -> tuple[list[int], int]:
            inverse = _exact_matrix(basis, self.variables).inv()
            table, denominator = (_exact_matrix(sources, self.variables) * inverse).numer_denom()
            return list(map(int, table.entries())), int(denominator)

        work = elimination_work([*basis, *sources], len(basis))
        cells, denominator = interruptible(invert, work, self._deadline)
        return flint.fmpz_mat(len(sources), len(basis), cells), denominator

    def exact(self, picks: NDArray[np.int64], guesses: Floats) -> list[list[Q]]:
        """For each row of picks, a u near its guess with u P = picks . targets exactly."""
        on_grid, on_basis = self._numerators(picks, guesses)
        result = np.empty(guesses.shape, object)
        result[:, self._rest] = on_grid.astype(object) * Q(1, _GRID)
        result[:, self._basis] = on_basis * Q(1, self._map[1])
        rows: list[list[Q]] = result.tolist()
        return rows

    def fits(self, picks: NDArray[np.int64], guesses: Floats, room: list[Q]) -> NDArray[np.bool_]:
        """Whether abs(u) <= room for each u that `exact` would return, in integers alone."""
        on_grid, on_basis = self._numerators(picks, guesses)
        grid_limits = np.array([int(room[index] * _GRID) for index in self._rest], np.int64)
        basis_limits = np.array([int(room[i] * self._map[1]) for i in self._basis], object)
        within = np.hstack([np.abs(on_grid) <= grid_limits, np.abs(on_basis) <= basis_limits])
        return np.asarray(within.all(axis=1), bool)

    def _numerators(
        self, picks: NDArray[np.int64], guesses: Floats
    ) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
        on_grid = np.round(guesses[:, self._rest] * _GRID).astype(np.int64)
        inputs = np.hstack([picks, on_grid])
        table, denominator = self._map

        def multiply() -> list[int]:
            product = flint.fmpz_mat(*inputs.shape, inputs.ravel().tolist()) * table
            return list(map(int, product.entries()))

        work = inputs.size * len(self._basis) * (1 + denominator.bit_length() / 64)
        on_basis = np.array(interruptible(multiply, work, self._deadline), object)
        return on_grid, on_basis.reshape(len(picks), len(self._basis))


def _exact_matrix(forms: Sequence[Form], symbols: Sequence[int]) -> flint.fmpq_mat:
    cells = [to_flint(form.get(symbol, ZERO)) for form in forms for symbol in symbols]
    return flint.fmpq_mat(len(forms), len(symbols), cells)


def _float_matrix(forms: Sequence[Form], symbols: Sequence[int]) -> Floats:
    return np.array([[float(form.get(symbol, ZERO)) for symbol in symbols] for form in forms])


# The route: a local search for descent, and then the tree of signs.

_MOST_KINKS = 800  # the projections are dense and cubic in this
_FEWEST = 4  # concave kinks, and variables; below this, a few LPs are quicker
_DENSITY = 0.4  # sparser blocks have structure that clauses exploit better
_FLOAT_RANGE = 1e60  # squares and products of the coefficients must stay within doubles
_BATCH = 2048  # nodes; enough to hide NumPy's overhead, few enough for the cache
_WORK_PER_NODE = 10
_SHARE = 30  # where this route applies, no other has been seen to beat it by much
_STARTS, _SEARCH_ROUNDS = 24, 20  # of the local search for descent, which takes a millisecond
_SMALLEST_WEIGHT = 1e-6  # keeps its least-squares problems regular
_BALANCING_ROUNDS = 8
_LEAST_PRICE, _LEAST_EASE = 0.05, 0.01  # so that no row drops out of the balancing for good
_MOMENTUM, _STEP = 0.85, 1.3  # of the projections; tuned on random zonotopes
_ROUNDS_PER_LOOK = 3  # testing for success costs as much as a round
_ROOM = 1e-6  # left free in floating point, so that the exact u still fits
_INSIDE = 30, 0.98  # rounds of projections, and their box; a node that stays open is only split
_AT_LEAF = 300, 0.999  # a leaf that stays open costs an exact LP


def is_containment(model: Model, deadline: Deadline) -> bool:
    """Whether a block is one dense layer with little exact dependence for lemmas to exploit."""
    if len(model.nodes) > _MOST_KINKS or not model.is_one_layer():
        return False
    concave = [node for node in model.nodes if model.output[node] < 0]
    if not _FEWEST <= len(concave) < len(model.nodes):
        return False
    variables = len(model.variables())
    if variables < _FEWEST or model.nonzeros() < _DENSITY * variables * len(model.nodes):
        return False
    sizes = (abs(value) for form in model.forms() for value in form.values())
    if not all(1 / _FLOAT_RANGE < size < _FLOAT_RANGE for size in sizes):
        return False
    tied = {node for node, _ in dependent_triples(model, concave, list(model.nodes), deadline)}
    return 2 * len(tied) < len(concave)


def _search(attempt: Attempt) -> Search:
    model, deadline = attempt.block, attempt.deadline
    convex = [node for node in model.nodes if model.output[node] > 0]
    concave = [node for node in model.nodes if model.output[node] < 0]
    outer, inner = (
        [scaled(abs(model.output[node]), model.nodes[node][0]) for node in side]
        for side in (convex, concave)
    )
    linear = model.linear_part(model.output)
    table = Representation(outer, [negated(linear), *inner], deadline)
    if rank([*outer, *inner, linear], deadline) > len(table.variables):
        return (yield from UNOPPOSED.search(attempt))  # some term is outside the span of P
    if (direction := rounded_descent(model, table.variables, _local_search(table))) is not None:
        return Descent(direction)
    return (yield from _Tree(attempt, table, convex, concave).search())


def _local_search(table: Representation) -> Floats:
    """Alternate between the signs of Qd and a reweighted least-squares step towards the LP.

    The result is likely a direction of descent, or else zero.
    """
    outer, shift, inner = table.outer, table.targets[0], table.targets[1:]
    points = np.random.default_rng(0).normal(size=(_STARTS, outer.shape[1]))
    sizes = np.ones((_STARTS, len(outer)))
    for _ in range(_SEARCH_ROUNDS):
        pulls = np.sign(points @ inner.T) @ inner + shift
        grams = (outer.T / sizes[:, None, :]) @ outer
        points = np.linalg.solve(grams, pulls[:, :, None])[:, :, 0]
        sizes = np.abs(points @ outer.T)
        totals = sizes.sum(axis=1, keepdims=True) + 1e-300
        points, sizes = points / totals, sizes / totals + _SMALLEST_WEIGHT
    gains = np.abs(points @ inner.T).sum(axis=1) + points @ shift
    return np.asarray(table.back @ points[gains.argmax()] * (gains.max() > 1))


@dataclass
class _Level:
    """What the nodes of one depth share."""

    shares: list[list[Q]]  # for each undecided q, its G
    room: list[Q]  # 1 - r
    row: Row | None = None  # the goal with the undecided q bounded, once a proof needs it


class _Tree:
    def __init__(
        self, attempt: Attempt, table: Representation, convex: list[int], concave: list[int]
    ) -> None:
        self._attempt, self._deadline, self._prove = attempt, attempt.deadline, attempt.prove
        self._ledger, self._table = Ledger(attempt.block), table
        self._convex = convex
        # Long vectors first: they cost the most while undecided.
        self._order = np.argsort(-np.linalg.norm(table.targets[1:], axis=1), kind="stable").tolist()
        self._concave = [concave[index] for index in self._order]
        self._inner = table.targets[1:][self._order]
        self._levels: dict[int, _Level | None] = {}
        self._closed: dict[tuple[int, ...], int] = {}
        self._system: RowSystem | None = None

    def search(self) -> Search:
        stack = [np.zeros((1, 0), np.int8)]
        while stack:
            signs = stack.pop()
            self._attempt.counters["nodes"] += len(signs)
            yield len(signs) * _WORK_PER_NODE
            signs = signs[~self._close_batch(signs)]
            if signs.shape[1] == len(self._concave):
                for pattern in signs.tolist():
                    if (descent := self._decide_pattern(pattern)) is not None:
                        return descent
            elif len(signs):
                # The node whose centre lies farthest out is the likeliest to hold descent.
                signs = signs[np.argsort(np.linalg.norm(self._centres(signs), axis=1))]
                choice = np.tile(np.array([[1], [-1]], np.int8), (len(signs), 1))
                children = np.hstack([np.repeat(signs, 2, axis=0), choice])
                stack.extend(np.array_split(children, -(-len(children) // _BATCH)))
        return self._attempt.refuted(self._ledger, self._closed[()]) if self._prove else NoDescent()

    def _centres(self, signs: NDArray[np.int8]) -> Floats:
        centres: Floats = signs @ self._inner[: signs.shape[1]] + self._table.targets[0]
        return centres

    def _level(self, depth: int) -> _Level | None:
        if depth not in self._levels:
            free = self._order[depth:]
            guess = _balanced_shares(self._table.outer, self._inner[depth:])
            self._levels[depth] = None
            if np.abs(guess).sum(axis=0).max(initial=0) < 1:
                picks = np.eye(len(self._order) + 1, dtype=np.int64)[[index + 1 for index in free]]
                shares = self._table.exact(picks, guess)
                room = [ONE - sum(abs(g[j]) for g in shares) for j in range(len(self._convex))]
                self._levels[depth] = _Level(shares, room) if min(room) > 2 * _ROOM else None
        return self._levels[depth]

    def _close_batch(self, signs: NDArray[np.int8]) -> NDArray[np.bool_]:
        """Which of these nodes close, in exact arithmetic."""
        closed = np.zeros(len(signs), bool)
        depth = signs.shape[1]
        level = self._level(depth)
        if level is None:
            return closed
        effort = _AT_LEAF if depth == len(self._concave) else _INSIDE
        limits = np.array(level.room, float) - _ROOM
        found, guesses = _fit_in_box(self._table.outer, self._centres(signs), limits, *effort)
        picks = np.zeros((len(found), len(self._order) + 1), np.int64)
        picks[:, 0] = 1
        picks[:, [index + 1 for index in self._order[:depth]]] = signs[found]
        fits = self._table.fits(picks, guesses, level.room)
        closed[found[fits]] = True
        if self._prove:
            exact = self._table.exact(picks[fits], guesses[fits])
            for pattern, shares in zip(signs[found[fits]].tolist(), exact, strict=True):
                self._deadline.check()
                self._record(pattern, self._node_rows(level, pattern, shares))
        return closed

    def _node_rows(self, level: _Level, pattern: list[int], shares: list[Q]) -> Weights:
        output = self._ledger.model.output
        rows = {self._level_row(level, len(pattern)): ONE}
        for node, sign in zip(self._concave, pattern, strict=False):
            rows["ceiling", node, int(sign < 0)] = -output[node]
        for node, share, room in zip(self._convex, shares, level.room, strict=True):
            rows |= term_rows(node, -share * output[node], room * output[node])
        return rows

    def _level_row(self, level: _Level, depth: int) -> Row:
        if level.row is None:
            ledger, output = self._ledger, self._ledger.model.output
            rows = {GOAL: ONE}
            for node, shares in zip(self._concave[depth:], level.shares, strict=True):
                pairs = zip(self._convex, shares, strict=True)
                parts = {p: share * output[p] / -output[node] for p, share in pairs if share}
                rows[prove_triangle(ledger, node, parts)] = -output[node]
            level.row = ledger.implied(rows)
        return level.row

    def _decide_pattern(self, pattern: list[int]) -> Descent | None:
        """With every sign fixed, one exact LP settles what the projections could not."""
        ledger = self._ledger
        if self._system is None:
            rows = [GOAL, *ledger.floors(ledger.model.nodes)]
            rows += [("ceiling", node, arm) for node in self._concave for arm in (0, 1)]
            self._system = RowSystem(ledger, rows, self._deadline)
        pairs = zip(self._concave, pattern, strict=True)
        literals = [0, *(sign * ledger.switch(node) for node, sign in pairs)]
        weights, direction = self._system.decide(np.isin(self._system.conditions, literals))
        if weights is None:
            return Descent(direction)
        if self._prove:
            self._record(pattern, weights)
        return None

    def _record(self, pattern: list[int], rows: Weights) -> None:
        """Close a node, and with it every ancestor whose other child is closed."""
        reason, path = self._ledger.prove(rows), tuple(pattern)
        while path and (sibling := (*path[:-1], -path[-1])) in self._closed:
            switch = self._ledger.switch(self._concave[len(path) - 1])
            reason = self._ledger.resolve(self._closed.pop(sibling), reason, switch)
            path = path[:-1]
        self._closed[path] = reason


def _balanced_shares(outer: Floats, free: Floats) -> Floats:
    """Rows G with G P = q for each free q, and with small, even column sums of abs(G)."""
    shares = free @ outer.T
    for _ in range(_BALANCING_ROUNDS if len(free) else 0):
        spent = np.abs(shares).sum(axis=0)
        prices = spent / spent.max() + _LEAST_PRICE
        ease = (np.abs(shares) + _LEAST_EASE * np.abs(shares).max(axis=1, keepdims=True)) / prices
        duals = np.linalg.solve((outer.T * ease[:, None, :]) @ outer, free[:, :, None])[:, :, 0]
        shares = ease * (duals @ outer.T)
    return shares


def _fit_in_box(
    outer: Floats, centres: Floats, limits: Floats, rounds: int, inner_box: float
) -> tuple[NDArray[np.intp], Floats]:
    """The centres that equal u P for some u within the limits, and those u.

    Accelerated projected gradient on the distance to a slightly smaller box, so that the
    iterates enter the true box after finitely many steps.
    """
    stretched = outer * limits[:, None]
    inverse = np.linalg.pinv(stretched)
    along = np.eye(len(outer)) - stretched @ inverse
    points = centres @ inverse
    solved = np.zeros(len(centres), bool)
    live = np.arange(len(centres))
    current = previous = points.copy()
    for round_number in range(rounds):
        ahead = current + _MOMENTUM * (current - previous)
        excess = ahead - np.minimum(np.maximum(ahead, -inner_box), inner_box)
        tangent = excess @ along
        previous, current = current, ahead - _STEP * tangent
        if (round_number + 1) % _ROUNDS_PER_LOOK == 0:
            inside = np.abs(current).max(axis=1, initial=0) <= 1
            solved[live[inside]], points[live[inside]] = True, current[inside]
            # The rest of the excess is normal to the affine set, and may separate it from the box.
            normal = excess - tangent
            keep = ~inside & ((normal * current).sum(axis=1) <= np.abs(normal).sum(axis=1))
            live, current, previous = live[keep], current[keep], previous[keep]
            if not len(live):
                break
    found = np.flatnonzero(solved)
    return found, points[found] * limits


ROUTE = Route("zonotope", is_containment, _search, share=lambda _: _SHARE)
