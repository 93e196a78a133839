"""Certify trained ReLU networks, after training or during it."""

from typing import Any

from solvers.kernel.errors import InputError
from stationarity.networks.certify import NetworkResult, certify
from stationarity.networks.models.training import ObjectiveOptions, training_from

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
    l1_penalty: float = 0,
    delta: float = DEFAULT_DELTA,
    eps: float | None = None,
    notion: str = "clarke",
    method: str = "polish",
    timeout: float | None = None,
) -> NetworkResult:
    """Find the most nearly stationary point within `delta` of the weights, and prove it.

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
    decay_biases : bool
        Whether that norm, and the L1 penalty, cover the biases.
    sample_weight : array_like, optional
        A weight of 0 or more for each sample.
    leak : float, optional
        The activation's slope below zero, for a file that stores none.
    l1_penalty : float
        The objective adds this times the sum of the weights' absolute values.
    delta : float
        How far from the weights to look, in the Euclidean norm.
    eps : float, optional
        Stop at the first witness this good, and report a worse one unverified.
    notion : {"clarke", "frechet", "limiting"}
        Which subdifferential is meant.
    method : {"polish", "round", "paper"}
        Round onto nearby kinks and take Newton steps; only round; or use Tian and So's rounding.
    timeout : float, optional
        Seconds for the search and the proof together.

    Returns
    -------
    NetworkResult
        The bounds, and their witness if `verified`. Read its `notes`: they say where the objective
        may differ from the one that was trained.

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
    >>> result.verified, result.epsilon < 1e-9, result.delta < 0.001
    (True, True, True)
    """
    options = ObjectiveOptions(
        loss=loss,
        loss_reduction=loss_reduction,
        weight_decay=weight_decay,
        decay_biases=decay_biases,
        sample_weight=sample_weight,
        leak=leak,
        l1_penalty=l1_penalty,
    )
    training = training_from(model, X, y, **options)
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

    Parameters
    ----------
    X, y : array_like
        The training data.
    eps, delta : float
        Stop once a point within `delta` is proved to have a subgradient of norm at most `eps`.
    every : int
        Only every `every`-th call looks at the model; the others are false.
    **options
        Further options of `certify_network`.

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
