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
from solvers.kernel.limits import lazy_collection
from solvers.kernel.rational import brief
from stationarity.files.user_code import library_call, users_line
from stationarity.functions.batching import batched
from stationarity.functions.expression import ON_NUMBERS, Expression
from stationarity.functions.function import Function
from stationarity.functions.node import Node, holds_expression, lift
from stationarity.functions.notation import moves, products
from stationarity.functions.notation.arithmetic import are_equal
from stationarity.functions.notation.numpy_array import TracedVariables
from stationarity.functions.notation.numpy_functions import advice_for
from stationarity.functions.notation.runs import RUN, PlacedError, Rerun, Run, Untraced
from stationarity.functions.rebinding import call_rebound

_STEPS = (1e-3, 0.1)  # to further points, relative to each entry: they leave the kinks at x
_NOISE = 1e-12  # some thousand roundings in each operation, which covers a long sum
_NOISY_PASSES = 4
_MOST_CHOICES = 10  # `if`s on the unknowns in a gradient's code; each doubles the runs


@lazy_collection()
def trace(f: object, x: NDArray[np.float64], *, is_literal: bool = False) -> Function:
    """The graph of an expression, or of a Python function of an array with the shape of x.

    A literal graph keeps loops and `A.dot(x)` entry by entry. Stored witnesses may cite that one.
    """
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
    function = Function(*_recorded(f, x, is_literal=is_literal))
    function = function if is_literal else batched(function)
    _require_agreement(f, function, x)
    return function


@lazy_collection()
def trace_array(f: Callable[..., Any], x: NDArray[np.float64]) -> Node:
    """The entries of a Python function with several values, as a vector."""

    variables, node = _recorded(lambda y: [f(y)], x)
    node = moves.flat(node)
    weights = np.random.default_rng(0).uniform(1, 2, node.size)
    mixed = Function(variables, products.dot(weights, node))
    _require_agreement(lambda y: weights @ np.ravel(f(y)), mixed, x)
    return node


def _require_agreement(f: Callable[..., Any], function: Function, x: NDArray[np.float64]) -> None:
    generator = np.random.default_rng(0)
    _compare(f, function, x, generator, is_given=True)
    for step in _STEPS:
        move = step * (np.abs(x) + step) * generator.standard_normal(x.shape)
        for beside in (x + move, x - move):
            _compare(f, function, np.asarray(beside), generator, is_given=False)


def _recorded(
    f: Callable[..., Any], x: NDArray[np.float64], *, is_literal: bool = False
) -> tuple[Node, Node]:
    """The variables and the value. Only where f fails as it is does a copy run, with stand-ins."""
    variables = TracedVariables("variables", shape=x.shape)
    variables.may_convert = False
    with suppress(InputError):
        value = _value(_called(f, Expression(variables, variables)), x.size)
        if not variables.was_converted:  # f may have caught the refusal
            return variables, lift(value)
    variables.may_convert = True

    def literal() -> Node:
        result = _called(partial(call_rebound, f), Expression(variables, variables))
        return lift(_value(result, x.size))

    if is_literal:
        return variables, literal()
    try:
        return variables, _of_copy(f, variables, has_gradient=False)
    except InputError as error:
        refusal = error
    with suppress(InputError):  # code that insists on NumPy's own class of arrays
        return variables, literal()
    try:
        with np.errstate(all="ignore"):
            on_numbers = _called(f, x.copy())
    except InputError:
        raise refusal from None
    try:
        if _is_pair(on_numbers, x.size):
            return variables, _of_copy(f, variables, has_gradient=True)
    except InputError as error:
        refusal = error
    cause = refusal.__cause__
    if cause and (call := library_call(cause)):  # it works on numbers, so its own words mislead
        place = users_line(cause)
        raise InputError(f"{place}{call} cannot be traced: {advice_for(call)}") from cause
    raise refusal


def _of_copy(f: Callable[..., Any], variables: Node, *, has_gradient: bool) -> Node:
    """The value, which must be the same whichever way the `if`s of a gradient's code go."""
    filled, waiting, values = set[object](), [list[bool]()], []
    while waiting:
        run = Run(Expression(variables, variables), filled, has_gradient, waiting[-1])
        token = RUN.set(run)
        try:
            result = _called(partial(call_rebound, f), run.argument)
        except Rerun:
            continue
        finally:
            RUN.reset(token)
        values.append(lift(_value(result, variables.size)))
        if len(run.questions) > _MOST_CHOICES:
            raise InputError(f"{run.questions[0]}; or return the value without its gradient")
        if not are_equal(values[0], values[-1]):
            raise run.questions[0]
        made = waiting.pop()
        waiting += [[*made, *[False] * n, True] for n in range(len(run.questions) - len(made))]
    return values[0]


def _is_pair(result: Any, dimension: int) -> bool:
    """Whether this is (value, gradient), as for SciPy's jac=True."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        return False
    gradient = result[1]
    if isinstance(gradient, Untraced) or (isinstance(gradient, list) and holds_expression(result)):
        return True  # its size is checked on numbers
    return bool(np.size(gradient) == dimension and (isinstance(result, tuple) or np.ndim(gradient)))


def _value(result: Any, dimension: int) -> Any:
    if _is_pair(result, dimension):
        return result[0]
    if result is None or isinstance(result, tuple):
        raise InputError(
            f"the function must return one number, or it and its gradient, not {brief(result)}"
        )
    return result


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
        place = "" if isinstance(cause, PlacedError) else users_line(error, or_any=True)
        raise InputError(f"{place}{kind}{cause}{advice}") from error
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
        actual = _called(
            lambda y: np.asarray(_value(f(y), y.size), float).item(), point.copy(), advice
        )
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
