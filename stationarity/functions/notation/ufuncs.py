"""The entrywise functions of NumPy and scipy.special, by name, as exact compositions of nodes."""

from collections.abc import Callable
from functools import partial
from typing import Any

from solvers.kernel.errors import InputError
from stationarity.functions.node import Node
from stationarity.functions.notation import arithmetic, moves, products, reducing
from stationarity.functions.notation.arithmetic import (
    add,
    divide,
    multiply,
    negative,
    subtract,
    unary,
)
from stationarity.functions.notation.powers import norm, power, sqrt, square
from stationarity.functions.operands import is_zero, lift
from stationarity.functions.operations import OPERATIONS, Smooth

_log, _exp = partial(unary, "log"), partial(unary, "exp")


def _logaddexp(left: Any, right: Any) -> Node:
    first, second = lift(left), lift(right)
    if is_zero(first) or is_zero(second):
        softplus = Node("softplus", second if is_zero(first) else first)
        return moves.broadcast(softplus, moves.common_shape(first, second))
    return Node("logsumexp", moves.side_by_side([first, second]))


def _log_expit(x: Any) -> Node:
    return negative(unary("softplus", negative(x)))


def _huber(delta: Any, r: Any) -> Node:
    if (width := lift(delta)).name != "constant" or (width.data < 0).any():
        raise InputError("huber needs a constant delta that is not negative")
    above, below = (square(unary("relu", subtract(side, width))) for side in (r, negative(r)))
    return divide(subtract(square(r), add(above, below)), 2)


def _xlogy(x: Any, y: Any) -> Node:
    if (factor := lift(x)).name == "constant" and not factor.data.all():
        y = arithmetic.where(factor, y, 1)  # 0 log y is 0 for every y
    return multiply(factor, _log(y))


UFUNCS: dict[str, Callable[..., Node]] = {
    **{name: partial(unary, name) for name, o in OPERATIONS.items() if isinstance(o, Smooth)},
    **dict.fromkeys(["absolute", "fabs"], partial(unary, "abs")),
    **dict.fromkeys(["positive", "conjugate"], lift),
    **dict.fromkeys(["power", "float_power"], power),
    **dict.fromkeys(["maximum", "fmax"], arithmetic.maximum),
    **dict.fromkeys(["minimum", "fmin"], arithmetic.minimum),
    **dict.fromkeys(["bitwise_and", "logical_and"], arithmetic.both),
    **dict.fromkeys(["bitwise_or", "logical_or"], arithmetic.either),
    **dict.fromkeys(["invert", "logical_not"], arithmetic.opposite),
    "greater": arithmetic.greater,
    "less": lambda a, b: arithmetic.greater(b, a),
    "less_equal": arithmetic.at_most,
    "greater_equal": lambda a, b: arithmetic.at_most(b, a),
    "negative": negative,
    "add": add,
    "subtract": subtract,
    "multiply": multiply,
    "divide": divide,
    "matmul": products.matmul,
    "sqrt": sqrt,
    "square": square,
    "reciprocal": partial(divide, 1),
    "hypot": lambda a, b: norm(moves.side_by_side([lift(a), lift(b)])),
    "exp2": lambda x: _exp(multiply(x, _log(2))),
    "log2": lambda x: divide(_log(x), _log(2)),
    "log10": lambda x: divide(_log(x), _log(10)),
    "arcsin": lambda x: unary("arctan", divide(x, sqrt(subtract(1, square(x))))),
    "arccos": lambda x: multiply(2, unary("arctan", sqrt(divide(subtract(1, x), add(1, x))))),
    "arcsinh": lambda x: _log(add(x, sqrt(add(square(x), 1)))),
    "arccosh": lambda x: _log(add(x, sqrt(subtract(square(x), 1)))),
    "arctanh": lambda x: divide(subtract(unary("log1p", x), unary("log1p", negative(x))), 2),
    "logaddexp": _logaddexp,
    "expit": lambda x: _exp(_log_expit(x)),
    "log_expit": _log_expit,
    "logit": lambda x: subtract(_log(x), unary("log1p", negative(x))),
    "huber": _huber,
    "xlogy": _xlogy,
}

_REDUCTIONS: dict[str, Callable[..., Node]] = {
    "add": reducing.total,
    "multiply": reducing.product,
    "maximum": reducing.largest,
    "minimum": reducing.least,
    "logaddexp": reducing.logsumexp,
}


def method_of(name: str, method: str) -> Callable[..., Node] | None:
    """As in np.add.reduce. Unlike np.sum, these work along the first axis by default."""

    def reduce(array: Any, axis: Any = 0, dtype: Any = None, *, keepdims: bool = False) -> Node:
        return _REDUCTIONS[name](array, axis, keepdims=keepdims)

    def accumulate(array: Any, axis: int = 0, dtype: Any = None) -> Node:
        return reducing.running(UFUNCS[name], array, axis)

    def outer(a: Any, b: Any) -> Node:
        right = lift(b)
        return UFUNCS[name](moves.index(a, ..., *[None] * len(right.shape)), right)

    if method == "outer":
        return outer if name in UFUNCS else None
    return {"reduce": reduce, "accumulate": accumulate}.get(method) if name in _REDUCTIONS else None
