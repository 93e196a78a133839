"""The beginning of a formula that is too long to write out."""

import heapq
from collections.abc import Callable, Iterable

from sat2stat.writing.model_formulas import Coordinates
from solvers.kernel.forms import Form
from solvers.kernel.model import CONSTANT, Model

_TERMS = (4, 3, 2)  # of a sum or a maximum, by its depth; deeper ones are left out
_MOST_SYMBOLS = 20


def excerpt(model: Model, coordinates: Coordinates, form: Form) -> str:
    """A few terms of each sum and maximum, with dots for the others."""
    notation, room = coordinates.notation, _MOST_SYMBOLS

    def some(items: Iterable[int], count: int, write: Callable[[int], str]) -> dict[int, str]:
        first = heapq.nsmallest(count, items, key=lambda item: (item < 0, item))
        return {item: write(item) for rank, item in enumerate(first) if room > 0 or not rank}

    def symbol(number: int, depth: int) -> str:
        nonlocal room
        room -= 1
        if number < model.dimension:
            return "" if number == CONSTANT else coordinates.variable(number)
        node = model.nodes[number]
        if len(node) == 1:
            return notation.absolute(terms(node[0], depth + 1))
        arms = some(range(len(node)), _TERMS[depth], lambda arm: terms(node[arm], depth + 1))
        rest = [notation.ellipsis] * (len(arms) < len(node))
        return notation.call("max", [*arms.values(), *rest])

    def terms(form: Form, depth: int) -> str:
        if depth == len(_TERMS):
            return notation.ellipsis
        # Variables and nodes get a share each, or a long linear part would hide every kink.
        shown: dict[int, str] = {}
        nodes = {s for s in form if s >= model.dimension}
        for part in (form.keys() - nodes, nodes):
            shown |= some(part, _TERMS[depth], lambda s: symbol(s, depth))
        text = notation.sum((form[s], factor) for s, factor in shown.items())
        return text if len(shown) == len(form) else f"{text} + {notation.ellipsis}"

    return terms(form, 0)
