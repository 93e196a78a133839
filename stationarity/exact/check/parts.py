"""The kinds of part that a proof may hold beside refutations, by their "type" in a file.

The module of that name holds the kind's rule and its JSON, and `docs/rules` a page on it. A rule
is loaded only for a proof that uses it, so that no other proof rests on it.
"""

from importlib import import_module
from typing import Any, Protocol, cast

from solvers.kernel.deadline import Deadline
from solvers.kernel.model import Model
from solvers.kernel.proof import Boxes, Rays
from stationarity.exact.check.outcome import Invalid


class Rule(Protocol):
    """What such a module defines."""

    def check(self, model: Model, part: Any, deadline: Deadline, /) -> None:
        """Raise `Invalid` unless the part shows that the model, its goal, is nowhere negative."""

    def to_json(self, part: Any, /) -> dict[str, Any]:
        """The part as an object, with its goal. The caller adds the "type"."""

    def from_json(self, document: Any, /) -> Any:
        """The part in an object, which still has its "type". A malformed one is an InputError."""


KINDS: dict[str, type] = {"boxes": Boxes, "rays": Rays}
"""Frozen dataclasses with a `goal`, of exact numbers, text and integer arrays."""


def rule_of(name: str) -> Rule:
    """For a key of `KINDS`."""
    return cast(Rule, import_module(f"stationarity.exact.check.{name}"))


def type_of(part: object) -> str:
    for name, kind in KINDS.items():
        if type(part) is kind:
            return name
    raise Invalid(f"a {type(part).__name__} is not a kind of part")
