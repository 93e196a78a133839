"""The kinds of part that a proof may hold beside refutations, by their "type" in a file.

Each kind is a module with its class, its rule and its JSON. `docs/rules` has a page on each.
"""

from typing import Any, Protocol

from solvers.kernel.deadline import Deadline
from solvers.kernel.model import Model
from stationarity.exact.check import boxes, rays
from stationarity.exact.check.outcome import Invalid


class Kind(Protocol):
    """What such a module defines."""

    @property
    def Part(self) -> type:
        """A frozen dataclass with a `goal`, of exact numbers, text and integer arrays."""

    def check(self, model: Model, part: Any, deadline: Deadline, /) -> None:
        """Raise `Invalid` unless the part shows that the model, its goal, is nowhere negative."""

    def to_json(self, part: Any, /) -> dict[str, Any]:
        """The part as an object, with its goal. The caller adds the "type"."""

    def from_json(self, document: Any, /) -> Any:
        """The part in an object, which still has its "type". A malformed one is an InputError."""


KINDS: dict[str, Kind] = {
    "boxes": boxes,
    "rays": rays,
}


def type_of(part: object) -> str:
    for name, kind in KINDS.items():
        if type(part) is kind.Part:
            return name
    raise Invalid(f"a {type(part).__name__} is not a kind of part")
