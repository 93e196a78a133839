"""The HiGHS adapter: warm programs whose bounds change between questions."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import highspy
import numpy as np
from scipy.sparse import csc_array, csr_array, hstack

from solvers.kernel.array_types import Floats, Mask
from solvers.kernel.deadline import Deadline
from solvers.runtime.watchdog import interruptible

_ITERATIONS_PER_SLICE = 1000  # between two looks at the deadline
_SLICES = 200  # after these, HiGHS is taken to be cycling
_MAGNIFIED = 1024
_LARGE = 20_000  # nonzeros, from which a slice of iterations may take long
_SLICE_SECONDS = 0.5
_QP_STEPS_PER_COLUMN = 20  # after these, the active-set method is taken to be cycling
_QP_RIDGE = 1e-12  # HiGHS's default is large enough to change which bounds are active
_DUAL, _PRIMAL = 1, 4  # simplex strategies
_WARM_OPTIONS = {
    "small_matrix_value": 1e-12,
    "dual_feasibility_tolerance": 1e-9,
    "simplex_scale_strategy": 0,
    "simplex_dual_edge_weight_strategy": 1,  # Devex; exact weights cost more than a short solve
    "dual_simplex_cost_perturbation_multiplier": 0.0,  # or duals at a cutoff would be off
    "primal_simplex_bound_perturbation_multiplier": 0.0,
}
_SOLVED = (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kObjectiveBound)
_PAUSED = (highspy.HighsModelStatus.kIterationLimit, highspy.HighsModelStatus.kTimeLimit)


class ConeProgram:
    """Minimise costs . x subject to A x = target and x >= 0, with x = 0 off the active columns."""

    def __init__(
        self, columns: Sequence[dict[int, float]], costs: Sequence[float], target: Floats
    ) -> None:
        self._highs: Any = _silent_highs()
        self._active, self._target = np.zeros(len(columns), bool), target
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
        _run_in_slices(self._highs, deadline, is_large=self._is_large)
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        return np.array(self._highs.getSolution().col_value)

    def start_afresh(self) -> None:
        """Drop the basis and its accumulated error, and be stricter. From now on x is scaled."""
        self._highs.clearSolver()
        self._highs.setOptionValue("primal_feasibility_tolerance", 1e-10)
        # HiGHS allows no finer tolerance, but a larger target has the same effect.
        for row in np.flatnonzero(self._target).tolist():
            self._highs.changeRowBounds(row, *[self._target[row] * _MAGNIFIED] * 2)

    def separator(self) -> Floats | None:
        """After a failed solve: y with y . target > 0 and y . column <= 0 on active columns."""
        # On badly scaled rows HiGHS may doubt its own ray, which the caller checks anyway.
        status = highspy.HighsModelStatus
        if self._highs.getModelStatus() not in (status.kInfeasible, status.kUnknown):
            return None
        _, found, ray = self._highs.getDualRay()
        return np.array(ray) if found and np.isfinite(ray).all() else None


class ElasticProgram:
    """Find x within bounds for which the residual A x - target is least.

    The residual is a sum of `costs` times its entries' absolute values, or with `squared` times
    their squares. An infinite cost makes a row an equation.
    """

    def __init__(self, matrix: csc_array, costs: Floats, *, squared: bool = False) -> None:
        height, self._width = matrix.shape
        elastic = np.flatnonzero(np.isfinite(costs))
        slack = csc_array(
            (np.ones(len(elastic)), elastic, np.arange(len(elastic) + 1)), (height, len(elastic))
        )
        whole = hstack([matrix, slack] if squared else [matrix, slack, -slack], format="csc")
        count = whole.shape[1]
        prices = np.zeros(count)
        if not squared:
            prices[self._width :] = np.tile(costs[elastic], 2)
        self._highs: Any = _silent_highs()
        self._squared = squared
        nothing, zeros = np.zeros(0, np.int32), np.zeros(height)
        self._highs.addRows(height, zeros, zeros, 0, nothing, nothing, np.zeros(0))
        lower, upper = np.full(count, -np.inf if squared else 0.0), np.full(count, np.inf)
        starts, rows = whole.indptr[:-1].astype(np.int32), whole.indices.astype(np.int32)
        self._highs.addCols(count, prices, lower, upper, whole.nnz, starts, rows, whole.data)
        if squared:
            diagonal = np.arange(self._width, count, dtype=np.int32)
            starts = np.maximum(0, np.arange(count + 1) - self._width).astype(np.int32)
            self._highs.passHessian(count, len(elastic), 1, starts, diagonal, costs[elastic])
            self._highs.setOptionValue("qp_iteration_limit", _QP_STEPS_PER_COLUMN * count)
            self._highs.setOptionValue("qp_regularization_value", _QP_RIDGE)

    def solve(
        self, target: Floats, lower: Floats, upper: Floats, deadline: Deadline
    ) -> tuple[Floats, Floats] | None:
        """An optimal x and the rows' dual values. A later call starts from the last basis."""
        highs = self._highs
        highs.changeColsBounds(self._width, np.arange(self._width, dtype=np.int32), lower, upper)
        for row, level in enumerate(target.tolist()):
            highs.changeRowBounds(row, level, level)
        if not self._squared:
            _run_in_slices(highs, deadline, is_large=True)
            return self._solution()

        def run() -> tuple[Floats, Floats] | None:
            highs.setOptionValue("time_limit", highs.getRunTime() + deadline.remaining())
            highs.run()
            return self._solution()

        # The active-set method cannot resume, so it gets all the time at once.
        found = interruptible(run, highs.getNumCol() ** 3, deadline)
        deadline.check()
        return found

    def _solution(self) -> tuple[Floats, Floats] | None:
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        solution = self._highs.getSolution()
        return np.array(solution.col_value)[: self._width], np.array(solution.row_dual)


