"""Put a model, its data and the options together into a network and an objective."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.losses import OF_CLASSES, Loss, loss_from, traced
from stationarity.networks.models.network import Network, Objective, finite_array
from stationarity.networks.models.reading import LoadedModel
from stationarity.networks.models.sklearn_model import SklearnModel
from stationarity.networks.models.torch_module import is_torch_module, network_from_torch
from stationarity.networks.models.torch_training import (
    TorchLoss,
    decays_from,
    require_paired,
    torch_criterion,
)
from stationarity.networks.models.weights import from_arrays, load_weights

_WITH_LABELS = ("logistic", "softmax", "hinge", "multi_margin")


class ObjectiveOptions(TypedDict, total=False):
    """What a user says about the objective. `certify_network` explains each; None is unsaid."""

    loss: object
    loss_reduction: str | None
    weight_decay: float | None
    decay_biases: bool | None
    optimizer: Any
    sample_weight: Any
    leak: float | None
    l1_penalty: float | None


@dataclass(frozen=True)
class Training:
    network: Network | DeepNetwork
    objective: Objective
    notes: list[str]
    named: Callable[[Floats], dict[str, Floats]]
    """From the network's flat parameters to the model's own arrays."""
    assumed: str


class TrainingData(NamedTuple):
    rows: Floats
    """What the first trained layer sees."""
    labels: Any
    weights: Floats | None
    own_decay: float | None
    """scikit-learn's, which depends on them."""


class Decay(NamedTuple):
    """As in `Objective`; None is unsaid."""

    weight_decay: float | None
    decay_biases: bool | None
    decays: dict[str, float] | None = None


def read_model(
    model: Any, leak: float | None = None, X: Any = None, optimizer: Any = None
) -> LoadedModel:
    """The network of a file, a fitted scikit-learn model, a torch module or named arrays.

    A torch module does not declare its input, so the shape of the data `X` helps.
    """
    if optimizer is not None and not is_torch_module(model):
        raise InputError("an optimizer needs the torch module that it trained")
    if isinstance(model, str | os.PathLike):
        stored = load_weights(model, leak)
    elif isinstance(model, LoadedModel):
        stored = model
    elif isinstance(model, Network | DeepNetwork):
        stored = LoadedModel(model)
    elif isinstance(model, Mapping):
        stored = from_arrays(model, leak)
    elif is_torch_module(model):
        moved = None if optimizer is None else set(decays_from(optimizer, model, is_overruled=True))
        stored = network_from_torch(model, X, moved)
    elif fitted := SklearnModel.of(model):
        stored = fitted.stored
    else:
        raise InputError(
            "expected a weights file, a Network, a fitted scikit-learn MLP or a torch module, "
            f"not {type(model).__name__}"
        )
    if leak is not None and (own := stored.general.leaks or [0.0]) != [leak]:
        raise InputError(f"leak is {leak}, but the model's own is {', '.join(map(str, own[:4]))}")
    return stored


def training_from(model: Any, X: Any, y: Any, **options: Unpack[ObjectiveOptions]) -> Training:
    """What the options leave unsaid comes from a scikit-learn model, or from the optimizer."""
    loss, loss_reduction = options.get("loss"), options.get("loss_reduction")
    sample_weight, l1_penalty = options.get("sample_weight"), options.get("l1_penalty") or 0.0
    stored = read_model(model, options.get("leak"), X, options.get("optimizer"))
    if stored.computed:
        raise InputError(
            f"a layer uses {stored.computed[0]}, which is computed from the trained arrays, as by "
            "weight_norm or a mask in a file; its entries were not the variables of training"
        )
    if stored.doubt:
        raise InputError(stored.doubt)
    notes, fitted = list(stored.notes), SklearnModel.of(model)
    if X is not None and sample_weight is None and "sample_weight" in stored.data:
        notes.append("the model's sample weights are not used, as other data is given")
    X, y, weights, own_decay = samples_from(stored, fitted, X, y, sample_weight)
    weight_decay, decay_biases, decays = decay_from(model, stored, own_decay, options)
    if fitted is not None:
        loss, loss_reduction = fitted.criterion(loss, loss_reduction)
    if loss is not None:
        chosen, loss_reduction, torch_loss = criterion_from(
            stored, loss, loss_reduction, _shape_of(y)
        )
    if loss is None or loss_reduction is None or weight_decay is None:
        raise InputError(
            "weights do not say what they were trained on, so give the loss, the loss reduction "
            "(mean or sum) and the weight decay (0 for none)"
        )
    network = stored.network if decays is None else stored.general
    targets = targets_from(y, chosen.name, network.output_size, notes)
    objective = Objective(
        X,
        targets if torch_loss is None else torch_loss.targets(targets, y, weights),
        chosen,
        loss_reduction,
        float(weight_decay),
        False if decay_biases is None else decay_biases,
        weights,
        float(l1_penalty),
        decays,
    )
    objective.require_fit(network.input_size, network.output_size)
    has_penalty = l1_penalty or (weight_decay and not decays)
    if decay_biases is None and has_penalty and stored.general.biases:
        raise InputError(
            "say whether the penalty covers the biases: decay_biases=True (--decay-biases), as "
            "torch's optimizers have it, or decay_biases=False (--no-decay-biases)"
        )
    if torch_loss is not None:
        given = targets if np.prod(np.shape(y)) == targets.size else targets.argmax(axis=1)
        torch_loss.require_same(chosen, objective.y, given, stored.ending)
    named = stored.named if decays is None else stored.general.named
    return Training(network, objective, notes, named, stored.assumed)


