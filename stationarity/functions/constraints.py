"""Linear constraints lower <= A y <= upper. A bound on one variable is one more row."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from solvers.kernel import limits
from solvers.kernel.errors import InputError
from stationarity.files import files
from stationarity.files.archive import Array, Arrays, read_doubles, read_indices, small

CONSTRAINT_KEYS = ("rows", "columns", "entries", "lower", "upper")


@dataclass(frozen=True, eq=False)
class Constraints:
    """A has `entries` at (`rows`, `columns`), and repeated places add up. All numbers are doubles.

    A side that is absent is infinite, and a row with equal sides is an equation.
    """

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    entries: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.lower)


UNCONSTRAINED = Constraints(np.zeros(0, np.intp), np.zeros(0, np.intp), *np.zeros((3, 0)))


def constraint_arrays(constraints: Constraints) -> dict[str, Array]:
    arrays = {key: getattr(constraints, key) for key in CONSTRAINT_KEYS}
    return arrays | {key: small(arrays[key]) for key in ("rows", "columns")}


def read_constraints(arrays: Arrays, dimension: int) -> Constraints:
    files.require_keys(dict(arrays), CONSTRAINT_KEYS, arrays)
    entries, lower = read_doubles(arrays, "entries"), read_doubles(arrays, "lower", None, -math.inf)
    limits.require_within(len(entries), limits.NONZEROS, "nonzeros in the constraints")
    upper = read_doubles(arrays, "upper", len(lower), math.inf)
    if (lower > upper).any():
        raise InputError(f"constraint {(lower > upper).argmax()}: lower is above upper")
    rows = read_indices(arrays, "rows", len(lower), len(entries))
    columns = read_indices(arrays, "columns", dimension, len(entries))
    return Constraints(rows, columns, entries, lower, upper)
