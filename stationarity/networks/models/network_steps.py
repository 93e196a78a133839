"""The steps of a deep network. Each maps rows, one for each sample, to rows.

A step is written once, in NumPy's notation, and runs on doubles and on expressions. A value that
is the same for all samples has a single row. Sources are places in the network's list of values,
where the input is 0 and step i gives i + 1.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.rational import Q

Rows: TypeAlias = Any
"""Doubles or an expression, with two axes."""
PADDING = -1
"""In place of an entry's number, it stands for zero."""


@dataclass(frozen=True, eq=False)
class NetworkStep:
    sources: tuple[int, ...]
    rounds: ClassVar[bool] = True
    """Whether doubles may give another result than real numbers do."""

    def apply(self, parameters: Any, *rows: Rows) -> Rows:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Learnt(NetworkStep):
    """The parameters at these positions, such as a bias."""

    positions: Indices

    def apply(self, parameters: Any, *rows: Rows) -> Rows:
        return parameters[self.positions[None]]


@dataclass(frozen=True, eq=False)
class Fixed(NetworkStep):
    numbers: Floats

    def apply(self, parameters: Any, *rows: Rows) -> Rows:
        return self.numbers[None]


@dataclass(frozen=True, eq=False)
class Weigh(NetworkStep):
    """Each window of entries times one matrix. The result has all channels of a window together.

    A dense layer has one window, and a convolution one for each place.
    """

    windows: Indices
    """Windows x entries."""
    positions: Indices
    """Of the weights in the parameters, entries x channels."""
    factors: Floats | None = None
    """Fixed multiples of the weights, such as a pruning mask."""

    def apply(self, parameters: Any, *rows: Rows) -> Rows:
        matrix = parameters[self.positions]
        matrix = matrix if self.factors is None else matrix * self.factors
        return weighed(rows[0], self.windows, matrix)


@dataclass(frozen=True, eq=False)
class Mix(NetworkStep):
    """Like `Weigh`, with a matrix that is not trained."""

    windows: Indices
    matrix: Floats

    def apply(self, parameters: Any, *rows: Rows) -> Rows:
        return weighed(rows[0], self.windows, self.matrix)


@dataclass(frozen=True, eq=False)
class Pick(NetworkStep):
    entries: Indices
    rounds = False

    def apply(self, parameters: Any, *rows: Rows) -> Rows:
        return picked(rows[0], self.entries)


@dataclass(frozen=True, eq=False)
class Largest(NetworkStep):
    windows: Indices
    rounds = False

    def apply(self, parameters: Any, *rows: Rows) -> Rows:
        return picked(rows[0], self.windows).max(axis=-1)


@dataclass(frozen=True, eq=False)
class Total(NetworkStep):
    windows: Indices

    def apply(self, parameters: Any, *rows: Rows) -> Rows:
        return picked(rows[0], self.windows).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Activate(NetworkStep):
    leaks: Floats
    """The slope below zero: one for all entries, or one for each."""

    def apply(self, parameters: Any, *rows: Rows) -> Rows:
        (levels,) = rows
        if not self.leaks.any():
            return np.maximum(levels, 0)
        if isinstance(levels, np.ndarray):
            return np.where(levels > 0, levels, levels * self.leaks)
        rest = [1 - Q(leak) for leak in self.leaks.tolist()]
        return levels * self.leaks + np.maximum(levels, 0) * rest


class Plus(NetworkStep):
    def apply(self, parameters: Any, *rows: Rows) -> Rows:
        return rows[0] + rows[1]


class Times(NetworkStep):
    """Its second source does not depend on the input."""

    def apply(self, parameters: Any, *rows: Rows) -> Rows:
        return rows[0] * rows[1]


class Over(NetworkStep):
    """Its second source is fixed."""

    def apply(self, parameters: Any, *rows: Rows) -> Rows:
        return rows[0] / rows[1]


class Beside(NetworkStep):
    rounds = False

    def apply(self, parameters: Any, *rows: Rows) -> Rows:
        return np.concatenate(rows, axis=1)


def weighed(rows: Rows, windows: Indices, matrix: Any) -> Rows:
    products = picked(rows, windows).reshape(-1, len(matrix)) @ matrix
    return products.reshape(len(rows), len(windows) * matrix.shape[1])


def picked(rows: Rows, entries: Indices) -> Rows:
    if (entries == PADDING).any():
        rows = np.concatenate([rows, np.zeros((len(rows), 1))], axis=1)
    elif np.array_equal(entries.ravel(), np.arange(rows.shape[1])):
        return rows.reshape(len(rows), *entries.shape)
    return rows[:, entries]
