"""Many rows over the entries of a node: as lists, as matrices, or as outer products."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from solvers.kernel.array_types import Floats, Indices

Matrix: TypeAlias = Any
"""Dense, or sparse by rows."""

_MOST_CELLS = 25_000_000  # stored numbers in one matrix, which keeps a search near 1 GB


class TooLarge(Exception):
    """The matrix would not fit; the caller goes on with products."""


def require_room(cells: float) -> None:
    if cells > _MOST_CELLS:
        raise TooLarge


class Entries(NamedTuple):
    """Row owners[i] has data[i] at the flat position places[i] of a node. Repeats add up."""

    owners: Indices
    places: Indices
    data: Floats

    def only(self, chosen: Any) -> "Entries":
        return Entries(self.owners[chosen], self.places[chosen], self.data[chosen])

    def matrix(self, count: int, size: int) -> Matrix:
        return sparse.csr_array((self.data, (self.owners, self.places)), (count, size))

    def array(self, count: int, size: int) -> Floats:
        flat = np.bincount(self.places * count + self.owners, self.data, size * count)
        return flat.astype(float, copy=False).reshape(size, count)


Rows: TypeAlias = Entries | Floats
"""An array has one column for each row."""


class Outer(NamedTuple):
    """Row owners[i] has the outer product of left[i] and right[i] at a matrix of parameters."""

    owners: Indices
    places: Indices
    left: Floats
    right: Floats


def evenly(places: Indices, data: Any, owners: Indices | None = None) -> Entries:
    """Row owners[i], or else row i, has data[i] at places[i]."""
    count, each = places.shape
    owners = np.arange(count) if owners is None else owners
    return Entries(np.repeat(owners, each), places.ravel(), flattened(data, places.shape))


def joined(parts: list[Entries]) -> Entries:
    if len(parts) == 1:
        return parts[0]
    nothing = Entries(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
    return Entries(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def flattened(data: Any, shape: tuple[int, ...]) -> Floats:
    return np.ravel(data if np.shape(data) == shape else np.broadcast_to(data, shape))


def scaled(factors: Floats, matrix: Matrix) -> Matrix:
    if sparse.issparse(matrix):
        data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
        return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
    return factors[:, None] * matrix
