"""The factor Phi of T = Phi'Phi, as a box-constrained array that L-BFGS-B can move.

The relaxation is convex in T, but its constraints on T are hard to project onto. An atom is a row,
or a block of rows, of hidden values that the transfer can produce, and every T built from atoms is
feasible by construction. The polar operator proposes the atom along which the objective falls
fastest; a poor one slows training but breaks no constraint.
"""

from collections.abc import Callable

import numpy as np

from solvers.convex import polars
from solvers.convex.task import Task
from solvers.kernel.array_types import Floats, Mask

_VANISHED = 1e-4  # an atom this much smaller than the largest only costs time, and is dropped
_SMALL = 0.1  # a new atom enters at this scale, so that it does not undo the others' fit
_FIRST_SCALE = 10  # times the norm of a box vector; the first atom has no others to measure by
_POSITIVE = 1e-9  # the floor of entries that are normalised, which keeps their sums above zero
_SDP_ROUNDS = 100  # a rough atom will do, since the round then moves it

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
            np.full_like(self.values, _POSITIVE if self._is_simplex else -1),
            np.ones_like(self.values),
        )
        low[:, -1], high[:, -1] = _POSITIVE, np.inf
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
        point = polars.box_point(
            matrix, polars.sdp_factor(matrix, generator, _SDP_ROUNDS), generator
        )
        if self._is_simplex:
            point = np.maximum(
                polars.simplex_point(matrix, point, self.rows_per_atom, generator), _POSITIVE
            )
        scale = _SMALL * (
            np.linalg.norm(self.values[:, -1]) or _FIRST_SCALE * np.sqrt(self._samples)
        )
        self.values = np.vstack([self.values, np.append(point, scale)])

    def survivors(self) -> Mask:
        return np.asarray(self.values[:, -1] >= _VANISHED * self.values[:, -1].max())
