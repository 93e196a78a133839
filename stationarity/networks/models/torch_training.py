"""What torch's autograd, optimizers and loss objects say about the objective."""

import copy
import math
import sys
from collections.abc import Set
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError
from stationarity.functions.expression import variables
from stationarity.networks.models.deep import gradient_of
from stationarity.networks.models.graph import Value
from stationarity.networks.models.losses import OF_CLASSES, Loss
from stationarity.networks.models.network import finite_array
from stationarity.networks.models.reading import LoadedModel, Probe, Reading

# Each loss's class, its function in torch.nn.functional, and our name for it.
_LOSSES = [
    ("MSELoss", "mse_loss", "mse"),
    ("BCELoss", "binary_cross_entropy", "logistic"),
    ("BCEWithLogitsLoss", "binary_cross_entropy_with_logits", "softplus(out) - y * out"),
    ("SoftMarginLoss", "soft_margin_loss", "softplus(-y * out)"),
    ("PoissonNLLLoss", "poisson_nll_loss", "exp(out) - y * out"),
    ("CrossEntropyLoss", "cross_entropy", "softmax"),
    ("NLLLoss", "nll_loss", "softmax"),
    ("L1Loss", "l1_loss", "l1"),
    ("HuberLoss", "huber_loss", "huber"),
    ("SmoothL1Loss", "smooth_l1_loss", "smooth_l1"),
    ("MultiMarginLoss", "multi_margin_loss", "multi_margin"),
]
_NAMES = {kind: name for kind, _, name in _LOSSES}
_FUNCTIONS = {function: kind for kind, function, _ in _LOSSES}
# The last step that a model may have under each loss; any, if the loss is not listed.
_ENDINGS: dict[str, list[str | None]] = {
    "BCELoss": ["sigmoid"],
    "NLLLoss": ["log_softmax"],
    "CrossEntropyLoss": [None, "log_softmax"],
    "MultiMarginLoss": [None],
}
_BROADCASTING = ["MSELoss", "L1Loss", "HuberLoss", "SmoothL1Loss"]
_BROADCASTING += ["PoissonNLLLoss", "SoftMarginLoss"]
_RESHAPES = ("squeeze", "unsqueeze", "view", "reshape", "flatten", "ravel", "float", "double")
# Without decoupled decay, these come to rest only where the gradient, with the decay, vanishes.
_OPTIMIZERS = ["SGD", "ASGD", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "SparseAdam", "RMSprop"]
_OPTIMIZERS += ["Adagrad", "Adadelta", "Rprop", "LBFGS", "Adafactor", "Muon"]
_DECOUPLED = ("AdamW", "Adafactor", "Muon")


def array_of(tensor: Any) -> Any:
    plain = tensor.detach().cpu()
    return np.array((plain.double() if plain.is_floating_point() else plain).numpy())


def reached_by_autograd(module: Any, start: Any, optimised: Set[str] | None) -> dict[str, Any]:
    """A parameter that gets no gradient, being frozen, detached or unused, does not even decay."""
    torch, parameters = sys.modules["torch"], dict(module.named_parameters())
    if not parameters:
        return {}
    free = {
        name: tensor
        for name, tensor in parameters.items()
        if tensor.requires_grad and (optimised is None or name in optimised)
    }
    try:
        with torch.enable_grad():
            total = module(start.clone()).sum()
            is_live = free and total.requires_grad
            found = (
                torch.autograd.grad(total, [*free.values()], allow_unused=True) if is_live else ()
            )
    except RuntimeError as error:
        raise InputError(f"autograd fails on the module: {str(error)[:200]}") from None
    reached = {name: free[name] for name, g in zip(free, found, strict=False) if g is not None}
    if not reached:
        raise InputError("no parameter of the module is trained: autograd reaches none of them")
    return reached


