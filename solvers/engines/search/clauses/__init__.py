"""The general route: a SAT solver proposes signs, and linear algebra realises or refutes them.

Peeling and encoding give clauses that every descent direction satisfies. If they are
unsatisfiable, there is no descent. Otherwise the solver's assignment is tried: first by putting
its hyperplanes on their sides directly, and then by an LP. The LP gives a direction, or a lemma
that excludes the assignment. There are finitely many assignments, so the search ends.
"""

from collections.abc import Generator, Iterable, Sequence

import numpy as np

from solvers.backends.sat import ProvingSolver, QuickSolver, SatSolver
from solvers.engines import Descent, NoDescent
from solvers.engines.epigraph import Epigraph, descent_near
from solvers.engines.farkas import RowSystem
from solvers.engines.ledger import Ledger
from solvers.engines.search.clauses import cubes
from solvers.engines.search.clauses.encoding import Encoding
from solvers.engines.search.clauses.peel import peel
from solvers.engines.search.route import Attempt, Route, Search, is_dense
from solvers.engines.search.triangles import dependent_triples, prove_triangle
from solvers.exact.linalg import solve
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form
from solvers.kernel.lists import Lists, compact
from solvers.kernel.model import Model, ModelBuilder
from solvers.kernel.proof import Steps
from solvers.kernel.rational import Q
from solvers.kernel.rows import Rows

_LEMMA_WORK, _LEMMA_WORK_PER_NONZERO = 600, 6  # an assignment, an LP and its exact multipliers
# On the sparse blocks that suit it, this route mostly needs a few cheap lemmas. Those go uncharged.
_FREE_LEMMAS, _FREE_WORK = 60, 400_000
_DENSE_LEMMA = 6  # times as much: its exact multipliers are long
_WORK_ALONE = 300_000  # in one SAT call, before it is split among workers


def _search(attempt: Attempt) -> Search:
    block, deadline, counters = attempt.block, attempt.deadline, attempt.counters
    ledger = Ledger(block)
    encoding = Encoding(ledger, peel(block, deadline), deadline)
    counters.update({"goals": len(encoding.goals.forms), "clauses": len(encoding.sign_clauses)})
    if len(empty := np.flatnonzero(encoding.sign_clauses.lengths == 0)):
        return attempt.refuted(ledger, encoding.prove_sign_clause(empty.item(0)))
    theory: _Theory | None = None
    learnt = 0
    # MiniSat cannot pause, so it would keep a hard formula from the workers.
    unproving = QuickSolver if attempt.pool.size == 1 else SatSolver
    with ProvingSolver() if attempt.prove else unproving() as solver:
        feed = _Feed(ledger, encoding, solver, deadline)
        while True:
            feed.catch_up()
            if feed.empty is not None:
                return attempt.refuted(ledger, feed.empty)
            counters["SAT calls"] += 1
            model = yield from _solve(attempt, solver, ledger.facts)
            if isinstance(model, cubes.Refuted):
                if model.steps is None:
                    return NoDescent()
                return attempt.refuted(ledger, feed.conclude(model.steps))
            true = set(model).difference(-fact for fact in ledger.facts).union(ledger.facts)
            chosen = encoding.chosen_leaves(true)
            if theory is None:
                direction = _realise_signs(block, encoding, chosen, true, deadline)
                if direction is not None and block(direction) < 0:
                    return Descent(direction)
                theory = _Theory(ledger, encoding, deadline)
            elif (direction := theory.check(chosen, true)) is not None:
                return Descent(direction)
            else:
                counters["lemmas from LPs"] += 1
                learnt, work = learnt + 1, _LEMMA_WORK + _LEMMA_WORK_PER_NONZERO * block.nonzeros()
                if is_dense(block):
                    yield _DENSE_LEMMA * work
                elif learnt > _FREE_LEMMAS or learnt * work > _FREE_WORK:
                    yield work


def _solve(
    attempt: Attempt, solver: SatSolver, facts: Iterable[int]
) -> Generator[float, None, list[int] | cubes.Refuted]:
    """One SAT call. If it proves hard and there are workers, they take it over."""
    slices, work = solver.search(attempt.deadline), 0.0
    while work < _WORK_ALONE or attempt.pool.size == 1:
        try:
            step = next(slices)
        except StopIteration as end:
            model: list[int] | None = end.value
            if model is not None:
                return model
            if isinstance(solver, ProvingSolver):
                return cubes.Refuted(solver.refutation(attempt.deadline))
            return cubes.Refuted(None)
        work += step
        yield step
    clauses = Lists.of(solver.clauses())
    return (yield from cubes.conquer(attempt, clauses, list(facts)))


class _Feed:
    """Hands the SAT solver the sign clauses and then the ledger's lemmas, until one is empty."""

    def __init__(
        self, ledger: Ledger, encoding: Encoding, solver: SatSolver, deadline: Deadline
    ) -> None:
        self.empty: int | None = None
        self._ledger, self._encoding = ledger, encoding
        self._solver, self._deadline = solver, deadline
        self._seen = 0
        self._sent: list[int] = []
        self._mentioned: set[int] = set()
        solver.add_all(encoding.sign_clauses, deadline)

    def catch_up(self) -> None:
        fresh = range(self._seen, len(self._ledger.lemmas))
        self._seen = fresh.stop
        clauses = [self._ledger.lemmas[index].clause for index in fresh]
        self._mentioned.update(abs(x) for clause in clauses if len(clause) > 1 for x in clause)
        switches = len(self._encoding.switch_positions)
        for index, clause in zip(fresh, clauses, strict=True):
            self._deadline.check()
            if not clause:
                self.empty = index
            # Later lemmas leave facts out, so the solver needs only those it has met.
            elif abs(clause[0]) <= switches or abs(clause[0]) in self._mentioned:
                self._solver.add(clause)
                self._sent.append(index)

    def conclude(self, steps: Steps) -> int:
        """Put the solver's refutation into the ledger, with the sign clauses that it used."""
        hints, count = steps.hints.items, len(self._encoding.sign_clauses)
        is_input = hints >= 0
        used, places = compact(hints[is_input])
        lemmas = [
            self._encoding.prove_sign_clause(index) if index < count else self._sent[index - count]
            for index in used.tolist()
        ]
        hints = hints.copy()
        hints[is_input] = np.array(lemmas)[places]
        return self._ledger.conclude(Steps(steps.clauses, Lists(steps.hints.starts, hints)))


