"""The general route: a SAT solver proposes signs, and linear algebra realises or refutes them.

Peeling and encoding give clauses that every descent direction satisfies. If they are
unsatisfiable, there is no descent. Otherwise the solver's assignment is tried: first by putting
its hyperplanes on their sides directly, and then by an LP. The LP gives a direction, or a lemma
that excludes the assignment. There are finitely many assignments, so the search ends.
"""

from collections.abc import Generator

import numpy as np

from solvers.backends.lrat import ProvingSolver
from solvers.backends.sat import QuickSolver, SatSolver
from solvers.engines import Descent, NoDescent
from solvers.engines.ledger import Ledger
from solvers.engines.search.clauses import cubes
from solvers.engines.search.clauses.encoding import Encoding
from solvers.engines.search.clauses.peel import peel
from solvers.engines.search.clauses.theory import Theory
from solvers.engines.search.route import Attempt, Route, Search, is_dense
from solvers.exact.linalg import solve
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form
from solvers.kernel.lists import Lists, compact
from solvers.kernel.model import Model
from solvers.kernel.proof import Row, Steps
from solvers.kernel.rational import ONE, Q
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
    theory: Theory | None = None
    learnt = 0
    with _solver(attempt) as solver:
        feed = _Feed(ledger, encoding, solver, deadline)
        while True:
            feed.catch_up()
            if feed.empty is not None:
                return attempt.refuted(ledger, feed.empty)
            counters["SAT calls"] += 1
            model = yield from _solve(attempt, solver, feed)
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
                theory = Theory(ledger, encoding, deadline)
            elif (direction := theory.check(chosen, true)) is not None:
                return Descent(direction)
            else:
                counters["lemmas from LPs"] += 1
                learnt, work = learnt + 1, _LEMMA_WORK + _LEMMA_WORK_PER_NONZERO * block.nonzeros()
                if is_dense(block):
                    yield _DENSE_LEMMA * work
                elif learnt > _FREE_LEMMAS or learnt * work > _FREE_WORK:
                    yield work


def _solver(attempt: Attempt) -> SatSolver:
    if attempt.prove:
        return ProvingSolver()
    # MiniSat cannot pause, so it would keep a hard formula from the workers.
    return QuickSolver() if attempt.pool.size == 1 else SatSolver()


def _solve(
    attempt: Attempt, solver: SatSolver, feed: "_Feed"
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
    variables = cubes.busiest(clauses, attempt.pool.size, feed.facts)
    outcome = yield from cubes.conquer(attempt, clauses, variables)
    if isinstance(outcome, cubes.Refuted):
        feed.add_tautologies(variables)
    return outcome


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

    @property
    def facts(self) -> list[int]:
        return list(self._ledger.facts)

    def add_tautologies(self, booleans: list[int]) -> None:
        """Prove "b or not b" for each, and count those lemmas as the next clauses sent."""
        for boolean in booleans:
            meaning = self._ledger.booleans[boolean - 1]
            rows: list[Row] = [("atom", boolean, 0), ("atom", -boolean, 0)]
            if isinstance(meaning, int):
                rows = [("ceiling", meaning, 0), ("sign", meaning, 0), ("floor", meaning, 1)]
            self._sent.append(self._ledger.prove(dict.fromkeys(rows, ONE)))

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
