"""The floating-point baseline: big-M through PuLP and HiGHS.

A direction it finds is checked exactly. Its "no descent" is only a claim. It makes none where a
row, scaled to integers, has entries above `_RESOLUTION`, as tolerances could then hide descent.
"""

import math
import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import highspy
import numpy as np
import pulp

from solvers.backends.bigm import big_m_program, value_ranges
from solvers.engines import Descent, NoDescent
from solvers.engines.farkas import rounded_descent
from solvers.engines.normalise import normalise
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import Undecided
from solvers.kernel.forms import Form, primitive
from solvers.kernel.model import Model
from solvers.kernel.rational import ONE
from solvers.runtime.watchdog import interruptible

NEGATIVE = 1e-5
"""An incumbent below minus this ends the search. HiGHS's own tolerance gives ones of -1e-6."""

_RESOLUTION = 10**5
_LARGEST = 10**12
_NONZEROS_IN_PROCESS = 3000  # above this, steps of PuLP and HiGHS that cannot be stopped grow long
_POLL_SECONDS = 0.05


def find_descent(model: Model, deadline: Deadline, *, prove: bool) -> Descent | NoDescent:
    model, _ = normalise(model, deadline)
    if not model.output:
        return NoDescent(exact=False)
    for sizes in (
        *(form.values() for form in model.forms()),
        *value_ranges(model, deadline).values(),
    ):
        deadline.check()
        if max(map(abs, sizes), default=0) > _LARGEST:
            raise Undecided("the coefficients are too large for a floating-point MILP")
    value, guess = minimise(model, deadline)
    if (direction := rounded_descent(model, model.variables(), np.array(guess))) is not None:
        return Descent(direction)
    if value < -NEGATIVE:
        raise Undecided("the MILP solver's descent direction fails the exact check")
    if not _within_resolution(model, deadline):
        raise Undecided(
            "the MILP solver found no descent, but the data are finer than its tolerances"
        )
    return NoDescent(exact=False)


def minimise(
    model: Model, deadline: Deadline, constraints: Sequence[Form] = ()
) -> tuple[float, list[float]]:
    """The least value on the box, or the first negative one; and where it is taken."""
    work = 0 if model.nonzeros() <= _NONZEROS_IN_PROCESS else math.inf
    return interruptible(partial(_solve, model, deadline, constraints), work, deadline)


def _solve(
    model: Model, deadline: Deadline, constraints: Sequence[Form]
) -> tuple[float, list[float]]:
    program, unknowns = big_m_program(model, deadline, constraints=constraints)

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
    stop = threading.Event()
    for callback in (highs.cbMipInterrupt, highs.cbSimplexInterrupt, highs.cbIpmInterrupt):
        callback.subscribe(lambda event: event.interrupt(stop.is_set()))
    highs.setOptionValue("time_limit", deadline.remaining() + 0.1)
    # HiGHS's own startSolve holds a lock that all its instances share.
    thread = threading.Thread(target=highs.run)
    thread.start()
    try:
        while thread.is_alive():
            thread.join(_POLL_SECONDS)
            deadline.check()
    finally:
        stop.set()
        thread.join()


def _within_resolution(model: Model, deadline: Deadline) -> bool:
    """Whether every form is a small multiple of small integers, so that ties are real ones."""
    for symbol, node in (*model.nodes.items(), (-1, (model.output,))):
        for form in node:
            deadline.check()
            if max(map(abs, primitive({**form, symbol: ONE}).values())) > _RESOLUTION:
                return False
    return True
