"""Who does a search's independent jobs: this process alone, or several workers."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Pool(Protocol):
    @property
    def size(self) -> int:
        """How many jobs run at once."""

    def map(
        self, function: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> Iterator[_Result]:
        """The results in order. The function and the items must be picklable."""


class _Serial:
    size = 1

    def map(
        self, function: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> Iterator[_Result]:
        return map(function, items)


SERIAL: Pool = _Serial()
