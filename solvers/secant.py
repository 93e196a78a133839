"""The model that turns a question about every gradient into a question about descent."""

from solvers.forms import Form, dot, plus, substituted
from solvers.model import Model, ModelBuilder
from solvers.rational import ONE, Q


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
