"""Which entries of an image each output of a convolution or a pooling looks at."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from solvers.kernel import limits
from solvers.kernel.array_types import Indices
from solvers.kernel.errors import InputError
from stationarity.networks.models.network_steps import PADDING


@dataclass(frozen=True)
class Sliding:
    """Each has one number for each axis, or one for all, or none for the default."""

    kernel: Sequence[int]
    strides: Sequence[int] = ()
    before: Sequence[int] = ()
    after: Sequence[int] = ()
    dilations: Sequence[int] = ()
    rounds_up: bool = False

    def tables(self, sizes: Sequence[int], *, with_padding: bool = False) -> list[Indices]:
        """For each axis, outputs x the indices seen. `with_padding` counts the padding as seen."""
        given = (self.kernel, self.strides, self.before, self.after, self.dilations)
        settings = [
            np.broadcast_to(numbers if len(numbers) else default, len(sizes)).tolist()
            for numbers, default in zip(given, (1, 1, 0, 0, 1), strict=True)
        ]
        tables = []
        for size, kernel, stride, before, after, dilation in zip(sizes, *settings, strict=True):
            room = size + before + after - (kernel - 1) * dilation - 1
            if min(kernel, stride, dilation) < 1 or min(before, after) < 0:
                raise InputError("has a size, stride, dilation or padding out of range")
            count = (-(-room // stride) if self.rounds_up else room // stride) + 1
            if self.rounds_up and (count - 1) * stride >= size + before:
                count -= 1  # no window starts beyond the image
            if count < 1:
                raise InputError("has a window that is larger than its input")
            limits.require_within(count * kernel, limits.DENSE_CELLS, "entries in the windows")
            seen = np.arange(count)[:, None] * stride + np.arange(kernel) * dilation
            low, length = (0, size + before + after) if with_padding else (before, size)
            tables.append(np.where((seen >= low) & (seen < low + length), seen - low, PADDING))
        return tables


def adaptive(sizes: Sequence[int], counts: Sequence[int]) -> list[Indices]:
    """The tables of a pooling that is given by the size of its result."""
    tables = []
    for size, count in zip(sizes, counts, strict=True):
        outputs = np.arange(count)[:, None]
        starts, ends = outputs * size // count, -(-(outputs + 1) * size // count)
        seen = starts + np.arange((ends - starts).max())
        tables.append(np.where(seen < ends, seen, PADDING))
    return tables


def patches(cells: Indices, tables: Sequence[Indices]) -> Indices:
    """The last axes of `cells` are replaced by those of the outputs, and one for each window."""
    rank, first = len(tables), cells.ndim - len(tables)
    size = math.prod(cells.shape[:first]) * math.prod(table.size for table in tables)
    limits.require_within(size, limits.DENSE_CELLS, "entries in the windows")
    padded = np.pad(cells, [(0, 0)] * first + [(0, 1)] * rank, constant_values=PADDING)
    grids = [
        np.expand_dims(table, [a for a in range(2 * rank) if a not in (axis, rank + axis)])
        for axis, table in enumerate(tables)
    ]
    found: Indices = padded[(..., *grids)]  # type: ignore[arg-type]
    return found.reshape(*found.shape[: cells.ndim], -1)


def counts_seen(tables: Sequence[Indices]) -> Indices:
    """The number of entries in each window."""
    grids = np.ix_(*((table != PADDING).sum(axis=1) for table in tables))
    return np.asarray(math.prod(grids), np.intp)