def _shape_of(y: Any) -> tuple[int, ...]:
    try:
        return tuple(np.shape(y))
    except ValueError:
        raise InputError("y: expected rows of one length") from None


def decay_from(
    model: Any, stored: LoadedModel, own: float | None, options: ObjectiveOptions
) -> Decay:
    """From the options, the optimizer, or a scikit-learn model and its `own` decay."""
    stated, covers_biases = options.get("weight_decay"), options.get("decay_biases")
    if SklearnModel.of(model):
        return Decay(own if stated is None else stated, covers_biases or False)
    if (optimizer := options.get("optimizer")) is None:
        return Decay(stated, covers_biases)
    found, network = decays_from(optimizer, model, is_overruled=stated is not None), stored.general
    decays = {name: found.get(name, 0.0) for name in network.arrays}
    if not (largest := max(decays.values())):
        return Decay(stated or 0.0, covers_biases)  # a penalty may have been added to the loss
    if stated not in (None, largest):
        raise InputError(f"the weight decay is {stated}, but the optimizer's is {largest}")
    has_l1 = bool(options.get("l1_penalty"))
    for flag in (True, False):
        if all(d == largest * (flag or name not in network.biases) for name, d in decays.items()):
            is_unsaid = covers_biases is None and not has_l1
            if not network.biases or covers_biases == flag or is_unsaid:
                return Decay(largest, flag)
            if not has_l1:
                raise InputError(f"decay_biases is {covers_biases}, but the optimizer's is {flag}")
    return Decay(largest, covers_biases, decays)


def samples_from(
    stored: LoadedModel,
    fitted: SklearnModel | None,
    X: Any,
    y: Any,
    sample_weight: Any,
    count: int = 0,
) -> TrainingData:
    """If there are `count` samples, none is held out, whatever training did."""
    if X is None and y is None:
        X, y = stored.data.get("X"), stored.data.get("y")
        sample_weight = stored.data.get("sample_weight") if sample_weight is None else sample_weight
    if X is None or y is None:
        raise InputError("the training data is needed, both X and y (--data)")
    if fitted is not None:
        X = fitted.features(X)
    rows = finite_array(X, "X")
    if not (rows.ndim and rows.size):
        rows = np.zeros((0, 0))
    rows = rows[:, None] if rows.ndim == 1 else rows  # images keep their shape, which is checked
    rows = stored.features(rows)
    weights = None if sample_weight is None else finite_array(sample_weight, "sample_weight", 1)
    if fitted is None:
        return TrainingData(rows, y, weights, None)
    labels = fitted.targets(y)
    if not len(rows) or {len(labels), len(rows if weights is None else weights)} != {len(rows)}:
        return TrainingData(rows, labels, weights, 0.0)  # `Objective` refuses them, and says why
    fitted.require_forward_pass(rows)
    kept = np.arange(count) if count == len(rows) else fitted.trained_rows(rows, y, weights)
    weights = None if weights is None else weights[kept]
    decay = fitted.weight_decay(np.ones(len(kept)) if weights is None else weights)
    return TrainingData(rows[kept], labels[kept], fitted.batch_weights(len(kept), weights), decay)


def targets_from(y: Any, loss: str, outputs: int, notes: list[str]) -> Floats:
    """One column for each output. Class labels become indicators, or signs for the hinge."""
    targets = _columns(y, loss, outputs, notes)
    if loss != "hinge":
        return targets
    if not np.isin(targets, (0, 1)).all():
        raise InputError("y: the hinge loss needs class labels, such as 0 and 1, or -1 and 1")
    return 2 * targets - 1


