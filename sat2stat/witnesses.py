"""Check a witness against the model, the data and the objective that a user has."""

from typing import Any

import numpy as np

from sat2stat.loaders.sklearn_model import SklearnModel, is_sklearn_model
from sat2stat.loaders.training import stored_from, training_from
from solvers.errors import InputError
from stationarity.checker import Check
from stationarity.checker.witness import check_witness
from stationarity.networks.losses import loss_from
from stationarity.networks.witness import Witness


def check_network_witness(
    model: Any,
    witness: Witness,
    X: Any = None,
    y: Any = None,
    *,
    loss: object = None,
    loss_reduction: str | None = None,
    weight_decay: float | None = None,
    decay_biases: bool = False,
    sample_weight: Any = None,
    leak: float | None = None,
) -> Check:
    """A witness stores its data and objective, but overrules nothing that is known without it."""
    claimed, stored = witness.objective, stored_from(model, leak)
    if stored.network.leak != witness.near.leak:
        return Check(
            False,
            f"the witness is for the leak {witness.near.leak}, but the model's is "
            f"{stored.network.leak}; give the leak if the model's file stores none",
        )
    has_data = X is not None or y is not None or "X" in stored.data
    if has_data:
        given = training_from(
            model,
            X,
            y,
            loss=claimed.loss.name,
            loss_reduction="sum",
            weight_decay=0,
            sample_weight=sample_weight,
            leak=leak,
        ).objective
        if not (np.array_equal(given.X, claimed.X) and np.array_equal(given.y, claimed.y)):
            return Check(False, "the witness is for other data")
        if not np.array_equal(given.weights, claimed.weights):
            return Check(False, "the witness is for other sample weights")
    elif sample_weight is not None:
        raise InputError("sample weights need the data X and y that they weigh")
    if is_sklearn_model(model):
        fitted = SklearnModel.unwrap(model)
        loss, loss_reduction = loss or fitted.loss, loss_reduction or "mean"
        if weight_decay is None:
            weight_decay = fitted.weight_decay(claimed.weights)
    states_biases = decay_biases or weight_decay is not None
    for name, known, own in (
        ("loss", None if loss is None else loss_from(loss).name, claimed.loss.name),
        ("loss reduction", loss_reduction, claimed.reduction),
        ("weight decay", weight_decay, claimed.weight_decay),
        ("decay of biases", decay_biases if states_biases else None, claimed.decay_biases),
    ):
        if known is not None and known != own:
            return Check(False, f"the witness's {name} is {own}, not {known}")
    outcome = check_witness(stored.network, witness)
    if outcome and not has_data:
        return Check(True, f"{outcome.reason}, on the witness's own data")
    return outcome