class _Theory:
    """The linear side of the search: does an assignment hold a direction of descent?

    It says which goals hold and which arm each concave node takes. These are linear inequalities.
    A convex node needs only t >= arm, as a larger t cannot help a goal to hold. A solution is a
    direction of descent. Otherwise Farkas multipliers rule out this assignment, and many others.
    """

    def __init__(self, ledger: Ledger, encoding: Encoding, deadline: Deadline) -> None:
        self._ledger, self._encoding = ledger, encoding
        self._deadline, self._checks = deadline, 0
        self._concave_under: dict[int, list[int]] = {}
        model, goals = ledger.model, encoding.goals
        # Peeling a convex switch forgets that other goals hold its absolute value too.
        whole = np.flatnonzero(goals.is_fact & goals.is_flat & goals.needs_all).tolist()
        forms = [goals.form(leaf) for leaf in encoding.leaves]
        nodes = model.support([*forms, *map(goals.form, whole)])
        concave = model.concave_nodes(forms)
        rows = [*map(encoding.premise, encoding.leaves + whole), *ledger.floors(nodes)]
        rows += ledger.choices(concave)
        for node in concave:
            if node not in ledger.switches:
                ledger.some_arm(node)
        for node, parts in dependent_triples(model, concave, nodes, deadline):
            rows.append(prove_triangle(ledger, node, parts))
        self._system = RowSystem(ledger, rows, deadline)

    def check(self, chosen: Sequence[int], true: set[int]) -> Form | None:
        """A descent direction; or None, with a lemma that the assignment violates."""
        ledger = self._ledger
        self._checks += 1
        # A guess teaches the SAT solver nothing, so guesses become ever rarer.
        may_guess = self._encoding.goals.terms is not None and self._checks.bit_count() == 1
        if may_guess and (guess := self._guess(true)) is not None:
            return guess
        leaves = [*self._encoding.fact_leaves.tolist(), *chosen]
        literals = [0, *(self._encoding.literals[leaf] for leaf in leaves)]
        for node in set[int]().union(*map(self._concave, leaves)):
            picks = ledger.arm_literals(node)
            # A switch that is in no clause has no value, and may take either.
            literals.append(next((pick for pick in picks if pick in true), picks[-1]))
        holds = np.zeros(2 * len(ledger.booleans) + 1, bool)
        holds[literals] = True
        weights, direction = self._system.decide(holds[self._system.conditions])
        if weights is None:
            return direction
        ledger.prove(weights)
        return None

    def _guess(self, true: set[int]) -> Form | None:
        """Find a point where the true linear leaves hold, and seek descent under its arms.

        The bounded terms of a sum leave many of its arms open, and a point chooses them alike.
        """
        encoding, model = self._encoding, self._ledger.model
        linear = encoding.linear_among(np.array(encoding.leaves, np.int64)).tolist()
        forms = [encoding.goals.form(leaf) for leaf in linear if encoding.literals[leaf] in true]
        if len(forms) < 2:
            return None
        builder = ModelBuilder(model.dimension)
        _, point = Epigraph(builder.model(builder.maximum(forms)), self._deadline).decide()
        return point and descent_near(model, point, self._deadline)

    def _concave(self, leaf: int) -> list[int]:
        if leaf not in self._concave_under:
            form = self._encoding.goals.form(leaf)
            self._concave_under[leaf] = self._ledger.model.with_output(form).concave_nodes([form])
        return self._concave_under[leaf]


def _realise_signs(
    model: Model, encoding: Encoding, chosen: list[int], true: set[int], deadline: Deadline
) -> Form | None:
    """Put every hyperplane of the leaves at +1 or -1. Independent ones always allow it."""
    table, forms = model.table, encoding.goals.forms
    leaves = np.append(encoding.fact_leaves, np.array(chosen, np.int64))
    is_needed = np.zeros(len(table), bool)
    is_needed[table.positions(forms.take(leaves).symbols)] = True
    needed = np.flatnonzero(is_needed[encoding.switch_positions])
    linear = encoding.linear_among(leaves)
    switches = table.rows.take(table.starts[encoding.switch_positions[needed]])
    planes = Rows.stack(switches, forms.take(linear))
    sides = [1 if boolean in true else -1 for boolean in (needed + 1).tolist()] + [-1] * len(linear)
    variables, _ = compact(planes.symbols)
    if len(planes) > len(variables):
        return None
    if (planes.lengths == 1).all() and len(planes) == len(variables):
        above = (planes.denominators * np.array(sides, np.int64)).tolist()
        values = map(Q, above, planes.numerators.tolist())
        return dict(zip(planes.symbols.tolist(), values, strict=True))
    return solve(list(planes), list(map(Q, sides)), deadline)


ROUTE = Route("clauses", lambda block, deadline: True, _search)
