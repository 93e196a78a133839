"""The verdict on a trained network: a proved stationary point nearby, or else a lower loss.

Training stops near kinks, not on them, so the gradient at the weights can be large although a
stationary point is close. Most networks are near none, and then the answer is a better network.
"""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.balls import Balls
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.runtime.watchdog import enforce
from stationarity.functions.function import Function
from stationarity.near import tolerances
from stationarity.near.check import distance_bound
from stationarity.near.check.witness import Nearness
from stationarity.near.result import shown_values
from stationarity.near.saddles import second_order_descent
from stationarity.networks import any_depth, descent, two_layer
from stationarity.networks.check.deep_witness import DeepWitness
from stationarity.networks.check.witness import enclose
from stationarity.networks.models.deep import DeepNetwork, training_loss
from stationarity.networks.models.network import Network, Objective
from stationarity.networks.options import Budget, Options
from stationarity.networks.result import NetworkResult, Question

Naming = Callable[[Floats], dict[str, Floats]]

_UNEXPLAINED = 4  # an epsilon so many times the residual is due to the kinks


@np.errstate(all="ignore")
def certify(
    network: Network | DeepNetwork,
    objective: Objective,
    options: Options,
    notes: Sequence[str] = (),
    named: Naming | None = None,
) -> NetworkResult:
    """`named` turns flat parameters into the model's own arrays."""
    started, budget = time.perf_counter(), Budget(options.timeout)
    general = DeepNetwork.of(network) if isinstance(network, Network) else network
    function, x = training_loss(general, objective), general.parameters()
    named = named or general.named
    asked = _tolerances(function, x, options, budget.proof)
    question = Question(general, objective, function, options, *asked)
    if isinstance(network, Network) and objective.is_smooth:
        result, lowest = two_layer.search(network, question, budget)
    else:
        result, lowest = any_depth.search(question, budget)
    result = replace(result, value_at_x=float(function(x)))
    if result.witness is not None and result.epsilon <= question.eps:
        result = replace(result, verdict=Nearness.NEAR_STATIONARY)
        if options.method == "polish":
            with suppress(OutOfTime):
                result = enforce(
                    lambda: _with_saddle(result, question, named, budget.end), budget.end
                )
    else:
        result = replace(result, witness=None)
        try:
            result = enforce(lambda: _improved(result, question, lowest, named, budget), budget.end)
        except OutOfTime:
            result = replace(result, notes=(*result.notes, budget.proof_stopped))
    reasons = [_shortfall(result)] if result.verdict == Nearness.UNKNOWN else []
    return replace(
        result,
        notes=tuple(dict.fromkeys([*notes, *result.notes, *reasons])),
        seconds=round(time.perf_counter() - started, 6),
    )


def _tolerances(
    function: Function, x: Floats, options: Options, deadline: Deadline
) -> tuple[float, float]:
    """If there is no time to measure the slope, only 0 counts as small."""
    # Weights of 0 are stationary but for the last bias, so only their own length is a scale.
    near, slope = tolerances.rounded(tolerances.NEAR * (math.hypot(*x) or 1.0)), 0.0
    if options.eps is None:
        with suppress(OutOfTime):
            slope = enforce(lambda: tolerances.slope_scale(function, x, near, deadline), deadline)
    eps = tolerances.rounded(tolerances.SMALL * slope) if options.eps is None else options.eps
    return float(eps), float(near if options.delta is None else options.delta)


def _improved(
    result: NetworkResult, question: Question, lowest: Floats | None, named: Naming, budget: Budget
) -> NetworkResult:
    """Descend from the lowest point that the search saw, which may have got past some kinks."""
    function, x, steps = question.function, question.x, question.options.descent_steps
    if not steps:
        return result
    start = x if lowest is None else lowest
    end = descent.descend(function, start, steps, budget.descent)
    for point in end, start:
        proof = descent.proved(function, x, point, question.eps, question.delta, budget.end)
        if proof is not None:
            before, after = (function(Balls.of(y)) for y in (x, proof.point))
            value_at_x, value_at_point = shown_values(before, after, is_lower=True)
            return replace(
                result,
                verdict=Nearness.IMPROVABLE,
                witness=DeepWitness(question.objective, proof),
                point=named(proof.point),
                value_at_x=value_at_x,
                value_at_point=value_at_point,
                loss_drop=float((before - after).lower()),
            )
    return result


def _with_saddle(
    result: NetworkResult, question: Question, named: Naming, deadline: Deadline
) -> NetworkResult:
    witness = result.witness
    assert witness is not None
    if isinstance(witness, DeepWitness):
        point, slopes = witness.proof.point.astype(float), witness.proof.slopes
        spread = distance_bound(point, witness.proof.point, witness.proof.radius)
    else:
        point, slopes = DeepNetwork.of(witness.near).parameters(), None
        spread = enclose(witness.near, witness, deadline).delta
    saddle = second_order_descent(question.function, point, slopes, spread, deadline)
    if saddle is None:
        return result
    return replace(result, saddle=True, saddle_point=named(saddle.point), saddle_drop=saddle.drop)


def _shortfall(result: NetworkResult) -> str:
    residual = math.hypot(*result.layer_residuals.values())
    if result.layer_residuals and residual < result.epsilon / _UNEXPLAINED:
        return "the point lies on kinks whose slopes the proof could not pin down; try a larger eps"
    return "no slope below eps was proved within delta, and no lower loss beyond it"
