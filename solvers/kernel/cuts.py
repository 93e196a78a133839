"""The rows and leaves of `docs/rules/cuts.md`, in integers. Search and checker share them."""

import math
from collections.abc import Iterable, Sequence
from operator import mul
from typing import NamedTuple

from solvers.kernel.forms import Form, negated, plus
from solvers.kernel.model import CONSTANT, Model, arms
from solvers.kernel.rational import ONE, ZERO, Q


class WholeRow(NamedTuple):
    """A row over one denominator. Its terms are (place of a symbol, numerator)."""

    terms: list[tuple[int, int]]
    denominator: int


def floors(model: Model) -> dict[int, list[Form]]:
    """For each node t, arm - t for each of its arms."""
    return {t: [{**arm, t: -ONE} for arm in arms(node)] for t, node in model.nodes.items()}


def above(form: Form, bound: Q) -> Form:
    """The row that says form >= bound."""
    return plus(negated(form), bound, {CONSTANT: ONE})


class Case:
    """The rows that hold in a case. Whoever walks the tree adds to `rows`, and takes away."""

    def __init__(
        self, model: Model, pivots: Iterable[int], scales: Sequence[Q], gauges: Sequence[Form]
    ) -> None:
        reach = dict(zip(model.variables(), scales, strict=True))
        self.gauges = [*gauges, *({x: u / s} for x, s in reach.items() for u in (-ONE, ONE))]
        reach |= dict.fromkeys(pivots, ZERO)
        for t, node in model.nodes.items():
            reach[t] = max(sum((abs(c) * reach[s] for s, c in arm.items()), ZERO) for arm in node)
        self._places = {symbol: place for place, symbol in enumerate([*reach, CONSTANT])}
        self._unit = math.lcm(*(int(value.denominator) for value in reach.values()))
        self.reach, self._charges = reach, [int(value * self._unit) for value in reach.values()]
        self.floors = floors(model)
        rows = [model.output, *(row for node in self.floors.values() for row in node)]
        rows += [{**gauge, CONSTANT: -ONE} for gauge in self.gauges]
        self.rows = [self.whole(row) for row in rows]

    def whole(self, row: Form) -> WholeRow:
        denominator = math.lcm(*{int(value.denominator) for value in row.values()})
        terms = [(self._places[s], int(value * denominator)) for s, value in row.items()]
        return WholeRow(terms, denominator)

    def is_refuted(self, cited: Sequence[int], multipliers: Sequence[int]) -> bool:
        """Whether a leaf holds. Its multipliers must be positive."""
        rows, total = [self.rows[r] for r in cited], [0] * len(self._places)
        common = math.lcm(*{row.denominator for row in rows})
        for (terms, denominator), multiplier in zip(rows, multipliers, strict=True):
            weight = multiplier * (common // denominator)
            for place, numerator in terms:
                total[place] += weight * numerator
        margin = total.pop() * self._unit
        margin -= sum(map(mul, map(abs, total), self._charges))
        return margin > 0 or (margin == 0 and 0 in cited)
