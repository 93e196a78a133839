"""np.partition, read as a sort. NumPy leaves the order between the pivots open, and so do we."""

from functools import partialmethod
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from solvers.kernel.errors import InputError
from stationarity.functions.notation import moves
from stationarity.functions.operands import holds_expression

_UNSPECIFIED = (
    "np.partition leaves the order on each side of its pivot unspecified; take the pivot, or the"
    " sum, mean, max or min of a whole side, or use np.sort"
)


def partition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect") -> "Unordered":
    ordered, axis = np.sort(a, axis), -1 if axis is None else axis
    length, pivots = ordered.shape[axis], np.ravel(kth)
    if pivots.dtype.kind not in "iu" or not all(-length <= k < length for k in pivots.tolist()):
        raise InputError(f"kth must hold whole numbers from {-length} to {length - 1}")
    pivots = pivots.astype(np.intp) % length
    places = moves.positions(ordered.shape)
    starts = np.isin(np.arange(length), [0, *pivots, *(pivots + 1)])
    lanes = np.moveaxis(places, axis, -1)
    sides = np.empty(places.size, np.intp)
    sides[lanes] = np.broadcast_to(starts, lanes.shape).cumsum().reshape(lanes.shape)
    return Unordered(ordered, places, sides)


class Unordered:
    """Entries of a partitioned array. It allows only what every valid order answers alike."""

    def __init__(self, ordered: Any, places: NDArray[np.intp], sides: NDArray[np.intp]) -> None:
        """`sides` numbers each pivot, and each stretch between pivots, by place."""
        self._ordered, self._places, self._sides = ordered, places, sides
        self._sizes = np.bincount(sides)

    def __getitem__(self, key: Any) -> Any:
        if holds_expression(key):
            raise InputError(moves.NO_INDEX)
        places = self._places[key]
        if (self._sizes[self._sides[places]] == 1).all():
            return self._ordered[key]
        if not places.ndim:
            raise InputError(_UNSPECIFIED)
        return Unordered(self._ordered[key], places, self._sides)

    def _reduced(self, name: str, axis: Any = None, **options: Any) -> Any:
        rank = self._places.ndim
        axes = normalize_axis_tuple(range(rank) if axis is None else axis, rank)
        lanes = np.moveaxis(self._places, axes, range(-len(axes), 0))
        for lane in lanes.reshape(-1, np.prod(lanes.shape[-len(axes) :])):
            whole = self._sizes[np.unique(self._sides[lane])].sum()
            if not len(lane) == len(np.unique(lane)) == whole:
                raise InputError(_UNSPECIFIED)
        return getattr(np, name)(self._ordered, axis, **options)

    def _refused(self, *_: object, **__: object) -> NoReturn:
        raise InputError(_UNSPECIFIED)

    sum = partialmethod(_reduced, "sum")
    mean = partialmethod(_reduced, "mean")
    max = partialmethod(_reduced, "max")
    min = partialmethod(_reduced, "min")
    __array__ = __iter__ = __bool__ = __neg__ = __abs__ = __pow__ = __truediv__ = _refused
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __matmul__ = _refused
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = _refused
