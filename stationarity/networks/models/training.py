"""Put a model, its data and the options together into a network and an objective."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError
from stationarity.networks.models.criteria import criterion_from
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.model_graph.stored import Stored
from stationarity.networks.models.network import Network, Objective, finite_array
from stationarity.networks.models.sklearn_model import SklearnModel, is_sklearn_model
from stationarity.networks.models.torch_module import is_torch_module, network_from_torch
from stationarity.networks.models.weights import from_arrays, load_weights

_WITH_LABELS = ("logistic", "softmax", "hinge", "multi_margin")


class ObjectiveOptions(TypedDict, total=False):
    """What a user says about the objective. `certify_network` explains each; None is unsaid."""

    loss: object
    loss_reduction: str | None
    weight_decay: float | None
    decay_biases: bool
    sample_weight: Any
    leak: float | None
    l1_penalty: float | None


@dataclass(frozen=True)
class Training:
    network: Network | DeepNetwork
    objective: Objective
    notes: list[str]


def stored_from(model: Any, leak: float | None = None, X: Any = None) -> Stored:
    """The network of a file, a fitted scikit-learn model, a torch module or named arrays.

    A torch module does not declare its input, so the shape of the data `X` helps.
    """
    if isinstance(model, str | os.PathLike):
        stored = load_weights(model, leak)
    elif isinstance(model, Stored):
        stored = model
    elif isinstance(model, Network | DeepNetwork):
        stored = Stored(model)
    elif isinstance(model, Mapping):
        stored = from_arrays(model, leak)
    elif is_torch_module(model):
        stored = network_from_torch(model, X)
    elif is_sklearn_model(model):
        stored = Stored(SklearnModel.unwrap(model).network)
    else:
        raise InputError(
            "expected a weights file, a Network, a fitted scikit-learn MLP or a torch module, "
            f"not {type(model).__name__}"
        )
    network = stored.network
    own = [network.leak] if isinstance(network, Network) else network.leaks or [0.0]
    if leak is not None and own != [leak]:
        raise InputError(f"leak is {leak}, but the model's own is {', '.join(map(str, own[:4]))}")
    return stored


def training_from(model: Any, X: Any, y: Any, **options: Unpack[ObjectiveOptions]) -> Training:
    """What the options leave unsaid comes from the model, if it is scikit-learn's."""
    loss, loss_reduction = options.get("loss"), options.get("loss_reduction")
    weight_decay, decay_biases = options.get("weight_decay"), options.get("decay_biases", False)
    sample_weight, l1_penalty = options.get("sample_weight"), options.get("l1_penalty") or 0.0
    stored = stored_from(model, options.get("leak"), X)
    notes = list(stored.notes)
    fitted = SklearnModel.unwrap(model) if is_sklearn_model(model) else None
    if X is not None and sample_weight is None and "sample_weight" in stored.data:
        notes.append("the model's sample weights are not used, as other data is given")
    X, y, weights = samples_from(stored, fitted, X, y, sample_weight)
    if fitted is not None:
        notes += fitted.notes()
        loss, loss_reduction = fitted.criterion(loss, loss_reduction)
        if weight_decay is None and len(y):
            weight_decay = fitted.weight_decay(np.ones(len(y)) if weights is None else weights)
    if loss is not None:
        chosen, loss_reduction, torch_loss = criterion_from(stored, loss, loss_reduction)
    if loss is None or loss_reduction is None or weight_decay is None:
        raise InputError(
            "weights do not say what they were trained on, so give the loss, the loss reduction "
            "(mean or sum) and the weight decay (0 for none)"
        )
    penalty = "weight decay" if weight_decay else "the L1 penalty" if l1_penalty else None
    if penalty and (folded := stored.in_weights or (decay_biases and stored.in_biases)):
        raise InputError(
            f"{folded[0]} stands between the stored weights and those of a plain linear layer, so "
            f"{penalty} would penalise other numbers than in training; that is not supported"
        )
    targets = targets_from(y, chosen.name, stored.network.output_size, notes)
    objective = Objective(
        X,
        targets if torch_loss is None else torch_loss.targets(targets, y, weights),
        chosen,
        loss_reduction,
        float(weight_decay),
        decay_biases,
        weights,
        float(l1_penalty),
    )
    objective.require_fit(stored.network)
    return Training(stored.network, objective, notes)


def samples_from(
    stored: Stored, fitted: SklearnModel | None, X: Any, y: Any, sample_weight: Any
) -> tuple[Floats, Any, Floats | None]:
    """What the first linear layer sees, with the labels and the sample weights."""
    if X is None and y is None:
        X, y = stored.data.get("X"), stored.data.get("y")
        sample_weight = stored.data.get("sample_weight") if sample_weight is None else sample_weight
    if X is None or y is None:
        raise InputError("the training data is needed, both X and y (--data)")
    if fitted is not None:
        X, y = fitted.features(X), fitted.targets(y)
    rows = finite_array(X, "X")
    if not (rows.ndim and rows.size):
        rows = np.zeros((0, 0))
    rows = rows[:, None] if rows.ndim == 1 else rows  # images keep their shape, which is checked
    rows = stored.features(rows)
    if fitted is not None and len(rows):
        fitted.require_forward_pass(rows)
    return (
        rows,
        y,
        None if sample_weight is None else finite_array(sample_weight, "sample_weight", 1),
    )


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
    if values.ndim not in (1, 2) or not values.size:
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