def require_same_gradient(
    module: Any,
    trained: dict[str, Any],
    batch: Probe,
    like: Any,
    reading: Reading,
    output: Value,
    stored: LoadedModel,
) -> None:
    """Compare the network's outputs and gradient with autograd's.

    Training ends where the gradient is small and on kinks, which hides differences and makes false
    ones. So the outputs get random weights, and the parameters are moved, a little and a lot.
    """
    torch, network, squash, norm = (
        sys.modules["torch"],
        stored.general,
        stored.squash,
        np.linalg.norm,
    )
    random, saved = np.random.default_rng(0), {name: p.data for name, p in trained.items()}
    rows, allowed = stored.features(batch.rows), min(8 * math.sqrt(reading.precision), 0.25)
    outputs = network.outputs(variables(len(network.parameters())), rows)

    def difference(spread: float) -> str | None:
        for name, weights in saved.items():
            noise = (np.abs(array_of(weights)).mean() or 0.1) * random.normal(size=weights.shape)
            trained[name].data = weights + weights.new_tensor(spread * noise)
        point = np.concatenate([array_of(trained[name]).ravel() for name in network.arrays])
        raw = network.outputs(point, rows)
        ours, shares = raw if squash is None else squash.apply(raw), random.normal(size=raw.shape)
        with torch.enable_grad():
            out = module(torch.tensor(batch.tensor).to(like))
            seeds = out.new_tensor(reading.laid_out(output, shares)).reshape(out.shape)
            theirs = torch.autograd.grad(out, [*trained.values()], seeds, allow_unused=True)
        if norm(reading.laid_out(output, ours) - array_of(out).ravel()) > allowed * norm(ours):
            return "at other weights, the module's own forward pass differs from the one read"
        flat = whole = gradient_of((outputs * shares).sum(), point)[1]
        if squash is not None:
            flat = gradient_of((outputs * squash.pull(ours, shares)).sum(), point)[1]
        gradient = network.named(flat)
        for name, given in zip(trained, theirs, strict=True):
            found, own = 0.0 if given is None else array_of(given), gradient.get(name, 0.0)
            if norm(found - own) > allowed * norm(own) + 16 * reading.precision * norm(whole):
                return f"autograd's gradient in {name} is not that of the layers read"
        return None

    try:
        for spread in (1e-3, 0.5):
            # Rounding may put a sample across a kink at one point; a fault shows at all.
            if difference(spread) and difference(spread) and (fault := difference(spread)):
                raise InputError(
                    f"{fault}; training followed something else than the derivative of forward, "
                    "as with detach, no_grad, a gradient hook or a custom backward"
                )
    finally:
        for name, weights in saved.items():
            trained[name].data = weights
        module(like.clone())  # pruning keeps the weights of the last pass


def decays_from(optimizer: Any, module: Any, *, is_overruled: bool) -> dict[str, float]:
    """The weight decay of each parameter that the optimizer moves.

    Decoupled decay is no part of any objective; it is left out if the user states one.
    """
    kind, names = type(optimizer).__name__, {id(p): name for name, p in module.named_parameters()}
    if kind not in _OPTIMIZERS or not type(optimizer).__module__.startswith("torch.optim"):
        raise InputError(
            f"the optimizer {kind} is not one of torch's {', '.join(_OPTIMIZERS)}; leave it out, "
            "and give the weight decay"
        )
    decays = {}
    for group in optimizer.param_groups:
        if not (group["lr"] or group.get("initial_lr")):  # a schedule may end at 0
            continue
        if group.get("maximize"):
            raise InputError(f"{kind} has maximize=True; give the negated loss, without it")
        decay = float(group.get("weight_decay", 0) + group.get("lambd", 0))
        if decay and (kind in _DECOUPLED or group.get("decoupled_weight_decay")):
            if not is_overruled:
                raise InputError(
                    f"{kind}'s decoupled weight decay is the gradient of no penalty, so training "
                    "had no objective; to judge the loss alone, give weight_decay=0"
                )
            decay = 0.0
        for weights in group["params"]:
            if id(weights) in names:
                decays[names[id(weights)]] = decay
            elif weights.requires_grad:
                raise InputError(
                    f"the optimizer trains a tensor of shape {tuple(weights.shape)} that is no "
                    "parameter of the module"
                )
    return decays


class _Applied(NamedTuple):
    """One of torch's losses, and the shapes of the outputs and targets that it was given."""

    criterion: Any
    shapes: list[tuple[int, ...]]


class _LossArgument:
    """Stands for `out` or `y` in a function that only reshapes them for one of torch's losses."""

    def __init__(self, role: str, tensor: Any) -> None:
        self.role, self.tensor = role, tensor

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "size"):
            return getattr(self.tensor, name)
        if name not in (*_RESHAPES, "long"):
            raise AttributeError(name)
        role = f"whole {self.role}" if name == "long" else self.role
        return lambda *xs, **options: _LossArgument(
            role, getattr(self.tensor, name)(*xs, **options)
        )

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, given: Any = (), options: Any = None) -> Any:
        kind, roles = _FUNCTIONS.get(function.__name__), [getattr(x, "role", "") for x in given]
        takes_labels = _NAMES.get(kind or "") in OF_CLASSES
        if not kind or not (
            roles == ["out", "y"] or (takes_labels and roles == ["out", "whole y"])
        ):
            return NotImplemented
        settings = {name: value for name, value in (options or {}).items() if value is not None}
        criterion = getattr(sys.modules["torch"].nn, kind)(**settings)
        return _Applied(criterion, [tuple(x.shape) for x in given])


