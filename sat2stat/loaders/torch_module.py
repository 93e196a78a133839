"""Networks from torch modules. torch is imported only by the user.

One forward pass is recorded at the level of torch's own kernels, so it does not matter whether
a step is a layer, a function call, a hook or TorchScript.
"""

import importlib
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sat2stat.loaders.reading import PROBE_CELLS, Probe, Reading, unsupported
from sat2stat.loaders.signals import ZERO, Algebra, Constant, Signal, Value
from sat2stat.loaders.stored import Stored
from solvers.kernel.errors import InputError

_MOST_SHAPES = 12  # two layers suggest fewer; each costs a forward pass
_MOVES = {"view", "_unsafe_view", "reshape", "_reshape_alias", "t", "transpose", "permute", "flip"}
_MOVES |= {"squeeze", "unsqueeze", "expand", "slice", "select", "index", "index_select"}
_COPIES = {"clone", "alias", "detach", "lift_fresh", "_to_copy"}
_BLANKS = {"zeros_like", "ones_like", "full_like", "empty_like", "new_zeros", "new_ones"}
_BLANKS |= {"new_full", "new_empty"}


def _value(x: Any) -> Any:
    return Constant(x) if isinstance(x, int | float) else x


def _conv(do: Algebra, x: Any, kernel: Any, bias: Any, *settings: Any) -> Value:
    _, padding, dilation, transposed, _, groups = settings
    is_plain = not any(padding) and max(dilation) == groups == 1 and not transposed
    return do.convolve(x, kernel, bias, is_plain)


def _add(do: Algebra, a: Any, b: Any, alpha: float = 1) -> Value:
    return do.add(_value(a), do.multiply(_value(b), Constant(alpha)))


def _affine(do: Algebra, c: Any, a: Any, b: Any, beta: float = 1, alpha: float = 1) -> Value:
    return do.gemm(a, b, c, alpha, beta)


def _comparison(relation: Any) -> Callable[..., Value]:
    return lambda do, a, b: do.compare(relation, a, _value(b))


# Each rule takes the algebra and the kernel's arguments.
_RULES: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot"), Algebra.matmul),
    **dict.fromkeys(("addmm", "addmv", "baddbmm"), _affine),
    **dict.fromkeys(("convolution", "_convolution"), lambda do, *xs: _conv(do, *xs[:9])),
    "sum": lambda do, x, axes=None, keep=False, dtype=None: do.total(x, axes, keep),
    "add": _add,
    "sub": lambda do, a, b, alpha=1: _add(do, a, b, -alpha),
    "rsub": lambda do, a, b, alpha=1: _add(do, b, a, -alpha),
    "mul": lambda do, a, b: do.multiply(a, _value(b)),
    "div": lambda do, a, b: do.divide(a, _value(b)),
    "neg": Algebra.negate,
    "native_batch_norm": lambda do, x, *rest: do.normalise(
        x, [None] * 4 if rest[4] else rest[:4], rest[6]
    ),
    "relu": lambda do, x: do.maximum(x, ZERO),
    "leaky_relu": lambda do, x, slope=0.01: do.leaky(x, Constant(slope)),
    "_prelu_kernel": Algebra.leaky,
    "threshold": lambda do, x, level, fill: do.where(
        do.compare(np.greater, x, Constant(level)), x, Constant(fill)
    ),
    **dict.fromkeys(("maximum", "fmax"), Algebra.maximum),
    **dict.fromkeys(("minimum", "fmin"), Algebra.minimum),
    "clamp": lambda do, x, low=None, high=None: do.clip(x, _value(low), _value(high)),
    "clamp_min": lambda do, x, low: do.clip(x, _value(low), None),
    "clamp_max": lambda do, x, high: do.clip(x, None, _value(high)),
    "hardtanh": lambda do, x, low=-1, high=1: do.clip(x, _value(low), _value(high)),
    "abs": Algebra.absolute,
    **dict.fromkeys(("sign", "sgn"), Algebra.sign),
    "gt": _comparison(np.greater),
    "ge": _comparison(np.greater_equal),
    "lt": _comparison(np.less),
    "le": _comparison(np.less_equal),
    **dict.fromkeys(("bitwise_not", "logical_not"), lambda do, x: do.subtract(Constant(1.0), x)),
    "where": Algebra.where,
    "masked_fill": lambda do, x, mask, fill: do.where(mask, _value(fill), x),
    "sigmoid": lambda do, x: do.squash("sigmoid", x),
    "_softmax": lambda do, x, axis, _: do.squash("softmax", x, axis),
    "_log_softmax": lambda do, x, axis, _: do.squash("log_softmax", x, axis),
}


