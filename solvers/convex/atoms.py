"""The factor Phi of T = Phi'Phi, as a box-constrained array that L-BFGS-B can move."""

from collections.abc import Callable

import numpy as np

from solvers.backends.highs import Floats, Mask
from solvers.convex import polars
from solvers.convex.task import Task

_VANISHED = 1e-4
_SMALL = 0.1

PullBack = Callable[[Floats], Floats]


class ReluAtoms:
    """Rows are any nonnegative vectors."""

    rows_per_atom = 1

    def __init__(self, task: Task) -> None:
        self.values = np.zeros((0, task.inputs.shape[1]))

    def bounds(self) -> tuple[Floats, Floats]:
        return np.zeros_like(self.values), np.full_like(self.values, np.inf)

    def factor(self, values: Floats) -> tuple[Floats, PullBack]:
        return values, lambda gradient: gradient

    def grow(self, gains: Floats, generator: np.random.Generator) -> None:
        """Append the polar's atom, if it lowers the objective."""
        point = polars.relu_point(gains, generator)
        if point @ gains @ point > 0.5 or not len(self.values):
            self.values = np.vstack([self.values, _SMALL * point])

    def survivors(self) -> Mask:
        sizes = np.linalg.norm(self.values, axis=1)
        return np.asarray(sizes >= _VANISHED * sizes.max())


class ScaledAtoms(ReluAtoms):
    """An atom is a box vector, or a block of simplex columns; its scale is its last entry.

    The squared scales are normalised to sum to the width for hard tanh, and to 1 for sparsemax.
    """

    def __init__(self, task: Task) -> None:
        self._is_simplex = task.transfer.name == "sparsemax"
        self._samples = task.inputs.shape[1]
        self._total = 1 if self._is_simplex else task.width
        self.rows_per_atom = task.width if self._is_simplex else 1
        self.values = np.zeros((0, self.rows_per_atom * self._samples + 1))

    def bounds(self) -> tuple[Floats, Floats]:
        low, high = (
            np.full_like(self.values, 1e-9 if self._is_simplex else -1),
            np.ones_like(self.values),
        )
        low[:, -1], high[:, -1] = 1e-9, np.inf
        return low, high

    def factor(self, values: Floats) -> tuple[Floats, PullBack]:
        blocks = values[:, :-1].reshape(len(values), self.rows_per_atom, self._samples)
        sums = blocks.sum(axis=1, keepdims=True) if self._is_simplex else np.ones(1)
        atoms, length = blocks / sums, np.linalg.norm(values[:, -1])
        unit = values[:, -1] / length
        scales = np.sqrt(self._total) * unit[:, None, None]

        def pull_back(gradient: Floats) -> Floats:
            gradient = gradient.reshape(atoms.shape)
            along = (gradient * atoms).sum(axis=1, keepdims=True)
            by_block = scales * (gradient - (along if self._is_simplex else 0)) / sums
            by_unit = np.sqrt(self._total) * along.sum(axis=(1, 2))
            by_scale = (by_unit - unit * (unit @ by_unit)) / length
            return np.column_stack([by_block.reshape(len(values), -1), by_scale])

        return (scales * atoms).reshape(-1, self._samples), pull_back

    def grow(self, gains: Floats, generator: np.random.Generator) -> None:
        matrix = gains - np.eye(self._samples) / 2
        point = polars.box_point(matrix, polars.sdp_factor(matrix, generator, 100), generator)
        if self._is_simplex:
            point = np.maximum(
                polars.simplex_point(matrix, point, self.rows_per_atom, generator), 1e-9
            )
        scale = _SMALL * (np.linalg.norm(self.values[:, -1]) or 10 * np.sqrt(self._samples))
        self.values = np.vstack([self.values, np.append(point, scale)])

    def survivors(self) -> Mask:
        return np.asarray(self.values[:, -1] >= _VANISHED * self.values[:, -1].max())
