"""Turns a Python function into a graph, by calling it on an expression.

Code can behave differently on numbers: it may test types, draw random numbers or keep a state.
So the graph is compared with the function itself, at the point and on both sides of it.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solvers.kernel import limits
from solvers.kernel.deadline import OutOfTime, require_uninterrupted
from solvers.kernel.errors import InputError, Undecided
from solvers.kernel.memory import lazy_collection
from solvers.kernel.rational import brief
from stationarity.files.user_code import users_line
from stationarity.functions.expression import ON_NUMBERS, Expression
from stationarity.functions.function import Function
from stationarity.functions.notation.numpy_array import TracedVariables
from stationarity.functions.operands import lift
from stationarity.functions.rebinding import call_rebound

_STEPS = (1e-3, 0.1)  # to further points, relative to each entry: they leave the kinks at x
_NOISE = 1e-12  # some thousand roundings in each operation, which covers a long sum
_NOISY_PASSES = 4


@lazy_collection()
def trace(f: object, x: NDArray[np.float64]) -> Function:
    """The graph of an expression, or of a Python function of an array with the shape of x."""
    if isinstance(f, Expression):
        f = Function(f.variables, lift(f))
    if isinstance(f, Function):
        shape = f.variables.shape
        if x.size != f.dimension or (x.squeeze().ndim > 1 and x.shape != shape):
            raise InputError(f"the point has the shape {x.shape}, but the variables {shape}")
        return f
    if not callable(f):
        raise InputError(f"expected an expression or a function, found {brief(f)}")
    limits.require_within(x.size, limits.VARIABLES, "variables")
    variables, result = _recorded(f, x.shape)
    if result is None or isinstance(result, tuple):
        raise InputError(f"the function must return one number, not {brief(result)}")
    function = Function(variables, lift(result))
    generator = np.random.default_rng(0)
    _compare(f, function, x, generator, is_given=True)
    for step in _STEPS:
        move = step * (np.abs(x) + step) * generator.standard_normal(x.shape)
        for beside in (x + move, x - move):
            _compare(f, function, np.asarray(beside), generator, is_given=False)
    return function


def _recorded(f: Callable[..., Any], shape: tuple[int, ...]) -> tuple[TracedVariables, Any]:
    """Most code runs as it is. Only where that fails does a copy run, with our stand-ins."""
    variables = TracedVariables("variables", shape=shape)
    variables.may_convert = False
    with suppress(InputError):
        result = _called(f, Expression(variables, variables))
        if not variables.was_converted:  # f may have caught the refusal
            return variables, result
    variables.may_convert = True
    return variables, _called(partial(call_rebound, f), Expression(variables, variables))


def require_same_value(
    f: Callable[..., Any], function: Function, point: NDArray[np.float64]
) -> None:
    """A proof speaks of its own point too, which may lie beyond a kink that hid a difference."""
    _compare(f, function, point, np.random.default_rng(0), is_given=False)


def _called(f: Callable[..., Any], argument: object, advice: str = "") -> Any:
    token = ON_NUMBERS.set(True)
    try:
        result = f(argument)
    except (MemoryError, OutOfTime, Undecided):
        raise
    except (Exception, SystemExit) as error:
        require_uninterrupted()
        # NumPy hides our refusal of float() behind an error of its own.
        cause = error.__cause__ if isinstance(error.__cause__, InputError) else error
        kind = "" if isinstance(cause, InputError) else f"{type(cause).__name__}: "
        raise InputError(f"{users_line(error, or_any=True)}{kind}{cause}{advice}") from error
    finally:
        ON_NUMBERS.reset(token)
    require_uninterrupted()  # what f returns after catching the time limit is not its value
    return result


def _compare(
    f: Callable[..., Any],
    function: Function,
    point: NDArray[np.float64],
    generator: np.random.Generator,
    *,
    is_given: bool,
) -> None:
    advice = "; if the function only takes expressions, pass f(variables(n)) in its place"
    with np.errstate(all="ignore"):
        actual = _called(lambda y: np.asarray(f(y), float).item(), point.copy(), advice)
        traced = float(function(point))
        finite = np.isfinite([actual, traced])
        if not finite.any() or (not is_given and not finite.all()):
            return  # outside the domain there is nothing to compare
        gap = abs(actual - traced)
        if finite.all() and gap <= _NOISE * abs(traced):
            return
        for _ in range(_NOISY_PASSES if finite.all() else 0):
            noise = abs(_noisy(function, point, generator) - traced)
            if gap <= noise or (np.isnan(noise) and not is_given):  # rounding may leave the domain
                return
    raise InputError(
        f"{'at' if is_given else 'near'} the point the function gives {actual!r}, but its traced "
        f"form {traced!r}; it must be defined there, and must not draw random numbers, keep a "
        "state or test types"
    )


def _noisy(function: Function, point: NDArray[np.float64], generator: np.random.Generator) -> float:
    """The value if every operation rounds badly, which shows how much cancellation can cost."""
    values = {**function.doubles, function.variables: point}
    for node in function.nodes:
        if node.arguments:
            values[node] = node.value(values)
        values[node] = values[node] * (1 + _NOISE * generator.standard_normal(node.shape))
    return float(values[function.output])