@dataclass(frozen=True)
class _Call:
    kernel: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    results: list[Any]
    arrays: list[Any]
    """The results as they were then; a later call may overwrite them."""

    @property
    def kind(self) -> str:
        return str(self.kernel.overloadpacket.__name__).removesuffix("_")


def is_torch_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def network_from_torch(module: Any, data_shape: tuple[int, ...] = ()) -> Stored:
    torch = sys.modules["torch"]
    named = dict(module.named_parameters()) | dict(module.named_buffers())
    reals = [tensor for tensor in named.values() if tensor.is_floating_point()]
    reals = reals or [torch.zeros(0)]  # a frozen script keeps its weights as constants
    with _evaluating(module), torch.no_grad(), torch.jit.optimized_execution(False):
        probe, start, output, calls, functions = _first_run(module, reals, data_shape)
        reader = _Reader(Reading(probe), start, named)
        for number, call in enumerate(calls, 1):
            reader.follow(number, call)
        name, signal = "the module's output", reader.value(output)
        stored = reader.reading.network(name, signal)
        other = Probe((16, *start.shape[1:]), 0, spread=8)
        try:
            theirs = module(torch.tensor(other.tensor).to(start))
        except (RuntimeError, AssertionError):  # it knows one batch size only
            other = Probe(tuple(start.shape), 0, spread=8)
            theirs = module(torch.tensor(other.tensor).to(start))
        reader.reading.confirm(name, stored, signal, other, _array(theirs))
    return replace(stored, notes=(*stored.notes, *_notes(module, functions)))


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules() if hasattr(part, "training")]
    try:
        for part, _ in modes:
            part.training = False
        yield
    finally:
        for part, mode in modes:
            part.training = mode


def _first_run(
    module: Any, weights: list[Any], data_shape: tuple[int, ...]
) -> tuple[Probe, Any, Any, list[_Call], set[str]]:
    """A module does not declare its input, so shapes are tried: the data's, then the weights'."""
    torch = sys.modules["torch"]
    shapes = [data_shape[1:]] if len(data_shape) > 1 else []
    shapes += [tuple(w.shape[1:]) for w in weights if w.ndim > 1]
    shapes += [(size,) for w in weights for size in w.shape[:2]]
    dtypes = dict.fromkeys([*(w.dtype for w in weights), torch.float32])
    errors = []
    batches = [(3, *shape) for shape in list(dict.fromkeys(shapes))[:_MOST_SHAPES]]
    if len(data_shape) > 1 and 0 < math.prod(data_shape) <= PROBE_CELLS:
        batches += [(1, *data_shape[1:]), data_shape]  # an exported module may know one size only
    for shape in batches:
        for dtype in dtypes:
            probe = Probe(shape, 0)
            start = torch.tensor(probe.tensor, dtype=dtype, device=weights[0].device)
            try:
                with _recording() as (calls, functions), torch.random.fork_rng(devices=[]):
                    output = module(start)
            except Exception as error:  # the user's forward may raise anything
                errors.append(f"{tuple(start.shape)}: {str(error).strip()[-200:]}")
                continue
            if not torch.is_tensor(output):
                raise InputError(f"the module returns a {type(output).__name__}, not one tensor")
            return probe, start, output, calls, functions
    raise InputError(
        "the module is not linear layers that take one batch"
        + "".join(f"; it fails on the shape {error}" for error in errors[:1])
    )


