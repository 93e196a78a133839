"""One hard SAT call on several workers: cube and conquer.

A cube fixes a few busy variables, and the cubes over those variables cover every assignment. Each
is a job of its own, with its literals as extra unit clauses. Its refutation becomes one from the
original clauses by adding the cube's negation to every step, so that it ends in "not this cube".
Those clauses then resolve, pair by pair, into the empty one.
"""

import itertools
from array import array
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from solvers.backends.sat import ProvingSolver, QuickSolver
from solvers.engines.search.route import Attempt
from solvers.kernel.deadline import Deadline
from solvers.kernel.lists import Lists, joined, starts_of
from solvers.kernel.proof import Step, Steps

_CUBES_PER_WORKER = 16  # cubes differ widely in cost, and many small ones even that out
_MOST_VARIABLES = 10  # each lengthens every step of the proof
_WORK_PER_CUBE = 100_000


class Refuted(NamedTuple):
    """`steps` is None if no proof was wanted. Hints cite clause i as i and step j as ~j."""

    steps: Steps | None


class _Job(NamedTuple):
    clauses: Lists
    cube: tuple[int, ...]
    prove: bool
    deadline: Deadline


def _busiest(clauses: Lists, workers: int, settled: Sequence[int]) -> list[int]:
    """Variables that often occur with both signs, so that either value shortens many clauses."""
    weights = np.repeat(0.5 ** np.minimum(clauses.lengths, 30), clauses.lengths)
    variables = np.abs(clauses.items)
    positive = np.bincount(variables, weights * (clauses.items > 0))
    scores = positive * (np.bincount(variables, weights) - positive)
    scores[np.isin(np.arange(len(scores)), np.abs(settled))] = 0
    count = min(_MOST_VARIABLES, (workers * _CUBES_PER_WORKER - 1).bit_length())
    return [v for v in np.argsort(-scores, kind="stable")[:count].tolist() if scores[v] > 0]


def conquer(
    attempt: Attempt, clauses: Lists, settled: Sequence[int]
) -> Generator[float, None, list[int] | Refuted]:
    """A model of the clauses, or their refutation. The `settled` literals are in no cube."""
    variables = _busiest(clauses, attempt.pool.size, settled)
    cubes = list(itertools.product(*((variable, -variable) for variable in variables)))
    jobs = (_Job(clauses, cube, attempt.prove, attempt.deadline) for cube in cubes)
    proofs = []
    for outcome in attempt.pool.map(_solve, jobs):
        attempt.counters["cubes"] += 1
        if not isinstance(outcome, Refuted):
            return outcome
        if outcome.steps is not None:
            proofs.append(outcome.steps)
        yield _WORK_PER_CUBE
    return Refuted(_joined(proofs, cubes) if attempt.prove else None)


def _solve(job: _Job) -> list[int] | Refuted:
    with ProvingSolver() if job.prove else QuickSolver() as solver:
        for literal in job.cube:  # first, so that no conflict is found in one of these
            solver.add([literal])
        solver.add_all(job.clauses, job.deadline)
        if (model := solver.solve(job.deadline)) is not None:
            return model
        if not isinstance(solver, ProvingSolver):
            return Refuted(None)
        return Refuted(_without_units(solver.refutation(job.deadline), job))


def _without_units(steps: Steps, job: _Job) -> Steps:
    """A step that denies the cube assumes its units, and so need not cite them."""
    clauses, hints = steps.clauses, steps.hints
    denial = np.tile(-np.array(job.cube, np.int64), len(clauses))
    literals = np.insert(clauses.items, np.repeat(clauses.starts[1:], len(job.cube)), denial)
    is_kept = (hints.items < 0) | (hints.items >= len(job.cube))
    cited = hints.items[is_kept]
    return Steps(
        Lists(starts_of(clauses.lengths + len(job.cube)), literals),
        Lists(starts_of(is_kept)[hints.starts], np.where(cited < 0, cited, cited - len(job.cube))),
    )


def _joined(proofs: list[Steps], cubes: list[tuple[int, ...]]) -> Steps:
    offsets = starts_of([len(proof) for proof in proofs]).tolist()
    hints = [
        Lists(own.starts, np.where(own.items < 0, own.items - offset, own.items))
        for own, offset in zip((proof.hints for proof in proofs), offsets, strict=False)
    ]
    denials = {cube: ~(end - 1) for cube, end in zip(cubes, offsets[1:], strict=True)}
    resolutions: list[Step] = []
    for depth in reversed(range(len(cubes[0]))):
        variable = cubes[0][depth]
        for prefix in dict.fromkeys(cube[:depth] for cube in cubes):
            sides = array("i", [denials[*prefix, variable], denials[*prefix, -variable]])
            denials[prefix] = ~(offsets[-1] + len(resolutions))
            resolutions.append(Step(tuple(-literal for literal in prefix), sides))
    last = Steps.of(resolutions)
    clauses = [proof.clauses for proof in proofs]
    return Steps(joined([*clauses, last.clauses]), joined([*hints, last.hints]))