def _columns(y: Any, loss: str, outputs: int, notes: list[str]) -> Floats:
    is_numeric = hasattr(y, "detach") or loss not in _WITH_LABELS
    values = np.asarray(finite_array(y, "y") if is_numeric else y)
    if not values.ndim or (values.ndim > 2 and loss in OF_CLASSES) or not values.size:
        raise InputError(
            f"y: expected one value or one row for each sample, not shape {values.shape}"
        )
    values = values.reshape(len(values), -1)
    if loss not in _WITH_LABELS:
        return values
    if loss == "softmax" and outputs < 2:
        raise InputError("softmax needs two outputs or more; for a single logit use logistic")
    if loss == "multi_margin" and outputs < 2:
        raise InputError("multi_margin needs two outputs or more; for a single one use hinge")
    is_text = values.dtype.kind in "USO" and isinstance(values.flat[0], str | bytes)
    numbers = None if is_text else finite_array(values, "y")
    if numbers is not None and numbers.shape[1] == outputs and (outputs > 1 or loss == "hinge"):
        numbers = (numbers + 1) / 2 if (np.abs(numbers) == 1).all() else numbers
    if numbers is not None and numbers.shape[1] == outputs and (np.abs(numbers - 0.5) <= 0.5).all():
        return numbers
    if values.shape[1] > 1 or (loss == "logistic" and outputs > 1):
        raise InputError(f"y: the {loss} loss needs {outputs} columns with values from 0 to 1")
    count = max(2, outputs)
    if numbers is not None and np.isin(numbers, np.arange(count)).all():
        return np.asarray(np.eye(count)[numbers[:, 0].astype(int)])
    classes, codes = np.unique(
        values.astype(str) if numbers is None else numbers, return_inverse=True
    )
    if len(classes) != count:
        raise InputError(
            f"y: has {len(classes)} different labels, but the network tells {count} apart"
        )
    notes.append(f"the labels {', '.join(map(str, classes[:12]))} are read as classes 0, 1, ...")
    return np.asarray(np.eye(count)[codes.ravel(), -outputs:])


def criterion_from(
    stored: LoadedModel, loss: object, reduction: str | None, given: tuple[int, ...] | None = None
) -> tuple[Loss, str | None, TorchLoss | None]:
    """The loss, the reduction over samples if it is known, and torch's loss if that was given.

    `given` is the shape of the targets, if the loss must not broadcast them.
    """
    each = (stored.network.output_size,) if stored.output_shape is None else stored.output_shape
    outputs = (given[0] if given else 1, *each)
    must_pair = bool(given) and stored.output_shape is not None
    if given and len(given) > 2 and (given != outputs or not must_pair):
        raise InputError(f"y has the shape {given}, but the model's outputs have {outputs}")
    torch_loss, own, over_outputs = None, None, None
    criterion = torch_criterion(loss, [outputs, given or outputs], must_pair=must_pair)
    if criterion is not None:
        torch_loss = TorchLoss.read(criterion, stored.ending)
        # torch reduces over the outputs as it does over the samples.
        loss, own, over_outputs = torch_loss.name, torch_loss.reduction, torch_loss.reduction
    elif callable(loss):
        loss, over_outputs, own = traced(loss)
        if given and must_pair:
            require_paired(outputs, given)
        if len(each) != 1 and over_outputs != own:
            raise InputError("the loss reduces one axis, which needs a row of outputs per sample")
    if torch_loss and reduction not in (None, own):
        raise InputError(f"the loss reduction is {reduction}, but the loss's own is {own}")
    chosen, reduction = _after_squash(stored, plain := loss_from(loss)), reduction or own
    over_outputs = over_outputs or (reduction if plain.is_averaged else None)
    if chosen.name not in OF_CLASSES and over_outputs is not None:
        chosen = chosen.combined(averaged=over_outputs == "mean")
    return chosen, reduction, torch_loss


def _after_squash(stored: LoadedModel, loss: Loss) -> Loss:
    """The logistic and softmax losses include their own last step."""
    if (squash := stored.squash) is None:
        return loss
    if loss.name == ("logistic" if squash.function == "sigmoid" else "softmax"):
        return loss
    if squash.function != "sigmoid" or loss.name in (*OF_CLASSES, "hinge"):
        raise InputError(
            f"the model ends in {squash.name}, which cannot be combined with the loss "
            f"{loss.name}; use the loss that includes it, or remove it"
        )
    if stored.is_squash_optional:
        raise InputError(
            f"the model has outputs before and after {squash.name}; keep the one that was trained"
        )
    text = re.sub(r"\bout\b", "(1 / (1 + exp(-out)))", loss.formula)
    return Loss(text, text)
