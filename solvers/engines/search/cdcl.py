"""The general route: a SAT solver proposes signs, and linear algebra realises or refutes them.

Peeling and encoding give clauses that every descent direction satisfies. If they are
unsatisfiable, there is no descent. Otherwise the solver's assignment is tried: first by putting
its hyperplanes on their sides directly, and then by an LP. The LP gives a direction, or a lemma
that excludes the assignment. There are finitely many assignments, so the search ends.
"""

from collections.abc import Sequence

from solvers.backends.lrat import ProvingSolver
from solvers.backends.sat import QuickSolver, SatSolver
from solvers.engines import Descent, NoDescent
from solvers.engines.ledger import Ledger
from solvers.engines.search.encoding import Encoding
from solvers.engines.search.peel import Goal, peel
from solvers.engines.search.route import Attempt, Route, Search
from solvers.engines.search.theory import Theory
from solvers.exact.linalg import solve
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form
from solvers.kernel.rational import ONE, Q

_WORK_PER_LEMMA = 300  # an assignment, an LP and its exact multipliers, on a small block


def _search(attempt: Attempt) -> Search:
    block, deadline, counters = attempt.block, attempt.deadline, attempt.counters
    ledger = Ledger(block)
    goals = peel(block, deadline)
    encoding = Encoding(ledger, goals, deadline)
    counters.update({"goals": len(goals), "lemmas from peeling": len(ledger.lemmas)})
    theory: Theory | None = None
    with ProvingSolver() if attempt.prove else QuickSolver() as solver:
        feed = _Feed(ledger, solver)
        while True:
            feed.catch_up(deadline)
            if feed.empty is not None:
                return attempt.refuted(ledger, feed.empty)
            counters["SAT calls"] += 1
            model = yield from solver.search(deadline)
            if model is None and isinstance(solver, ProvingSolver):
                return attempt.refuted(ledger, ledger.conclude(solver.steps(feed.sent, deadline)))
            if model is None:
                return NoDescent()
            true = {literal for literal in model if -literal not in ledger.facts}
            true.update(ledger.facts)
            leaves = _needed_leaves(encoding, true)
            if theory is None:
                direction = _realise_signs(ledger, leaves, true, deadline)
                if direction is not None and block(direction) < 0:
                    return Descent(direction)
                yield _WORK_PER_LEMMA * len(ledger.lemmas)
                theory = Theory(ledger, encoding, deadline)
            elif (direction := theory.check(leaves, true)) is not None:
                return Descent(direction)
            else:
                counters["lemmas from LPs"] += 1
                yield _WORK_PER_LEMMA


class _Feed:
    """Hands the ledger's lemmas to the SAT solver, until one of them is the empty clause."""

    def __init__(self, ledger: Ledger, solver: SatSolver) -> None:
        self.empty: int | None = None
        self._ledger = ledger
        self._solver = solver
        self._seen = 0
        self.sent: list[int] = []
        self._mentioned: set[int] = set()

    def catch_up(self, deadline: Deadline) -> None:
        fresh = range(self._seen, len(self._ledger.lemmas))
        self._seen = fresh.stop
        clauses = [self._ledger.lemmas[index].clause for index in fresh]
        self._mentioned.update(abs(x) for clause in clauses if len(clause) > 1 for x in clause)
        for index, clause in zip(fresh, clauses, strict=True):
            deadline.check()
            if not clause:
                self.empty = index
            # Later lemmas leave facts out, so the solver needs only those it has met.
            elif abs(clause[0]) in self._mentioned:
                self._solver.add(clause)
                self.sent.append(index)


def _needed_leaves(encoding: Encoding, true: set[int]) -> list[Goal]:
    """Leaves that are true in the assignment and together imply the root."""
    reached = {encoding.root}
    pending = [encoding.root]
    leaves = []
    for goal in pending:
        if goal.node is None:
            leaves.append(goal)
            continue
        options = encoding.options[goal]
        if not goal.needs_all:
            options = [next(child for child in options if encoding.literals[child] in true)]
        for child in options:
            if child not in reached:
                reached.add(child)
                pending.append(child)
    return leaves


def _realise_signs(
    ledger: Ledger, leaves: Sequence[Goal], true: set[int], deadline: Deadline
) -> Form | None:
    """Put every hyperplane of the leaves at +1 or -1. Independent ones always allow it."""
    model = ledger.model
    forms: list[Form] = []
    targets: list[Q] = []
    switches: set[int] = set()
    for leaf in leaves:
        if max(leaf.form, default=0) < model.dimension:
            forms.append(leaf.form)
            targets.append(-ONE)
        switches.update(leaf.form.keys() & ledger.switches.keys())
    for node in sorted(switches):
        forms.append(model.nodes[node][0])
        targets.append(ONE if ledger.switches[node] in true else -ONE)
    if len(forms) > len(set[int]().union(*forms)):
        return None
    return solve(forms, targets, deadline)


ROUTE = Route("clauses", lambda block, deadline: True, _search, always_decides=True)
