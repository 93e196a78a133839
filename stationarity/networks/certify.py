"""The verdict on a trained network: a proved stationary point nearby, or else a lower loss.

Training stops near kinks, not on them, so the gradient at the weights can be large although a
stationary point is close. Most networks are near none, and then the answer is a better network.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.balls import Balls
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError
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
from stationarity.networks.models.network import Network
from stationarity.networks.models.training import Training, training_from
from stationarity.networks.question import DESCENT_STEPS, Budget, Options, Question
from stationarity.networks.result import NetworkResult
from stationarity.problems.notions import subdifferential_named

Naming = Callable[[Floats], dict[str, Floats]]

_UNEXPLAINED = 4  # an epsilon so many times the residual is due to the kinks


def certify_network(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    loss: object = None,
    loss_reduction: str | None = None,
    weight_decay: float | None = None,
    decay_biases: bool | None = None,
    optimizer: Any = None,
    sample_weight: Any = None,
    leak: float | None = None,
    l1_penalty: float = 0,
    delta: float | None = None,
    eps: float | None = None,
    notion: str = "clarke",
    method: str = "polish",
    timeout: float | None = None,
    descent_steps: int = DESCENT_STEPS,
) -> NetworkResult:
    """Prove that a stationary point is near the weights, or else find weights with a lower loss.

    Parameters
    ----------
    model : scikit-learn MLP or Pipeline, torch module, Network or path
        The trained network. A fitted scikit-learn model brings its objective; the others need
        `loss`, `loss_reduction` and `weight_decay`.
    X, y : array_like, optional
        The training data, a row for each sample. A weights file may hold them instead.
    loss : str, function or torch loss, optional
        "squared", "mse", "logistic", "softmax", "l1", "huber", "huber:0.5", "smooth_l1", "hinge",
        "multi_margin", or a formula or function of `out` and `y`. One of torch's loss objects
        brings its own reduction.
    loss_reduction : {"mean", "sum"}, optional
        How the samples' losses are combined.
    weight_decay : float, optional
        The objective adds this times half the squared norm of the weights.
    decay_biases : bool, optional
        Whether that norm, and the L1 penalty, cover the biases. It is needed where it matters,
        unless scikit-learn's model or the optimizer says so.
    optimizer : torch optimizer, optional
        The one that trained the module. It says which parameters are trained, and their decay.
    sample_weight : array_like, optional
        A weight of 0 or more for each sample.
    leak : float, optional
        The activation's slope below zero, for a file that stores none.
    l1_penalty : float
        The objective adds this times the sum of the weights' absolute values.
    delta : float, optional
        The Euclidean distance that counts as near. By default, 0.001 of the weights' length.
    eps : float, optional
        The subgradient norm that counts as small; the search stops there. By default it follows
        the slope of the loss around the weights, and the search goes as low as it can.
    notion : {"clarke", "frechet", "limiting"}
        Which subdifferential is meant.
    method : {"polish", "round", "paper"}
        Round onto nearby kinks and take Newton steps; only round; or use Tian and So's rounding.
    timeout : float, optional
        Seconds for the search and the proof together.
    descent_steps : int
        How many gradients to spend on lowering the loss. With 0, no verdict is "improvable".

    Returns
    -------
    NetworkResult
        Its `verdict` is "near-stationary", "improvable" or "unknown". Only the first is true.

    Raises
    ------
    InputError
        If the model has a step that is not supported, the data does not fit it, or the objective
        is incomplete.

    References
    ----------
    Tian and So, "Testing Stationarity Concepts for ReLU Networks" (2023), Section 5.

    Examples
    --------
    >>> from sat2stat import Network, certify_network
    >>> network = Network(W=[[1.001]], U=[[1.0]])
    >>> result = certify_network(
    ...     network, [[1], [2]], [1, 2], loss="squared", loss_reduction="sum", weight_decay=0
    ... )
    >>> print(result.verdict, result.epsilon < 1e-9, result.delta < 0.001)
    near-stationary True True
    """
    training = training_from(
        model,
        X,
        y,
        loss=loss,
        loss_reduction=loss_reduction,
        weight_decay=weight_decay,
        decay_biases=decay_biases,
        optimizer=optimizer,
        sample_weight=sample_weight,
        leak=leak,
        l1_penalty=l1_penalty,
    )
    options = Options(eps, delta, subdifferential_named(notion), method, timeout, descent_steps)
    return _verdict(training, options)


class StoppingRule:
    """Call it with the model after each step; it is true once the model is near-stationary.

    Parameters
    ----------
    X, y : array_like
        The training data.
    eps, delta : float, optional
        Stop once a point within `delta` is proved to have a subgradient of norm at most `eps`.
        The defaults are those of `certify_network`.
    every : int
        Only every `every`-th call looks at the model; the others are false.
    **options
        Further options of `certify_network`. Here `descent_steps` is 0 unless it is given.

    Attributes
    ----------
    result : NetworkResult or None
        What the latest look found.

    Raises
    ------
    InputError
        If `every` is below 1. A call raises what `certify_network` does.

    Examples
    --------
    >>> from sat2stat import Network, StoppingRule
    >>> objective = {"loss": "squared", "loss_reduction": "sum", "weight_decay": 0}
    >>> stop = StoppingRule([[1]], [1], eps=1e-6, delta=0.01, every=1, **objective)
    >>> stop(Network([[2]], [[1]])), stop(Network([[1.001]], [[1]]))
    (False, True)
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        eps: float | None = None,
        delta: float | None = None,
        every: int = 100,
        **options: Any,
    ) -> None:
        if every < 1:
            raise InputError(f"every must be 1 or more, not {every}")
        self.result: NetworkResult | None = None
        self._arguments = {"X": X, "y": y, "eps": eps, "delta": delta, "descent_steps": 0} | options
        self._every, self._calls = every, 0

    def __call__(self, model: Any) -> bool:
        self._calls += 1
        if self._calls % self._every:
            return False
        self.result = certify_network(model, **self._arguments)
        return self.result.verified


@np.errstate(all="ignore")
def _verdict(training: Training, options: Options) -> NetworkResult:
    network, objective, named = training.network, training.objective, training.named
    started, budget = time.perf_counter(), Budget(options.timeout)
    general = DeepNetwork.of(network) if isinstance(network, Network) else network
    function, x = training_loss(general, objective), general.parameters()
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
        notes=tuple(dict.fromkeys([*training.notes, *result.notes, *reasons])),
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