class Solved(NamedTuple):
    value: float
    point: Floats
    duals: Floats


class WarmProgram:
    """Minimise costs . x subject to lower <= A x <= upper and 0 <= x <= most, while these change.

    The caller scales the program, and sees to it that it is feasible.
    """

    def __init__(self, matrix: Floats, lower: Floats, upper: Floats, most: Floats) -> None:
        self._highs: Any = _silent_highs()
        for option, value in _WARM_OPTIONS.items():
            self._highs.setOptionValue(option, value)
        self._most, self._columns = most.tolist(), np.arange(len(most), dtype=np.int32)
        self._highs.addVars(len(most), np.zeros(len(most)), most)
        rows = csr_array(matrix)
        self._highs.addRows(
            len(lower), lower, upper, rows.nnz, rows.indptr, rows.indices, rows.data
        )
        self._costs = np.zeros(len(most))
        self.iterations = 0

    def hold_at_zero(self, column: int, *, is_held: bool) -> None:
        self._highs.changeColBounds(column, 0.0, 0.0 if is_held else self._most[column])

    def set_row(self, row: int, upper: float, entries: Iterable[tuple[int, float]] = ()) -> None:
        """Change an inequality's upper end, and its entries in some columns."""
        for column, entry in entries:
            self._highs.changeCoeff(row, column, entry)
        self._highs.changeRowBounds(row, -np.inf, upper)

    def solve(self, costs: Floats, cutoff: float, deadline: Deadline) -> Solved | None:
        """It may stop once the optimum is known to exceed `cutoff`. None if HiGHS fails twice."""
        highs = self._highs
        # New costs leave the last basis primal feasible, and new bounds leave it dual feasible.
        highs.setOptionValue("simplex_strategy", _DUAL if costs is self._costs else _PRIMAL)
        highs.setOptionValue("objective_bound", cutoff)
        if costs is not self._costs:
            self._costs = costs
            highs.changeColsCost(len(costs), self._columns, costs)
        for _ in range(2):
            _run_in_slices(highs, deadline, is_large=False)
            self.iterations += max(0, highs.getInfoValue("simplex_iteration_count")[1])
            if highs.getModelStatus() in _SOLVED:
                solution = highs.getSolution()
                point, duals = np.array(solution.col_value), np.array(solution.row_dual)
                return Solved(highs.getObjectiveValue(), point, duals)
            highs.clearSolver()
            highs.setOptionValue("simplex_strategy", _DUAL)
        return None


def _silent_highs() -> Any:
    highs: Any = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("presolve", "off")
    highs.setOptionValue("simplex_iteration_limit", _ITERATIONS_PER_SLICE)
    return highs


def _run_in_slices(highs: Any, deadline: Deadline, *, is_large: bool) -> None:
    for _ in range(_SLICES):
        deadline.check()
        if is_large:  # HiGHS counts its time limit over all runs
            highs.setOptionValue("time_limit", highs.getRunTime() + _SLICE_SECONDS)
        highs.run()
        if highs.getModelStatus() not in _PAUSED:
            return
