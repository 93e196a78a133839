"""The Fréchet subdifferential: every g with g.d <= f(d) in all directions d."""

from solvers.engines import Descent
from solvers.forms import dot, primitive
from solvers.model import Model
from stationarity.certificate import Slopes, Subgradient
from stationarity.distances.inquiry import Bounds, Inquiry


def zero_test(model: Model, inquiry: Inquiry, bounds: Bounds) -> None:
    outcome = inquiry.search(model)
    if isinstance(outcome, Descent):
        bounds.direction = direction = primitive(outcome.direction)
        bounds.raise_lower(model(direction) ** 2 / dot(direction, direction), Slopes((direction,)))
    else:
        bounds.offer({}, None if outcome.proof is None else Subgradient({}, outcome.proof))
