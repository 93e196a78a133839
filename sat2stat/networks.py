"""Certify trained two-layer networks, after training or during it."""

from typing import Any

from sat2stat.loaders.training import training_from
from solvers.kernel.errors import InputError
from stationarity.networks.certify import NetworkResult, certify

DEFAULT_DELTA = 0.03


def certify_network(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    loss: object = None,
    loss_reduction: str | None = None,
    weight_decay: float | None = None,
    decay_biases: bool = False,
    sample_weight: Any = None,
    leak: float | None = None,
    delta: float = DEFAULT_DELTA,
    eps: float | None = None,
    notion: str = "clarke",
    method: str = "polish",
    timeout: float | None = None,
) -> NetworkResult:
    """Find the most nearly stationary point within `delta` of the weights, and prove it.

    `model` is a fitted scikit-learn MLP or Pipeline, whose objective is inferred; or a torch
    module, a `Network`, or a weights file, which need `loss`, `loss_reduction` and
    `weight_decay`. `loss` is a name, a formula, a function, or one of torch's loss objects,
    which brings its own reduction. With `eps`, the search stops at the first witness that good,
    and a worse one is reported unverified. `method` is "polish", "round" or "paper". `timeout`
    covers the search and the proof. Read the result's `notes`: they say where the objective may
    differ from the one that was trained.
    """
    training = training_from(
        model,
        X,
        y,
        loss=loss,
        loss_reduction=loss_reduction,
        weight_decay=weight_decay,
        decay_biases=decay_biases,
        sample_weight=sample_weight,
        leak=leak,
    )
    return certify(
        training.network,
        training.objective,
        delta=delta,
        eps=eps,
        notion=notion,
        method=method,
        timeout=timeout,
        notes=training.notes,
    )


class StoppingRule:
    """Call it with the model after each step; it is true once (eps, delta) is verified.

    It looks at every `every`-th call. Other options are those of `certify_network`, and
    `result` holds the latest result.
    """

    def __init__(
        self, X: Any, y: Any, *, eps: float, delta: float, every: int = 100, **options: Any
    ) -> None:
        if every < 1:
            raise InputError(f"every must be 1 or more, not {every}")
        self.result: NetworkResult | None = None
        self._arguments = {"X": X, "y": y, "eps": eps, "delta": delta, **options}
        self._every, self._calls = every, 0

    def __call__(self, model: Any) -> bool:
        self._calls += 1
        if self._calls % self._every:
            return False
        self.result = certify_network(model, **self._arguments)
        return self.result.verified and self.result.epsilon <= self._arguments["eps"]
