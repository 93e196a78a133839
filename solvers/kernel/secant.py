"""Two ways to bound the slope of every piece of a model along one direction."""

from collections.abc import Mapping

from solvers.kernel.forms import Form, dot, plus, substituted
from solvers.kernel.model import Model, ModelBuilder, arms
from solvers.kernel.rational import ONE, ZERO, Q


class SlopeRanges:
    """Interval arithmetic: each node's slope lies between its arms' least and greatest.

    The bound is exact for a convex model, and for one layer of independent switches.
    A switch listed in `signs` keeps that sign.
    """

    def __init__(
        self, model: Model, direction: Form, signs: Mapping[int, int] | None = None
    ) -> None:
        self._ends = {symbol: (slope, slope) for symbol, slope in direction.items()}
        self.extreme_arms: dict[int, tuple[Form, Form]] = {}
        for symbol, node in model.nodes.items():
            choices = (arms(node)[signs[symbol] < 0],) if signs and symbol in signs else arms(node)
            lows, highs = zip(*map(self.of, choices), strict=True)
            low, high = self._ends[symbol] = min(lows), max(highs)
            self.extreme_arms[symbol] = choices[lows.index(low)], choices[highs.index(high)]
        self.least = self.of(model.output)[0]

    def of(self, form: Form) -> tuple[Q, Q]:
        low = high = ZERO
        for symbol, coefficient in form.items():
            if symbol in self._ends:
                first, second = self._ends[symbol]
                low += coefficient * (first if coefficient > 0 else second)
                high += coefficient * (second if coefficient > 0 else first)
        return low, high


def secant_model(model: Model, direction: Form, rate: Q) -> Model:
    """(x, s) -> f(x + abs(s) direction) - f(x) - rate abs(s), with s as the last variable.

    A secant's slope is an average of the slopes of the pieces it crosses. So this model has
    descent exactly when the gradient g of some full-dimensional piece has g . direction < rate.
    """
    builder = ModelBuilder(model.dimension + 1)
    step = builder.abs({model.dimension: ONE})
    moved: dict[int, Form] = {}
    fixed: dict[int, Form] = {}

    def shifted(form: Form) -> Form:
        return plus(substituted(form, moved), dot(form, direction), step)

    for symbol, node in model.nodes.items():
        ahead = tuple(map(shifted, node))
        here = tuple(substituted(form, fixed) for form in node)
        moved[symbol] = builder.apply(ahead)
        fixed[symbol] = moved[symbol] if here == ahead else builder.apply(here)
    difference = plus(shifted(model.output), -ONE, substituted(model.output, fixed))
    return builder.model(plus(difference, -rate, step))
