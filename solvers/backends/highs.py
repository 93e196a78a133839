"""The HiGHS adapter: one warm linear program whose columns are switched on and off."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import highspy
import numpy as np
from numpy.typing import NDArray

from solvers.kernel.deadline import Deadline

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

_ITERATIONS_PER_SLICE = 1000  # between two looks at the deadline
_SLICES = 200  # after these, HiGHS is taken to be cycling
_LARGE = 20_000  # nonzeros, from which a slice of iterations may take long
_SLICE_SECONDS = 0.5
_PAUSED = (highspy.HighsModelStatus.kIterationLimit, highspy.HighsModelStatus.kTimeLimit)


class ConeProgram:
    """Minimise costs . x subject to A x = target and x >= 0, with x = 0 off the active columns."""

    def __init__(
        self, columns: Sequence[dict[int, float]], costs: Sequence[float], target: Floats
    ) -> None:
        self._highs: Any = highspy.Highs()
        self._highs.setOptionValue("output_flag", False)
        self._highs.setOptionValue("presolve", "off")
        self._highs.setOptionValue("simplex_iteration_limit", _ITERATIONS_PER_SLICE)
        self._active = np.zeros(len(columns), bool)
        nothing = np.zeros(0, np.int32)
        self._highs.addRows(len(target), target, target, 0, nothing, nothing, np.zeros(0))
        starts = np.cumsum([0, *map(len, columns)], dtype=np.int32)
        self._is_large = starts[-1] > _LARGE
        self._highs.addCols(
            len(columns),
            np.array(costs, float),
            np.zeros(len(columns)),
            np.zeros(len(columns)),
            int(starts[-1]),
            starts[:-1],
            np.array([row for column in columns for row in column], np.int32),
            np.array([value for column in columns for value in column.values()], float),
        )

    def solve(self, active: Mask, deadline: Deadline) -> Floats | None:
        """An optimal x, or None if HiGHS finds none."""
        changed = np.flatnonzero(active != self._active).astype(np.int32)
        upper = np.where(active[changed], highspy.kHighsInf, 0.0)
        self._highs.changeColsBounds(len(changed), changed, np.zeros(len(changed)), upper)
        self._active = active.copy()
        for _ in range(_SLICES):
            deadline.check()
            if self._is_large:  # HiGHS counts its time limit over all runs
                self._highs.setOptionValue("time_limit", self._highs.getRunTime() + _SLICE_SECONDS)
            self._highs.run()
            status = self._highs.getModelStatus()
            if status == highspy.HighsModelStatus.kOptimal:
                return np.array(self._highs.getSolution().col_value)
            if status not in _PAUSED:
                break
        return None

    def start_afresh(self) -> None:
        """Drop the basis and its accumulated error, and tighten the tolerances."""
        self._highs.clearSolver()
        self._highs.setOptionValue("primal_feasibility_tolerance", 1e-10)

    def separator(self) -> Floats | None:
        """After a failed solve: y with y . target > 0 and y . column <= 0 on active columns."""
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kInfeasible:
            return None
        _, found, ray = self._highs.getDualRay()
        return np.array(ray) if found and np.isfinite(ray).all() else None
