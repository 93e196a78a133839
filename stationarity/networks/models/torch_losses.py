"""torch's loss objects, as losses of ours with the same value."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError
from stationarity.networks.models.network import finite_array

_NAMES = {
    "MSELoss": "mse",
    "BCELoss": "logistic",
    "BCEWithLogitsLoss": "softplus(out) - y * out",
    "SoftMarginLoss": "softplus(-y * out)",
    "PoissonNLLLoss": "exp(out) - y * out",
    "CrossEntropyLoss": "softmax",
    "NLLLoss": "softmax",
    "L1Loss": "l1",
    "HuberLoss": "huber",
    "SmoothL1Loss": "smooth_l1",
    "MultiMarginLoss": "multi_margin",
}
# The last step that a model may have under each loss; any, if the loss is not listed.
_ENDINGS: dict[str, list[str | None]] = {
    "BCELoss": ["sigmoid"],
    "NLLLoss": ["log_softmax"],
    "CrossEntropyLoss": [None, "log_softmax"],
    "MultiMarginLoss": [None],
}


@dataclass(frozen=True)
class TorchLoss:
    name: str
    reduction: str
    criterion: Any

    @classmethod
    def read(cls, criterion: Any, ending: str | None) -> "TorchLoss":
        kind = type(criterion).__name__
        if kind not in _NAMES or not type(criterion).__module__.startswith("torch.nn."):
            raise InputError(f"the loss {kind} is not one of torch's {', '.join(_NAMES)}")
        if ending not in _ENDINGS.get(kind, [ending]):
            needed = _ENDINGS[kind][0] or "logits"
            raise InputError(
                f"{kind} needs a model that ends in {needed}, not {ending or 'logits'}"
            )
        for option, is_set in (
            ("reduction", criterion.reduction not in ("mean", "sum")),
            (
                "weight",
                _NAMES[kind] != "softmax" and getattr(criterion, "weight", None) is not None,
            ),
            ("pos_weight", getattr(criterion, "pos_weight", None) is not None),
            ("ignore_index", getattr(criterion, "ignore_index", -1) >= 0),
            ("log_input", not getattr(criterion, "log_input", True)),
            ("p", getattr(criterion, "p", 1) != 1),
            ("margin", getattr(criterion, "margin", 1) != 1),
        ):
            if is_set:
                raise InputError(f"this {option} of {kind} is not supported")
        name = _NAMES[kind]
        if kind == "BCEWithLogitsLoss" and ending is None:
            name = "logistic"
        elif kind == "HuberLoss":
            name += f":{float(criterion.delta)!r}"
        elif kind == "SmoothL1Loss":
            name = f"{name}:{float(criterion.beta)!r}" if criterion.beta else "l1"
        return cls(name, criterion.reduction, criterion)

    def targets(self, y: Floats, given: Any, weights: Floats | None) -> Floats:
        """Label smoothing and class weights, which the cross-entropy's targets can carry."""
        if self.name != "softmax":
            return y
        if self.criterion.ignore_index in finite_array(given, "y"):
            raise InputError("y holds the loss's ignore_index; leave those samples out")
        smoothing = getattr(self.criterion, "label_smoothing", 0)
        smooth: Floats = y * (1 - smoothing) + smoothing / y.shape[1]
        if self.criterion.weight is None:
            return smooth
        classes = finite_array(self.criterion.weight, "the loss's weight", 1)
        if len(classes) != y.shape[1] or weights is not None:
            raise InputError(
                "the loss's weight needs one entry for each class, and no sample_weight"
            )
        # With labels, torch's mean divides by their total weight; with rows, by their number.
        if self.reduction == "mean" and np.shape(given) != y.shape:
            classes = classes / np.mean(y @ classes)
        return smooth * classes
