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
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.losses import Loss, loss_from
from stationarity.networks.models.network import Network
from stationarity.networks.models.sklearn_model import SklearnModel, is_sklearn_model
from stationarity.networks.models.stored import Stored
from stationarity.networks.models.training import (
    ObjectiveOptions,
    criterion_from,
    decay_from,
    samples_from,
    stored_from,
    targets_from,
)

_FOLDED = "folded weights, which are computed from the trained ones"


def check_network_witness(
    model: Any,
    witness: Witness | DeepWitness,
    X: Any = None,
    y: Any = None,
    **options: Unpack[ObjectiveOptions],
) -> Check:
    """A witness stores its data and objective, but overrules nothing that is known without it."""
    loss, loss_reduction = options.get("loss"), options.get("loss_reduction")
    l1_penalty, sample_weight = options.get("l1_penalty"), options.get("sample_weight")
    stored = stored_from(model, options.get("leak"), X, options.get("optimizer"))
    claimed, fitted = witness.objective, None
    if is_sklearn_model(model):
        fitted = SklearnModel.unwrap(model)
        loss, loss_reduction = fitted.criterion(loss, loss_reduction)
    stated, torch_loss, outputs = None, None, claimed.y.shape[1]
    if loss is not None:
        if isinstance(loss, str) and loss_from(loss).is_averaged:  # if the samples are
            loss_reduction = loss_reduction or claimed.reduction
        stated, loss_reduction, torch_loss = criterion_from(stored, loss, loss_reduction)
    has_data = X is not None or y is not None or "X" in stored.data
    if sample_weight is not None and not has_data:
        raise InputError("sample weights need the data X and y that they weigh")
    own_decay = None if fitted is None else fitted.weight_decay(claimed.weights)
    try:
        if has_data:
            rows, labels, weights, own_decay = samples_from(stored, fitted, X, y, sample_weight)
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
            if claimed.loss.name != f"({stated.name} / 1)":  # as the first witnesses spell np.mean
                _require_same("loss", stated.name, claimed.loss.name)
            _require_same(
                "loss", _combination(stated, outputs), _combination(claimed.loss, outputs)
            )
        weight_decay, decay_biases, decays = decay_from(model, stored, own_decay, options)
        theirs = claimed.decays or claimed.weight_decay
        _require_same("weight decay", decays or weight_decay, theirs)
        if l1_penalty is not None or weight_decay is not None:
            _require_same("L1 penalty", l1_penalty or 0.0, claimed.l1_penalty)
        if weight_decay or l1_penalty:
            decay_biases = decay_biases or False  # a stated penalty covers no more than is said
        if (claimed.weight_decay or claimed.l1_penalty) and stored.general.biases:
            covered = (
                "set for each array" if claimed.decays and not decays else claimed.decay_biases
            )
            _require_same("decay of biases", decay_biases, covered)
        outcome = _checked(stored, witness)
        require(outcome.valid, outcome.reason)
    except Invalid as error:
        return Check(False, str(error))
    notes = list(stored.notes)
    if stored.squash is not None and claimed.loss.name not in ("logistic", "softmax"):
        notes.append(f"out is the value before {stored.squash.name}")
    reason = outcome.reason if has_data else f"{outcome.reason}, on the witness's own data"
    return Check(True, "; ".join([reason, *notes]))


def _checked(stored: Stored, witness: Witness | DeepWitness) -> Check:
    """A witness may also be about products of the trained weights, if nothing penalises those."""
    network, claimed = stored.network, witness.objective
    if claimed.decays is not None and isinstance(witness, DeepWitness):
        network = stored.general
    is_folded = stored.folded is not None and (
        isinstance(witness, Witness)
        or np.array_equal(witness.proof.x, DeepNetwork.of(stored.folded).parameters())
    )
    network = stored.folded if is_folded and stored.folded else network
    is_folded = is_folded or bool(stored.computed)
    if is_folded and (claimed.weight_decay or claimed.l1_penalty or claimed.decays):
        return Check(False, f"its weight decay or L1 penalty is on {_FOLDED}")
    if isinstance(witness, DeepWitness):
        deep = DeepNetwork.of(network) if isinstance(network, Network) else network
        outcome = check_deep_witness(deep, witness)
    elif isinstance(network, Network):
        outcome = check_witness(network, witness)
    else:
        return Check(False, "it is for another architecture: two plain layers, both trained")
    return Check(True, f"{outcome.reason}, in {_FOLDED}") if outcome and is_folded else outcome


def _require_same(name: str, known: object, claimed: object) -> None:
    require(known is None or known == claimed, f"the witness's {name} is {claimed}, not {known}")


def _combination(loss: Loss, outputs: int) -> str:
    return f"{'averaged' if loss.is_averaged and outputs > 1 else 'summed'} over the outputs"
