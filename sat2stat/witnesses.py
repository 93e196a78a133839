"""Check a witness against the model, the data and the objective that a user has."""

from typing import Any

import numpy as np

from sat2stat.loaders.criteria import criterion_from
from sat2stat.loaders.sklearn_model import SklearnModel, is_sklearn_model
from sat2stat.loaders.training import samples_from, stored_from, targets_from
from solvers.kernel.errors import InputError
from stationarity.checker import Check
from stationarity.checker.witness import check_witness
from stationarity.checker.witness_file import Witness
from stationarity.objectives.losses import Loss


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
    claimed, stored = witness.objective, stored_from(model, leak, X)
    if stored.network.leak != witness.near.leak:
        return Check(
            False,
            f"the witness is for the leak {witness.near.leak}, but the model's is "
            f"{stored.network.leak}; give the leak if the model's file stores none",
        )
    fitted = SklearnModel.unwrap(model) if is_sklearn_model(model) else None
    if fitted is not None:
        loss = loss or fitted.loss
        loss_reduction = loss_reduction or getattr(loss, "reduction", "mean")
        if weight_decay is None:
            weight_decay = fitted.weight_decay(claimed.weights)
    stated, torch_loss, outputs = None, None, claimed.y.shape[1]
    if loss is not None:
        if loss == "mse":  # how it combines outputs follows the reduction
            loss_reduction = loss_reduction or claimed.reduction
        stated, loss_reduction, torch_loss = criterion_from(stored, loss, loss_reduction)
    has_data = X is not None or y is not None or "X" in stored.data
    if has_data:
        rows, labels, weights = samples_from(stored, fitted, X, y, sample_weight)
        targets = targets_from(labels, claimed.loss.name, len(stored.network.U), [])
        if torch_loss is not None and torch_loss.name == claimed.loss.name:
            targets = torch_loss.targets(targets, labels, weights)
        if not (np.array_equal(rows, claimed.X) and np.array_equal(targets, claimed.y)):
            return Check(False, "the witness is for other data")
        if not np.array_equal(np.ones(len(rows)) if weights is None else weights, claimed.weights):
            return Check(False, "the witness is for other sample weights")
    elif sample_weight is not None:
        raise InputError("sample weights need the data X and y that they weigh")
    states_biases = decay_biases or weight_decay is not None
    for name, known, own in (
        ("loss reduction", loss_reduction, claimed.reduction),
        ("loss", stated and stated.name, claimed.loss.name),
        ("loss", stated and _combination(stated, outputs), _combination(claimed.loss, outputs)),
        ("weight decay", weight_decay, claimed.weight_decay),
        ("decay of biases", decay_biases if states_biases else None, claimed.decay_biases),
    ):
        if known is not None and known != own:
            return Check(False, f"the witness's {name} is {own}, not {known}")
    outcome = check_witness(stored.network, witness)
    if not outcome:
        return outcome
    notes = list(stored.notes)
    if stored.squash is not None and claimed.loss.name not in ("logistic", "softmax"):
        notes.append(f"out is the value before {stored.squash.name}")
    reason = outcome.reason if has_data else f"{outcome.reason}, on the witness's own data"
    return Check(True, "; ".join([reason, *notes]))


def _combination(loss: Loss, outputs: int) -> str:
    return f"{'averaged' if loss.is_averaged and outputs > 1 else 'summed'} over the outputs"
