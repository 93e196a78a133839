"""The slow route to a hinted refutation, through PySAT's public proof interface alone."""

from array import array
from collections import defaultdict
from collections.abc import Sequence

from solvers.backends.sat import SatSolver
from solvers.kernel.deadline import Deadline
from solvers.kernel.lists import Lists
from solvers.kernel.proof import Clause, Step, Steps


def refute_through_drup(inputs: Sequence[Sequence[int]], deadline: Deadline) -> Steps:
    """Refute the clauses with Glucose, and find each learnt clause's hints by propagation."""
    with SatSolver("glucose4", with_proof=True) as solver:
        for clause in inputs:
            solver.add(clause)
        solver.solve(deadline)
        lines = solver.backend.get_proof() or []
    learnt = [tuple(map(int, line.split()[:-1])) for line in lines if not line.startswith("d")]
    propagator = _Propagator()
    for index, clause in enumerate(inputs):
        propagator.add(index, clause)
    steps: list[Step] = []
    for clause in [*learnt, ()]:
        deadline.check()
        steps.append(Step(clause, array("i", propagator.hints(clause))))
        if not clause:
            break
        propagator.add(~(len(steps) - 1), clause)
    return _trimmed(steps)


def _trimmed(steps: list[Step]) -> Steps:
    """The steps on which the last one rests."""
    needed = {~(len(steps) - 1)}
    for index in reversed(range(len(steps))):
        if ~index in needed:
            needed.update(steps[index].hints)
    kept = [index for index in range(len(steps)) if ~index in needed]
    renamed = {~index: ~place for place, index in enumerate(kept)}
    return Steps(
        Lists.of(steps[index].clause for index in kept),
        Lists.of([renamed.get(hint, hint) for hint in steps[index].hints] for index in kept),
    )


class _Propagator:
    """Unit propagation with two watched literals."""

    def __init__(self) -> None:
        self._clauses: dict[int, list[int]] = {}
        self._units: list[int] = []
        self._watchers: defaultdict[int, list[int]] = defaultdict(list)

    def add(self, reference: int, clause: Sequence[int]) -> None:
        literals = self._clauses[reference] = list(dict.fromkeys(clause))
        if len(literals) == 1:
            self._units.append(reference)
        else:
            for literal in literals[:2]:
                self._watchers[literal].append(reference)

    def hints(self, clause: Clause) -> list[int]:
        """The clauses that lead from the clause's negation to a conflict, in order."""
        reasons: dict[int, int | None] = {-literal: None for literal in clause}
        conflict = self._conflict(reasons)
        wanted = {-literal for literal in self._clauses[conflict]}
        chain = [conflict]
        for literal, reason in reversed(reasons.items()):
            if reason is not None and literal in wanted:
                chain.append(reason)
                wanted.update(-other for other in self._clauses[reason])
        return chain[::-1]

    def _conflict(self, reasons: dict[int, int | None]) -> int:
        for reference in self._units:
            (literal,) = self._clauses[reference]
            if -literal in reasons:
                return reference
            reasons.setdefault(literal, reference)
        trail = list(reasons)
        for true in trail:
            watching = self._watchers[-true]
            for position in range(len(watching) - 1, -1, -1):
                reference = watching[position]
                literals = self._clauses[reference]
                if literals[0] == -true:
                    literals[0], literals[1] = literals[1], literals[0]
                if literals[0] in reasons:
                    continue
                spare = next((i for i in range(2, len(literals)) if -literals[i] not in reasons), 0)
                if spare:
                    literals[1], literals[spare] = literals[spare], literals[1]
                    self._watchers[literals[1]].append(reference)
                    watching[position] = watching[-1]
                    watching.pop()
                elif -literals[0] in reasons:
                    return reference
                else:
                    reasons[literals[0]] = reference
                    trail.append(literals[0])
        raise ValueError("the SAT solver's proof does not follow by unit propagation")
