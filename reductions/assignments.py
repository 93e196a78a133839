"""Assignments, between the tuples of literals that users see and arrays."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from solvers.kernel.integers import Indices

Assignment: TypeAlias = tuple[int, ...]
"""One DIMACS literal for each variable, in order."""
Truth: TypeAlias = NDArray[np.bool_]
"""Whether each variable is true; variable 1 comes first."""

_BEYOND = 2**62  # no formula has such a variable


def literal_array(literals: Iterable[Any]) -> Indices:
    """Literals as an array, without any entry that can equal no literal of a formula."""
    listed = literals if isinstance(literals, np.ndarray) else list(literals)
    values = np.asarray(listed)
    if values.dtype.kind == "i" and values.ndim == 1:
        return values.astype(np.int64, copy=False)
    numbers: list[Any] = [x for x in set(listed) if isinstance(x, Real)]
    return np.array([int(x) for x in numbers if abs(x) < _BEYOND and x == int(x)], np.int64)


def is_contradictory(literals: Indices) -> bool:
    return bool(np.isin(-literals[literals <= 0], literals).any())


def truth_of(literals: Indices, variables: int) -> Truth:
    """A variable is true if it is listed, and false if not."""
    truth = np.zeros(variables, bool)
    truth[literals[(literals > 0) & (literals <= variables)] - 1] = True
    return truth


def literals_of(truth: Truth) -> Indices:
    literals = np.arange(1, len(truth) + 1)
    return np.negative(literals, out=literals, where=~truth)


def assignment_of(truth: Truth) -> Assignment:
    return tuple(literals_of(truth).tolist())
