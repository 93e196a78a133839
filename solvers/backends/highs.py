"""The HiGHS adapter: warm programs whose bounds change between questions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, SupportsFloat

import highspy
import numpy as np
from scipy.sparse import csc_array, eye_array, hstack

from solvers.kernel.array_types import Floats, Indices, Mask
from solvers.kernel.deadline import Deadline
from solvers.runtime.watchdog import interruptible

_ITERATIONS_PER_SLICE = 1000  # between two looks at the deadline
_SLICES = 200  # after these, HiGHS is taken to be cycling
_MAGNIFIED = 1024
_LARGE = 20_000  # nonzeros, from which a slice of iterations may take long
_SLICE_SECONDS = 0.5
_QP_STEPS = 20  # for each column; after these, the active-set method is taken to be cycling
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
_STATUS = highspy.HighsModelStatus


class Solved(NamedTuple):
    value: float
    point: Floats
    duals: Floats


class _Program:
    """Minimise costs . x. The columns and the rows A x are all held at 0 until they get bounds."""

    def __init__(self, matrix: csc_array, costs: Floats, **options: object) -> None:
        self._highs: Any = highspy.Highs()
        self._set(output_flag=False, presolve="off", simplex_iteration_limit=_ITERATIONS_PER_SLICE)
        self._set(**options)
        self._is_large = matrix.nnz > _LARGE
        rows, columns = map(np.zeros, matrix.shape)
        nothing = np.zeros(0, np.int32)
        self._highs.addRows(len(rows), rows, rows, 0, nothing, nothing, np.zeros(0))
        entries = matrix.indptr[:-1].astype(np.int32), matrix.indices.astype(np.int32), matrix.data
        self._highs.addCols(len(columns), costs, columns, columns, matrix.nnz, *entries)

    def _set(self, **options: object) -> None:
        for option, value in options.items():
            self._highs.setOptionValue(option, value)

    def _bound_rows(self, lower: Floats, upper: Floats) -> None:
        for row, ends in enumerate(zip(lower.tolist(), upper.tolist(), strict=True)):
            self._highs.changeRowBounds(row, *ends)

    def _bound_columns(self, columns: Indices, lower: Floats, upper: Floats) -> None:
        self._highs.changeColsBounds(len(columns), columns.astype(np.int32), lower, upper)

    def _run(self, deadline: Deadline) -> Solved | None:
        for _ in range(_SLICES):
            deadline.check()
            if self._is_large:  # HiGHS counts its time limit over all runs
                self._set(time_limit=self._highs.getRunTime() + _SLICE_SECONDS)
            self._highs.run()
            if self._highs.getModelStatus() not in (_STATUS.kIterationLimit, _STATUS.kTimeLimit):
                break
        return self._solution()

    def _solution(self) -> Solved | None:
        if self._highs.getModelStatus() not in (_STATUS.kOptimal, _STATUS.kObjectiveBound):
            return None
        solution = self._highs.getSolution()
        point, duals = np.array(solution.col_value), np.array(solution.row_dual)
        return Solved(self._highs.getObjectiveValue(), point, duals)


class ConeProgram(_Program):
    """Minimise costs . x subject to A x = target and x >= 0, with x = 0 off the active columns."""

    def __init__(
        self, columns: Sequence[Mapping[int, SupportsFloat]], costs: Sequence[float], target: Floats
    ) -> None:
        rows = [row for column in columns for row in column]
        entries = np.array([float(value) for column in columns for value in column.values()])
        starts = np.cumsum([0, *map(len, columns)])
        matrix = csc_array((entries, rows, starts), (len(target), len(columns)))
        super().__init__(matrix, np.array(costs, float))
        self._bound_rows(target, target)
        self._active, self._target = np.zeros(len(columns), bool), target

    def solve(self, active: Mask, deadline: Deadline) -> Floats | None:
        """An optimal x, or None if HiGHS finds none."""
        changed = np.flatnonzero(active != self._active)
        self._bound_columns(changed, np.zeros(len(changed)), np.where(active[changed], np.inf, 0))
        self._active = active.copy()
        solved = self._run(deadline)
        return None if solved is None else solved.point

    def start_afresh(self) -> None:
        """Drop the basis and its accumulated error, and be stricter. From now on x is scaled."""
        self._highs.clearSolver()
        self._set(primal_feasibility_tolerance=1e-10)
        # HiGHS allows no finer tolerance, but a larger target has the same effect.
        self._bound_rows(self._target * _MAGNIFIED, self._target * _MAGNIFIED)

    def separator(self) -> Floats | None:
        """After a failed solve: y with y . target > 0 and y . column <= 0 on active columns."""
        # On badly scaled rows HiGHS may doubt its own ray, which the caller checks anyway.
        if self._highs.getModelStatus() not in (_STATUS.kInfeasible, _STATUS.kUnknown):
            return None
        _, found, ray = self._highs.getDualRay()
        return np.array(ray) if found and np.isfinite(ray).all() else None


class ElasticProgram(_Program):
    """Find x within bounds for which the residual A x - target is least.

    The residual is a sum of `costs` times its entries' absolute values, or with `squared` times
    their squares. An infinite cost makes a row an equation.
    """

    def __init__(self, matrix: csc_array, costs: Floats, *, squared: bool = False) -> None:
        (height, width), elastic = matrix.shape, np.flatnonzero(np.isfinite(costs))
        slack = eye_array(height, format="csc")[:, elastic]
        whole = hstack([matrix, slack] if squared else [matrix, slack, -slack], format="csc")
        count, self._squared = whole.shape[1], squared
        prices, slacks = np.zeros(count), np.arange(width, count, dtype=np.int32)
        if not squared:
            prices[width:] = np.tile(costs[elastic], 2)
        super().__init__(whole, prices)
        unbounded = np.full(len(slacks), np.inf)
        self._bound_columns(slacks, -unbounded if squared else np.zeros(len(slacks)), unbounded)
        if squared:
            starts = np.maximum(0, np.arange(count + 1) - width).astype(np.int32)
            self._highs.passHessian(count, len(elastic), 1, starts, slacks, costs[elastic])
            self._set(qp_iteration_limit=_QP_STEPS * count, qp_regularization_value=_QP_RIDGE)

    def solve(
        self, target: Floats, lower: Floats, upper: Floats, deadline: Deadline
    ) -> tuple[Floats, Floats] | None:
        """An optimal x and the rows' dual values. A later call starts from the last basis."""
        self._bound_columns(np.arange(len(lower)), lower, upper)
        self._bound_rows(target, target)

        def run_whole() -> Solved | None:  # the active-set method cannot resume
            self._set(time_limit=self._highs.getRunTime() + deadline.remaining())
            self._highs.run()
            return self._solution()

        work = self._highs.getNumCol() ** 3
        solved = interruptible(run_whole, work, deadline) if self._squared else self._run(deadline)
        deadline.check()
        return None if solved is None else (solved.point[: len(lower)], solved.duals)


