"""Cut array work into pieces, to bound its memory and the time between looks at a deadline."""

from collections.abc import Iterator, Sequence

import numpy as np

from solvers.kernel.integers import Indices
from solvers.kernel.lists import Lists, starts_of


def chunks(starts: Indices, size: int) -> Iterator[tuple[int, int]]:
    """Spans (first, stop) of the runs, each with at most `size` items or else a single run."""
    first = 0
    while first < len(starts) - 1:
        stop = max(first + 1, int(starts.searchsorted(starts[first] + size, "right")) - 1)
        yield first, stop
        first = stop


def joined(pieces: Sequence[Lists]) -> Lists:
    """The lists of all the pieces, whose items may be narrower than int64."""
    starts = starts_of(np.concatenate([piece.lengths for piece in pieces]))
    return Lists(starts, np.concatenate([piece.items for piece in pieces], dtype=np.int64))
