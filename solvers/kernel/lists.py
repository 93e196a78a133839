"""Many short lists of indices in two arrays, such as clauses, groups or hints."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from solvers.kernel.integers import Indices, extremes

_DENSE_RANGE = 8  # a table over the range of some values beats sorting, up to this much waste


def starts_of(lengths: Any) -> Indices:
    """Where each run starts, and last where they all end."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=starts[1:])
    return starts


def owners_of(starts: Indices) -> Indices:
    """For each position, the run that holds it."""
    return np.arange(len(starts) - 1).repeat(starts[1:] - starts[:-1])


def gather(starts: Indices, chosen: Indices) -> tuple[Indices, Indices]:
    """The starts of the chosen runs laid end to end, and the positions that they come from."""
    first = starts[chosen]
    lengths = starts[chosen + 1] - first
    joined = starts_of(lengths)
    positions = (first - joined[:-1]).repeat(lengths)
    positions += np.arange(len(positions))
    return joined, positions


def compact(values: Indices) -> tuple[Indices, Indices]:
    """The distinct values in order, and the place of each value among them."""
    least, greatest = extremes(values)
    size = greatest - least + 1
    if size > _DENSE_RANGE * len(values):
        return np.unique(values, return_inverse=True)
    shifted = values - least if least else values
    occurs = np.zeros(size, bool)
    occurs[shifted] = True
    return occurs.nonzero()[0] + least, (occurs.cumsum() - 1)[shifted]


def positions_in(ordered: Indices, values: Indices) -> Indices:
    """Where each value stands among some distinct ordered ones; -1 if it is not there."""
    if not len(ordered):
        return np.full(len(values), -1)
    before, size = int(ordered[0]) - 1, int(ordered[-1] - ordered[0]) + 3
    if size <= _DENSE_RANGE * len(values):
        table = np.full(size, -1)
        table[ordered - before] = np.arange(len(ordered))
        return table.take(values - before, mode="clip")
    found = np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)
    return np.where(ordered[found] == values, found, -1)


@dataclass(frozen=True, eq=False)
class Lists(Sequence[tuple[int, ...]]):
    """List i is items[starts[i]:starts[i + 1]]."""

    starts: Indices
    items: Indices

    @classmethod
    def of(cls, lists: Iterable[Sequence[int]]) -> "Lists":
        if isinstance(lists, Lists):
            return lists
        listed = list(lists)
        starts = starts_of(np.fromiter(map(len, listed), np.int64, len(listed)))
        return cls(starts, np.fromiter(chain.from_iterable(listed), np.int64, starts[-1]))

    @property
    def lengths(self) -> Indices:
        return self.starts[1:] - self.starts[:-1]

    @property
    def owners(self) -> Indices:
        return owners_of(self.starts)

    def take(self, chosen: Indices) -> "Lists":
        starts, positions = gather(self.starts, chosen)
        return Lists(starts, self.items[positions])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> tuple[int, ...]:  # type: ignore[override]
        index = range(len(self))[index]
        return tuple(self.items[self.starts[index] : self.starts[index + 1]].tolist())

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        items = tuple(self.items.tolist())
        return (items[start:stop] for start, stop in pairwise(self.starts.tolist()))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Lists)
            and np.array_equal(self.starts, other.starts)
            and np.array_equal(self.items, other.items)
        )

    __hash__ = None  # type: ignore[assignment]


def chunks(starts: Indices, size: int) -> Iterator[tuple[int, int]]:
    """Spans (first, stop) of the runs, each with at most `size` items or else a single run.

    Work on one span at a time bounds its memory, and the time between looks at a deadline.
    """
    first = 0
    while first < len(starts) - 1:
        stop = max(first + 1, int(starts.searchsorted(starts[first] + size, "right")) - 1)
        yield first, stop
        first = stop


def joined(pieces: Sequence[Lists]) -> Lists:
    """The lists of all the pieces, whose items may be narrower than int64."""
    starts = starts_of(np.concatenate([piece.lengths for piece in pieces]))
    return Lists(starts, np.concatenate([piece.items for piece in pieces], dtype=np.int64))