class WarmProgram(_Program):
    """Minimise costs . x subject to lower <= A x <= upper and 0 <= x <= most, while these change.

    The caller scales the program, and sees to it that it is feasible.
    """

    def __init__(self, matrix: Floats, lower: Floats, upper: Floats, most: Floats) -> None:
        self._costs, self._most, self.iterations = np.zeros(len(most)), most, 0
        super().__init__(csc_array(matrix), self._costs, **_WARM_OPTIONS)
        self._is_large = False  # slices by the clock would make `iterations` irreproducible
        self._bound_rows(lower, upper)
        self._bound_columns(np.arange(len(most)), np.zeros(len(most)), most)

    def hold_at_zero(self, column: int, *, is_held: bool) -> None:
        self._highs.changeColBounds(column, 0.0, 0.0 if is_held else self._most[column])

    def set_row(self, row: int, upper: float, entries: Iterable[tuple[int, float]]) -> None:
        """Change an inequality's upper end, and its entries in some columns."""
        for column, entry in entries:
            self._highs.changeCoeff(row, column, entry)
        self._highs.changeRowBounds(row, -np.inf, upper)

    def solve(self, costs: Floats, cutoff: float, deadline: Deadline) -> Solved | None:
        """It may stop once the optimum is known to exceed `cutoff`. None if HiGHS fails twice."""
        highs, are_new = self._highs, costs is not self._costs
        # New costs leave the last basis primal feasible, and new bounds leave it dual feasible.
        self._set(simplex_strategy=_PRIMAL if are_new else _DUAL, objective_bound=cutoff)
        if are_new:
            self._costs = costs
            highs.changeColsCost(len(costs), np.arange(len(costs), dtype=np.int32), costs)
        for _ in range(2):
            solved = self._run(deadline)
            self.iterations += max(0, highs.getInfoValue("simplex_iteration_count")[1])
            if solved is not None:
                break
            highs.clearSolver()
            self._set(simplex_strategy=_DUAL)
        return solved