def torch_criterion(loss: Any, shapes: list[tuple[int, ...]], *, must_pair: bool) -> Any:
    """The one of torch's loss objects that the loss is, or only calls; else None.

    `shapes` are those of the outputs and the targets, which `must_pair` forbids to broadcast.
    """
    if type(loss).__module__.startswith("torch.nn."):
        found = _Applied(loss, shapes)
    elif callable(loss) and "torch" in sys.modules:
        out, y = (sys.modules["torch"].empty(shape, device="meta") for shape in shapes)
        try:
            found = loss(_LossArgument("out", out), _LossArgument("y", y))
        except Exception:  # any other function fails on these, and is traced instead
            return None
    else:
        return None
    if not isinstance(found, _Applied):
        return None
    if must_pair and type(found.criterion).__name__ in _BROADCASTING:
        require_paired(*found.shapes)
    return found.criterion


def require_paired(outputs: tuple[int, ...], targets: tuple[int, ...]) -> None:
    if len(outputs) != len(targets) and outputs[0] > 1:
        raise InputError(
            f"the loss gets outputs of shape {outputs} and targets of shape {targets}, so it "
            "compares every output with every target; if training matched them one to one, give "
            f"y the shape {outputs}"
        )


@dataclass(frozen=True)
class TorchLoss:
    name: str
    reduction: str
    criterion: Any

    @classmethod
    def read(cls, criterion: Any, ending: str | None) -> "TorchLoss":
        kind = type(criterion).__name__
        if kind not in _NAMES:
            raise InputError(f"the loss {kind} is not one of torch's {', '.join(_NAMES)}")
        if ending not in _ENDINGS.get(kind, [ending]):
            needed = _ENDINGS[kind][0] or "logits"
            raise InputError(
                f"{kind} needs a model that ends in {needed}, not {ending or 'logits'}"
            )
        given = getattr(criterion, "pos_weight", None)
        positive = np.unique(finite_array(1 if given is None else given, "pos_weight")).tolist()
        for option, is_set in (
            ("reduction", criterion.reduction not in ("mean", "sum")),
            (
                "weight",
                _NAMES[kind] != "softmax" and getattr(criterion, "weight", None) is not None,
            ),
            ("pos_weight", len(positive) > 1),
            ("ignore_index", getattr(criterion, "ignore_index", -1) >= 0),
            ("log_input", not getattr(criterion, "log_input", True)),
            ("p", getattr(criterion, "p", 1) != 1),
            ("margin", getattr(criterion, "margin", 1) != 1),
        ):
            if is_set:
                raise InputError(f"this {option} of {kind} is not supported")
        name = _NAMES[kind]
        if positive != [1]:
            name = f"{positive[0]!r} * y * softplus(-out) + (1 - y) * softplus(out)"
        elif kind == "BCEWithLogitsLoss" and ending is None:
            name = "logistic"
        elif kind == "HuberLoss":
            name += f":{float(criterion.delta)!r}"
        elif kind == "SmoothL1Loss":
            name = f"{name}:{float(criterion.beta)!r}" if criterion.beta else "l1"
        return cls(name, criterion.reduction, criterion)

    def require_same(self, loss: Loss, targets: Floats, given: Any, ending: str | None) -> None:
        """Compare the loss and its gradient with autograd's, on the targets and random outputs."""
        torch, raw = sys.modules["torch"], np.random.default_rng(0).normal(size=targets.shape)
        is_labels = loss.name in OF_CLASSES and np.size(given) == len(raw)
        y = torch.tensor(targets.argmax(axis=1) if loss.name in OF_CLASSES else targets)
        if loss.name == "softmax":
            y = torch.tensor(finite_array(given, "y"))
            y = y.long().ravel() if is_labels else y
        with torch.inference_mode(False), torch.enable_grad():
            out = start = torch.tensor(raw, requires_grad=True)
            if ending is not None:
                out = start.sigmoid() if ending == "sigmoid" else getattr(start, ending)(1)
            theirs = copy.deepcopy(self.criterion).double().cpu()(out, y.clone())
            slopes = torch.autograd.grad(theirs, start)[0].numpy().ravel()
        each = loss.expression(variables(raw.size).reshape(*raw.shape), targets)
        value, gradient = gradient_of(getattr(each, self.reduction)(), raw.ravel())
        if not (
            np.isclose(value, theirs.item(), 1e-6)
            and np.linalg.norm(gradient - slopes) <= 1e-6 * np.linalg.norm(slopes)
        ):
            raise InputError(
                f"{type(self.criterion).__name__} or its gradient differs from the {loss} that it "
                f"is read as: it gives {theirs.item():.7g} on a test input, not {value:.7g}"
            )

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
