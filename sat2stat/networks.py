"""Certify trained ReLU networks, after training or during it."""

from typing import Any

from solvers.kernel.errors import InputError
from stationarity.networks.certify import certify
from stationarity.networks.models.training import ObjectiveOptions, training_from
from stationarity.networks.options import DESCENT_STEPS, Options
from stationarity.networks.result import NetworkResult
from stationarity.problems.notions import Notion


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
    options = ObjectiveOptions(
        loss=loss,
        loss_reduction=loss_reduction,
        weight_decay=weight_decay,
        decay_biases=decay_biases,
        optimizer=optimizer,
        sample_weight=sample_weight,
        leak=leak,
        l1_penalty=l1_penalty,
    )
    training = training_from(model, X, y, **options)
    asked = Options(eps, delta, Notion.named(notion), method, timeout, descent_steps)
    return certify(training.network, training.objective, asked, training.notes, training.named)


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
