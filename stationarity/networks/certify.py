"""The verdict on a trained network: a proved stationary point nearby, or else a lower loss.

Training stops near kinks, not on them, so the gradient at the weights can be large although a
stationary point is close. Most networks are near none, and then the answer is a better network.
"""

import math
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.balls import Balls
from solvers.kernel.deadline import OutOfTime
from solvers.kernel.errors import InputError
from solvers.runtime.watchdog import enforce
from stationarity.functions.function import UNCONSTRAINED
from stationarity.near import tolerances
from stationarity.near.check import check_near, distance_bound
from stationarity.near.check.witness import Nearness
from stationarity.near.proving import improvement_witness
from stationarity.near.result import shown_values
from stationarity.near.saddles import second_order_descent
from stationarity.networks.check.witness import DeepWitness, enclose
from stationarity.networks.descent import descend
from stationarity.networks.models.deep import DeepNetwork, training_loss
from stationarity.networks.models.network import Objective
from stationarity.networks.models.training import Training, training_from
from stationarity.networks.result import NetworkResult
from stationarity.networks.search import Budget, Question, search
from stationarity.problems.notions import Notion, subdifferential_named

_METHODS = ("polish", "round", "paper")
_UNEXPLAINED = 4  # an epsilon so many times the residual is due to the kinks
_FITTED = 1e-6  # a cross-entropy below this leaves no sample on the wrong side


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
    descent_steps: int = 500,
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
        the slope of the loss around the weights, and the search goes on to rounding errors.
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
    if eps != 0:
        tolerances.positive(eps, "eps")
    if delta is not None and not 0 <= delta < math.inf:
        raise InputError(f"delta must be 0 or more, not {delta}")
    if method not in _METHODS:
        raise InputError(f"unknown method {method!r}; use {', '.join(_METHODS)}")
    if not descent_steps >= 0:
        raise InputError(f"descent_steps must be 0 or more, not {descent_steps}")
    started = time.perf_counter()
    with np.errstate(all="ignore"):
        question = _question(training, subdifferential_named(notion), method, eps, delta, timeout)
        result = _verdict(training, question, descent_steps)
    objective = "; ".join(filter(None, [result.objective, training.assumed]))
    return replace(result, objective=objective, seconds=round(time.perf_counter() - started, 6))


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


def _question(
    training: Training,
    notion: Notion,
    method: str,
    eps: float | None,
    delta: float | None,
    timeout: float | None,
) -> Question:
    """A tolerance that is None follows the problem. With no time to measure the slope, eps is 0."""
    network, objective = DeepNetwork.of(training.network), training.objective
    budget = Budget(timeout)
    function, x = training_loss(network, objective), network.parameters()
    # Weights of 0 are stationary but for the last bias, so only their own length is a scale.
    near, slope = tolerances.rounded(tolerances.NEAR * (math.hypot(*x) or 1.0)), 0.0
    if eps is None:
        with suppress(OutOfTime):
            measure = partial(tolerances.slope_scale, function, x, near, budget.proof)
            slope = enforce(measure, budget.proof)
    small = tolerances.rounded(tolerances.SMALL * slope)
    asked = float(small if eps is None else eps), float(near if delta is None else delta)
    given = eps is not None, delta is not None
    return Question(network, objective, function, x, notion, method, *asked, *given, budget)


def _verdict(training: Training, question: Question, steps: int) -> NetworkResult:
    result, lowest = search(training.network, question)
    result = replace(result, value_at_x=float(question.function(question.x)))
    budget, notes = question.budget, [*training.notes, *result.notes]
    if result.witness is not None and result.epsilon <= question.eps:
        result = replace(result, verdict=Nearness.NEAR_STATIONARY)
        if question.method == "polish":
            with suppress(OutOfTime):
                result = enforce(partial(_with_saddle, result, question, training), budget.end)
    else:
        result = replace(result, witness=None)
        improve = partial(_improved, result, question, training, lowest, steps)
        try:
            result = enforce(improve, budget.end) if steps else result
        except OutOfTime:
            notes.append(budget.proof_stopped)
    if result.verdict == Nearness.UNKNOWN:
        notes.append(_shortfall(result, question.objective))
    return replace(result, notes=tuple(dict.fromkeys(notes)))


def _improved(
    result: NetworkResult, question: Question, training: Training, start: Floats, steps: int
) -> NetworkResult:
    """Descend from the lowest point that the search saw, which may have got past some kinks."""
    function, x, budget = question.function, question.x, question.budget
    points = [descend(function, start, steps, budget.descent), start]
    if np.array_equal(x, x.astype(np.float32)):  # so that loading the weights rounds nothing
        points = [point.astype(kind).astype(float) for point in points for kind in ("f4", "f8")]
    for point in points:
        asked = question.eps, question.delta
        proof = improvement_witness(function, UNCONSTRAINED, x, point, asked, budget.end)
        if proof is not None and check_near(function, proof, budget.end).valid:
            before, after = (function(Balls.of(y)) for y in (x, proof.point))
            value_at_x, value_at_point = shown_values(before, after, is_lower=True)
            return replace(
                result,
                verdict=Nearness.IMPROVABLE,
                witness=DeepWitness(question.objective, proof),
                point=training.named(proof.point),
                value_at_x=value_at_x,
                value_at_point=value_at_point,
                loss_drop=float((before - after).lower()),
            )
    return result


def _with_saddle(result: NetworkResult, question: Question, training: Training) -> NetworkResult:
    witness, deadline = result.witness, question.budget.end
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
    lower = training.named(saddle.point)
    return replace(result, saddle=True, saddle_point=lower, saddle_drop=saddle.drop)


def _shortfall(result: NetworkResult, objective: Objective) -> str:
    is_entropy = objective.loss.name == "softmax" or "softplus" in objective.loss.formula
    is_penalised = objective.weight_decay or objective.l1_penalty
    if is_entropy and not is_penalised and abs(result.value_at_x) < _FITTED:
        return (
            "the data are fitted, and this loss falls as the weights grow, so no minimiser may "
            "exist; train with weight decay, or give an eps such as 1e-6"
        )
    residual = math.hypot(*result.layer_residuals.values())
    if result.layer_residuals and residual < result.epsilon / _UNEXPLAINED:
        return "the point lies on kinks whose slopes the proof could not pin down; try a larger eps"
    return (
        "no slope below eps was proved within delta, and no lower loss beyond it; try a larger "
        "delta, more descent_steps, or an eps above the best epsilon found"
    )
