"""Linear constraints lower <= A y <= upper. A bound on one variable is one more row."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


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