@contextmanager
def _recording() -> Iterator[tuple[list[_Call], set[str]]]:
    torch, calls, functions = sys.modules["torch"], list[_Call](), set[str]()
    kernel_mode: Any = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode
    function_mode: Any = torch.overrides.TorchFunctionMode

    class Kernels(kernel_mode):  # type: ignore[misc]
        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # which spares importing the compiler

        def __torch_dispatch__(
            self, kernel: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = kernel(*args, **kwargs or {})
            listed = result if isinstance(result, tuple | list) else [result]
            tensors = list(filter(torch.is_tensor, listed))
            calls.append(_Call(kernel, args, kwargs or {}, tensors, list(map(_array, tensors))))
            return result

    class Functions(function_mode):  # type: ignore[misc]
        def __torch_function__(self, call: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            if (kwargs or {}).get("p") != 0:
                functions.add(getattr(call, "__name__", ""))
            return call(*args, **kwargs or {})

    with Functions(), Kernels():
        yield calls, functions


def _array(tensor: Any) -> Any:
    plain = tensor.detach().cpu()
    return np.array((plain.double() if plain.is_floating_point() else plain).numpy())


def _dtype(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


class _Reader:
    """Tensors are told apart by identity, which holds since the record keeps them alive."""

    def __init__(self, reading: Reading, start: Any, named: dict[str, Any]) -> None:
        self.reading, self._torch = reading, sys.modules["torch"]
        self._names = {id(tensor): name for name, tensor in named.items()}
        self._values: dict[int, Value] = {id(start): reading.input}

    def value(self, x: Any) -> Any:
        if not self._torch.is_tensor(x):
            return x
        if id(x) not in self._values:
            names = [self._names[id(x)]] if id(x) in self._names else []
            self._values[id(x)] = Constant(_array(x), frozenset(names))
        return self._values[id(x)]

    def follow(self, number: int, call: _Call) -> None:
        leaves = [
            self.value(x)
            for given in (*call.arguments, *call.options.values())
            for x in (given if isinstance(given, list | tuple) else [given])
        ]
        sources = frozenset[str]().union(*(x.stored_as for x in leaves if isinstance(x, Constant)))
        name = f"{call.kind} (step {number} of forward)"
        if self._torch.Tag.nondeterministic_seeded in call.kernel.tags:
            raise InputError(f"{name} is random even in evaluation mode, so not linear")
        if call.kind in _BLANKS or not any(isinstance(x, Signal) for x in leaves):
            for tensor, array in zip(call.results, call.arrays, strict=True):
                if call.kind in _MOVES | _COPIES:
                    self._values[id(tensor)] = replace(leaves[0], array=array)
                else:
                    stored_as = frozenset() if call.kind in _BLANKS else sources
                    self._values[id(tensor)] = Constant(array, stored_as, name)
            return
        if call.kind.startswith("_assert"):
            return
        if not call.results:
            raise InputError(f"{name}: forward branches on its input, so it is not linear layers")
        self.reading.meet(_dtype(call.results[0]))
        rule = partial(self._apply, call)
        self._values[id(call.results[0])] = self.reading.step(name, rule, call.arrays[0])

    def _apply(self, call: _Call, do: Algebra) -> Value:
        inputs = list(map(self.value, call.arguments))
        if call.kind in _RULES:
            return _RULES[call.kind](do, *inputs, **call.options)
        if not isinstance(signal := inputs[0], Signal):
            raise unsupported(call.kind)
        if call.kind in _COPIES:
            if call.kind == "detach" and signal.layer.sources:
                do.notes.append(f"{do.name} is ignored; training may have seen other gradients")
            return do.cast(signal, _dtype(call.arguments[0]), _dtype(call.results[0]))
        if call.kind not in _MOVES:
            raise unsupported(call.kind)
        if call.kind in ("view", "_unsafe_view", "reshape", "_reshape_alias"):
            return signal.moved(lambda places: places.reshape(call.arrays[0].shape))
        if call.kind.startswith("index"):
            indices = call.arguments[-1]
            if any(isinstance(self.value(x), Signal) for x in [indices, *indices]):
                raise InputError("picks entries by their values, which is not linear")
        device = call.results[0].device
        return signal.moved(
            lambda places: _array(
                call.kernel(self._torch.tensor(places, device=device), *call.arguments[1:])
            )
        )


def _notes(module: Any, functions: set[str]) -> Iterator[str]:
    frozen = [name for name, weights in module.named_parameters() if not weights.requires_grad]
    frozen += [name for name, _ in module.named_buffers() if _looks_like_a_layer(name)]
    if frozen:
        yield (
            f"{', '.join(frozen)}: frozen in the module, but weights and biases are all variables "
            "here; if they were frozen in training, it saw another objective"
        )
    scripts = [str(part.inlined_graph) for part in module.modules() if _is_script(part)]
    if any("dropout" in text for text in (*functions, *scripts)):
        yield "Dropout is ignored, as in evaluation mode; training with it saw another objective"


def _looks_like_a_layer(name: str) -> bool:
    return name.rpartition(".")[2] in ("weight", "bias")


def _is_script(part: Any) -> bool:
    return isinstance(part, sys.modules["torch"].jit.ScriptModule) and hasattr(
        part, "inlined_graph"
    )
