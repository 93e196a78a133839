"""Which of torch's tensors share memory, so that a change in place to one changes the others."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from solvers.kernel.array_types import Indices


class Memory:
    """It keeps its tensors alive, so no address is used twice."""

    def __init__(self) -> None:
        self._tensors: dict[int, dict[int, Any]] = defaultdict(dict)

    def add(self, tensors: Iterable[Any]) -> None:
        for tensor in tensors:
            self._tensors[_address(tensor)][id(tensor)] = tensor

    def overlapping(self, tensor: Any) -> list[Any]:
        """The other tensors that have an entry in common with this one."""
        return [
            other
            for other in self._tensors[_address(tensor)].values()
            if other is not tensor and np.isin(_cells(other), _cells(tensor)).any()
        ]


def _address(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _cells(tensor: Any) -> Indices:
    grids = np.indices(tensor.shape, sparse=True)
    steps = (grid * stride for grid, stride in zip(grids, tensor.stride(), strict=True))
    return np.ravel(sum(steps, tensor.storage_offset()))
