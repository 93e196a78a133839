"""Check a witness against the model, the data and the objective that a user has.

A witness stores its own data and objective, and the checker proves its claim for those. That is a
claim about the user's problem only if the two agree. So each part that the user states, or that the
model holds, must equal the witness's. The rest is the witness's to choose, and the answer spells it
out: the variables unless an optimizer states them, the sample weights, and the class weights.
"""

import os
from typing import Any, Unpack

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError
from stationarity.exact.check import Check, Invalid, require
from stationarity.networks.check.witness import (
    DeepWitness,
    Witness,
    check_deep_witness,
    check_witness,
)
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.losses import Loss, loss_from
from stationarity.networks.models.network import Network, finite_array
from stationarity.networks.models.reading import LoadedModel
from stationarity.networks.models.sklearn_model import SklearnModel
from stationarity.networks.models.torch_module import is_torch_module, network_from_torch
from stationarity.networks.models.training import (
    ObjectiveOptions,
    criterion_from,
    decay_from,
    read_model,
    samples_from,
    targets_from,
)
from stationarity.networks.models.weights import load_weights

_FOLDED = "folded weights, which are computed from the trained ones"


def check_network_witness(
    model: Any,
    witness: Witness | DeepWitness,
    X: Any = None,
    y: Any = None,
    **options: Unpack[ObjectiveOptions],
) -> Check:
    """A witness stores its data and objective, but overrules nothing that is known without it."""
    stored = read_model(model, options.get("leak"), X, options.get("optimizer"))
    outcome = _against(model, stored, witness, X, y, options)
    if outcome or options.get("optimizer") is not None:
        return outcome
    # Read the model again, with the witness's variables. A wrong guess of them proves nothing.
    arrays = trained = stored.general.arrays
    if is_torch_module(model):
        arrays = {name: finite_array(p, name) for name, p in model.named_parameters()}
    chosen = _variables_of(witness, arrays)
    if not chosen or set(chosen) == trained.keys():
        return outcome
    try:
        if is_torch_module(model):
            stored = network_from_torch(model, X, chosen=set(chosen))
        elif isinstance(model, str | os.PathLike):
            stored = load_weights(model, options.get("leak"), set(chosen))
        again = _against(model, stored, witness, X, y, options)
    except InputError:
        return outcome
    free = stored.general.arrays
    parts = [again.reason, f"the witness's variables are {', '.join(free)}"]
    if held := [name for name in trained if name not in free]:
        parts.append(f"it holds {', '.join(held)} fixed, which the model lets train")
    if freed := [name for name in free if name not in trained]:
        parts.append(f"it lets {', '.join(freed)} vary, which the model holds fixed")
    return Check(True, "; ".join(parts)) if again else outcome


def _variables_of(witness: Witness | DeepWitness, arrays: dict[str, Floats]) -> list[str]:
    """A witness stores no names, so the arrays are told by their numbers."""
    names: list[str] = []
    if isinstance(witness, DeepWitness):
        rest = witness.proof.x
        for name, array in arrays.items():
            if np.array_equal(rest[: array.size], array.ravel()):
                names.append(name)
                rest = rest[array.size :]
        return [] if len(rest) else names
    for near in witness.near.arrays().values():
        distances = {
            name: np.abs(np.sort(np.abs(array), None) - np.sort(np.abs(near), None)).max()
            for name, array in arrays.items()
            if array.size == near.size and name not in names
        }
        names += sorted(distances, key=distances.__getitem__)[:1]
    return names


def _against(
    model: Any,
    stored: LoadedModel,
    witness: Witness | DeepWitness,
    X: Any,
    y: Any,
    options: ObjectiveOptions,
) -> Check:
    loss, loss_reduction = options.get("loss"), options.get("loss_reduction")
    l1_penalty, sample_weight = options.get("l1_penalty"), options.get("sample_weight")
    claimed, fitted, notes = witness.objective, SklearnModel.of(model), list(stored.notes)
    if fitted is not None:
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
            rows, labels, weights, own_decay = samples_from(
                stored, fitted, X, y, sample_weight, len(claimed.X)
            )
            if fitted is not None and fitted.holds_out(len(rows)):
                notes.append("early_stopping trained on another number of samples than these")
            targets = targets_from(labels, claimed.loss.name, stored.network.output_size, [])
            if torch_loss is not None and torch_loss.name == claimed.loss.name:
                targets = torch_loss.targets(targets, labels, weights)
            if loss is None and (reweighted := _reweighting(targets, claimed.y, claimed.loss)):
                targets = claimed.y
                notes.append(reweighted)
            same_data = np.array_equal(rows, claimed.X) and np.array_equal(targets, claimed.y)
            require(same_data, "the witness is for other data")
            if not np.array_equal(
                np.ones(len(rows)) if weights is None else weights, claimed.weights
            ):
                in_file = X is None and "sample_weight" in stored.data
                is_unsaid = sample_weight is None and not in_file
                require(is_unsaid, "the witness is for other sample weights")
                require(bool(claimed.weights.all()), "the witness gives some samples the weight 0")
                own_decay = None if fitted is None else fitted.weight_decay(claimed.weights)
                notes.append(
                    f"the sample weights are the witness's own, from {claimed.weights.min():g} to "
                    f"{claimed.weights.max():g}"
                    + ("" if weights is None else ", not those of scikit-learn's uneven batches")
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
    notes += filter(None, [stored.assumed, (stored.doubt or "").partition(";")[0]])  # no advice
    if stored.squash is not None and claimed.loss.name not in ("logistic", "softmax"):
        notes.append(f"out is the value before {stored.squash.name}")
    reason = outcome.reason if has_data else f"{outcome.reason}, on the witness's own data"
    return Check(True, "; ".join([reason, *notes]))


def _checked(stored: LoadedModel, witness: Witness | DeepWitness) -> Check:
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
        outcome = check_deep_witness(DeepNetwork.of(network), witness)
    elif isinstance(network, Network):
        outcome = check_witness(network, witness)
    else:
        return Check(False, "it is for another architecture: two plain layers, both trained")
    return Check(True, f"{outcome.reason}, in {_FOLDED}") if outcome and is_folded else outcome


def _reweighting(targets: Floats, claimed: Floats, loss: Loss) -> str | None:
    """In words, the label smoothing and class weights that turn the targets into those claimed."""
    if loss.name != "softmax" or targets.shape != claimed.shape or (targets == claimed).all():
        return None
    count, column = targets.shape[1], np.ptp(claimed, axis=0).argmax()
    line = np.column_stack([targets[:, column], np.ones(len(targets))])
    slope, offset = np.linalg.lstsq(line, claimed[:, column])[0]
    with np.errstate(all="ignore"):
        smoothing = round(count * offset / (slope + count * offset), 13) + 0.0
        smooth = targets * (1 - smoothing) + smoothing / count
        classes = np.nan_to_num(claimed.sum(axis=0) / smooth.sum(axis=0), nan=1.0)
        fits = np.allclose(smooth * classes, claimed, rtol=1e-9, atol=0)
    if fits and 0 <= smoothing < 1 and classes.min() >= 0:
        shown = ", ".join(f"{weight:g}" for weight in classes)
        return f"the witness's loss has the label smoothing {smoothing:g} and class weights {shown}"
    return None


def _require_same(name: str, known: object, claimed: object) -> None:
    require(known is None or known == claimed, f"the witness's {name} is {claimed}, not {known}")


def _combination(loss: Loss, outputs: int) -> str:
    return f"{'averaged' if loss.is_averaged and outputs > 1 else 'summed'} over the outputs"
