"""Networks from torch modules. torch is imported only by the user."""

import copy
import sys
from typing import Any

import numpy as np

from solvers.errors import InputError
from stationarity.networks.model import Network, finite_array


def is_torch_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def network_from_torch(module: Any) -> Network:
    """Read the two linear layers, and confirm on probe inputs that `forward` is the network.

    So it does not matter whether the ReLU is a layer or a function call.
    """
    torch = sys.modules["torch"]
    owners = [part for part in module.modules() if list(part.parameters(recurse=False))]
    if len(owners) != 2 or not all(isinstance(part, torch.nn.Linear) for part in owners):
        kinds = ", ".join(type(part).__name__ for part in owners)
        raise InputError(
            f"the module's layers are {kinds or 'none'}; only two linear layers with one ReLU "
            "between them can be certified"
        )
    probe = copy.deepcopy(module).cpu().double().eval()
    layers = [part for part in probe.modules() if isinstance(part, torch.nn.Linear)]
    # Generic weights, so that dead neurons cannot hide another activation.
    generator = np.random.default_rng(0)
    with torch.no_grad():
        for parameter in probe.parameters():
            parameter.copy_(torch.from_numpy(generator.normal(size=tuple(parameter.shape))))
        for first, second in ((0, 1), (1, 0)):
            if (leak := _leak_if_same(probe, layers[first], layers[second], torch)) is not None:
                return _network(owners[first], owners[second], leak)
    raise InputError(
        "the module does not compute linear -> ReLU or leaky ReLU -> linear; leave a final "
        "softmax or sigmoid to the loss"
    )


def _network(first: Any, second: Any, leak: float) -> Network:
    return Network(first.weight, second.weight, first.bias, second.bias, leak)


def _leak_if_same(module: Any, first: Any, second: Any, torch: Any) -> float | None:
    if first.out_features != second.in_features:
        return None
    generator = np.random.default_rng(1)
    inputs = generator.normal(size=(48, first.in_features)) * np.logspace(-1, 2, 48)[:, None]
    plain, half = (_network(first, second, leak)(inputs) for leak in (0, 0.5))
    try:
        outputs = finite_array(module(torch.from_numpy(inputs)), "output").reshape(plain.shape)
    except (RuntimeError, TypeError, ValueError):
        return None
    below = 2 * (half - plain)
    leak = round(float(np.vdot(below, outputs - plain) / (np.vdot(below, below) or 1)), 10)
    declared = [p.negative_slope for p in module.modules() if isinstance(p, torch.nn.LeakyReLU)]
    leak = next((slope for slope in declared if abs(slope - leak) < 1e-9), leak) + 0.0
    return (
        leak if 0 <= leak < 1 and np.allclose(outputs, plain + leak * below, 1e-8, 1e-6) else None
    )
