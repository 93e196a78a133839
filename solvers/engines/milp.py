"""The floating-point baseline: big-M through PuLP and HiGHS.

A direction it finds is checked exactly. Its "no descent" is only a claim.
"""

from typing import Any

import highspy
import numpy as np
import pulp

from solvers.bigm import big_m_program, value_ranges
from solvers.deadline import Deadline
from solvers.engines import Descent, NoDescent, Undecided
from solvers.farkas import rounded_descent
from solvers.forms import primitive
from solvers.model import Model
from solvers.normalise import normalise
from solvers.rational import ONE

NEGATIVE = 1e-5
"""An incumbent below minus this ends the search. HiGHS's own tolerance gives ones of -1e-6."""

_RESOLUTION = 10**5
_LARGEST = 10**12


def find_descent(model: Model, deadline: Deadline, *, prove: bool) -> Descent | NoDescent:
    model, _ = normalise(model, deadline)
    if not model.output:
        return NoDescent(exact=False)
    sizes = [abs(value) for form in model.forms() for value in form.values()]
    sizes += [abs(end) for ends in value_ranges(model).values() for end in ends]
    if max(sizes) > _LARGEST:
        raise Undecided("the coefficients are too large for a floating-point MILP")
    value, guess = minimise(model, deadline)
    if (direction := rounded_descent(model, model.variables(), np.array(guess))) is not None:
        return Descent(direction)
    if value < -NEGATIVE:
        raise Undecided("the MILP solver's descent direction fails the exact check")
    if not _within_resolution(model):
        raise Undecided(
            "the MILP solver found no descent, but the data are finer than its tolerances"
        )
    return NoDescent(exact=False)


def minimise(model: Model, deadline: Deadline) -> tuple[float, list[float]]:
    """The least value on the box, or the first negative one; and where it is taken."""
    program, unknowns = big_m_program(model, deadline)

    class Interruptible(pulp.HiGHS):  # type: ignore[misc]
        def callSolver(self, lp: Any, **_: Any) -> None:
            _run(lp.solverModel, deadline)

    program.solve(Interruptible(msg=False, gapAbs=NEGATIVE / 100, objective_target=-NEGATIVE))
    status = program.solverModel.getModelStatus()
    if status not in (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kObjectiveTarget):
        raise Undecided(f"the MILP solver stopped with the status {status.name}")
    point = [unknowns[symbol].varValue or 0.0 for symbol in model.variables()]
    return program.solverModel.getObjectiveValue(), point


def _run(highs: Any, deadline: Deadline) -> None:
    """Solve on a thread, so that this one stays free for the deadline and for Ctrl-C."""
    highs.HandleUserInterrupt = True
    highs.setOptionValue("time_limit", deadline.remaining() + 0.1)
    thread = highs.startSolve()
    try:
        while not highs.wait(0.05)[0]:
            deadline.check()
    finally:
        highs.cancelSolve()
        thread.join()


def _within_resolution(model: Model) -> bool:
    """Whether every form is a small multiple of small integers, so that ties are real ones."""
    rows = [{**form, symbol: ONE} for symbol, node in model.nodes.items() for form in node]
    rows.append({**model.output, -1: ONE})
    return all(abs(value) <= _RESOLUTION for row in rows for value in primitive(row).values())
