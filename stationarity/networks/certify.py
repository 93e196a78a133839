"""The robust test: search near a trained network for a witness, prove it, and say what is left.

Training stops near kinks, not on them, so the gradient at the weights can be large although a
stationary point is close. Only what ball arithmetic has enclosed is reported as verified.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError
from solvers.runtime.watchdog import enforce
from stationarity.near.check import distance_bound
from stationarity.near.saddles.second_order import second_order_descent
from stationarity.networks.any_depth import certify_any_depth
from stationarity.networks.check.deep_witness import DeepWitness
from stationarity.networks.check.witness import enclose
from stationarity.networks.goal import Clock, Goal
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.network import Network, Objective
from stationarity.networks.models.training_loss import training_loss
from stationarity.networks.network_result import CurvePoint, NetworkResult
from stationarity.networks.settling import Fall
from stationarity.networks.shallow import certify_shallow
from stationarity.problems.notions import Notion

__all__ = ["METHODS", "CurvePoint", "NetworkResult", "certify"]  # old pickles look here

METHODS = ("polish", "round", "paper")
_STATIONARY = 1e-6  # for each unit of sample weight: success, where no eps is given
_MOST = 0.8  # of the squared residual, that the arrays named in a note hold
_UNEXPLAINED = 4  # an epsilon so many times the residual is due to the kinks


def certify(
    network: Network | DeepNetwork,
    objective: Objective,
    *,
    delta: float,
    notion: str = "clarke",
    method: str = "polish",
    eps: float | None = None,
    timeout: float | None = None,
    notes: Sequence[str] = (),
) -> NetworkResult:
    """With `eps`, stop at the first witness that good, and prove none that is worse."""
    goal, clock = Goal(delta, Notion.named(notion), eps), Clock(timeout)
    started = time.perf_counter()
    if not (math.isfinite(delta) and delta >= 0):
        raise InputError(f"delta must be 0 or more, not {delta}")
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}; use {', '.join(METHODS)}")
    general = DeepNetwork.of(network) if isinstance(network, Network) else network
    if isinstance(network, Network) and objective.is_smooth:
        result, fall = certify_shallow(network, objective, goal, method, clock)
    else:
        result, fall = certify_any_depth(general, objective, goal, method, clock)
    advice: list[str] = []
    if not result.epsilon <= (_STATIONARY * objective.total_weight if eps is None else eps):
        advice = _advice(result, fall, delta)
    elif result.witness is not None and method == "polish":
        with suppress(OutOfTime), np.errstate(all="ignore"):
            result = enforce(lambda: _with_saddle(result, general, objective, clock.end), clock.end)
    return replace(
        result,
        notes=(*notes, *result.notes, *advice),
        loss_drop=fall.drop,
        seconds=round(time.perf_counter() - started, 6),
    )


def _with_saddle(
    result: NetworkResult, network: DeepNetwork, objective: Objective, deadline: Deadline
) -> NetworkResult:
    witness, function = result.witness, training_loss(network, objective)
    assert witness is not None
    if isinstance(witness, DeepWitness):
        point, slopes = witness.proof.point.astype(float), witness.proof.slopes
        spread = distance_bound(point, witness.proof.point, witness.proof.radius)
    else:
        point, slopes = DeepNetwork.of(witness.near).parameters(), None
        spread = enclose(witness.near, witness, deadline).delta
    if (saddle := second_order_descent(function, point, slopes, spread, deadline)) is None:
        return result
    return replace(
        result, saddle=True, saddle_point=network.named(saddle.point), saddle_drop=saddle.drop
    )


def _advice(result: NetworkResult, fall: Fall, delta: float) -> list[str]:
    """Why nothing small was certified, as far as the search saw."""
    advice = []
    if fall.drop > 0:
        beyond = (
            "and goes on falling: train longer, or raise delta"
            if fall.goes_on
            else "and the search did not come to rest: train longer, with a falling learning rate"
        )
        advice.append(f"the loss still falls by {fall.drop:.1e} within delta = {delta:g}, {beyond}")
    ranked = sorted(result.layer_residuals.items(), key=lambda pair: -pair[1])
    squares = np.cumsum([size**2 for _, size in ranked])
    if ranked and 0 < squares[-1] < math.inf:
        count = int(np.searchsorted(squares, _MOST * squares[-1])) + 1
        if math.sqrt(squares[-1]) < result.epsilon / _UNEXPLAINED:
            advice.append("the point lies on kinks whose slopes the proof could not pin down")
        else:
            holders = ", ".join(f"{name} ({size:.1e})" for name, size in ranked[:count])
            advice.append(f"most of the remaining slope is in {holders}")
    return advice
