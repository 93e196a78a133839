"""Check a witness against the model, the data and the objective that a user has.

A witness stores its own data and objective, and the checker proves its claim for those. That is a
claim about the user's problem only if the two agree. So each part that the user states, or that the
model holds, must equal the witness's. The answer spells out the objective that was checked.
"""

from typing import Any, Unpack

import numpy as np

from solvers.kernel.errors import InputError
from stationarity.exact.check import Check, Invalid, require
from stationarity.networks.check.deep_witness import DeepWitness, check_deep_witness
from stationarity.networks.check.witness import check_witness
from stationarity.networks.check.witness_file import Witness
from stationarity.networks.models.criteria import criterion_from
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.losses import Loss, loss_from
from stationarity.networks.models.network import Network
from stationarity.networks.models.sklearn_model import SklearnModel, is_sklearn_model
from stationarity.networks.models.training import (
    ObjectiveOptions,
    samples_from,
    stored_from,
    targets_from,
)


def check_network_witness(
    model: Any,
    witness: Witness | DeepWitness,
    X: Any = None,
    y: Any = None,
    **options: Unpack[ObjectiveOptions],
) -> Check:
    """A witness stores its data and objective, but overrules nothing that is known without it."""
    loss, loss_reduction = options.get("loss"), options.get("loss_reduction")
    weight_decay, l1_penalty = options.get("weight_decay"), options.get("l1_penalty")
    decay_biases, sample_weight = options.get("decay_biases", False), options.get("sample_weight")
    claimed, stored = witness.objective, stored_from(model, options.get("leak"), X)
    fitted = SklearnModel.unwrap(model) if is_sklearn_model(model) else None
    if fitted is not None:
        loss, loss_reduction = fitted.criterion(loss, loss_reduction)
        if weight_decay is None:
            weight_decay = fitted.weight_decay(claimed.weights)
    stated, torch_loss, outputs = None, None, claimed.y.shape[1]
    if loss is not None:
        if isinstance(loss, str) and loss_from(loss).is_averaged:  # if the samples are
            loss_reduction = loss_reduction or claimed.reduction
        stated, loss_reduction, torch_loss = criterion_from(stored, loss, loss_reduction)
    has_data = X is not None or y is not None or "X" in stored.data
    if sample_weight is not None and not has_data:
        raise InputError("sample weights need the data X and y that they weigh")
    try:
        if has_data:
            rows, labels, weights = samples_from(stored, fitted, X, y, sample_weight)
            targets = targets_from(labels, claimed.loss.name, stored.network.output_size, [])
            if torch_loss is not None and torch_loss.name == claimed.loss.name:
                targets = torch_loss.targets(targets, labels, weights)
            same_data = np.array_equal(rows, claimed.X) and np.array_equal(targets, claimed.y)
            require(same_data, "the witness is for other data")
            require(
                np.array_equal(np.ones(len(rows)) if weights is None else weights, claimed.weights),
                "the witness is for other sample weights",
            )
        _require_same("loss reduction", loss_reduction, claimed.reduction)
        if stated is not None:
            _require_same("loss", stated.name, claimed.loss.name)
            _require_same(
                "loss", _combination(stated, outputs), _combination(claimed.loss, outputs)
            )
        _require_same("weight decay", weight_decay, claimed.weight_decay)
        if l1_penalty is not None or weight_decay is not None:
            _require_same("L1 penalty", l1_penalty or 0.0, claimed.l1_penalty)
        if decay_biases or weight_decay is not None or l1_penalty:
            _require_same("decay of biases", decay_biases, claimed.decay_biases)
        outcome = _checked(stored.network, witness)
        require(outcome.valid, outcome.reason)
    except Invalid as error:
        return Check(False, str(error))
    notes = list(stored.notes)
    if stored.squash is not None and claimed.loss.name not in ("logistic", "softmax"):
        notes.append(f"out is the value before {stored.squash.name}")
    reason = outcome.reason if has_data else f"{outcome.reason}, on the witness's own data"
    return Check(True, "; ".join([reason, *notes]))


def _checked(network: Network | DeepNetwork, witness: Witness | DeepWitness) -> Check:
    if isinstance(witness, DeepWitness):
        deep = DeepNetwork.of(network) if isinstance(network, Network) else network
        return check_deep_witness(deep, witness)
    if isinstance(network, Network):
        return check_witness(network, witness)
    return Check(False, "it is for another architecture, with one hidden layer")


def _require_same(name: str, known: object, claimed: object) -> None:
    require(known is None or known == claimed, f"the witness's {name} is {claimed}, not {known}")


def _combination(loss: Loss, outputs: int) -> str:
    return f"{'averaged' if loss.is_averaged and outputs > 1 else 'summed'} over the outputs"
