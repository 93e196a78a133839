"""Networks from torch modules. torch is imported only by the user.

One forward pass is recorded at the level of torch's own kernels, so it does not matter whether
a step is a layer, a function call, a hook or TorchScript.
"""

import importlib
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from solvers.kernel.errors import InputError
from stationarity.networks.models.model_graph.algebra import Algebra
from stationarity.networks.models.model_graph.constants import Constant, Role, computed
from stationarity.networks.models.model_graph.reading import (
    PROBE_CELLS,
    Probe,
    Reading,
    simplest,
    unsupported,
)
from stationarity.networks.models.model_graph.signals import Signal, Value
from stationarity.networks.models.model_graph.stored import Stored
from stationarity.networks.models.network import Network, finite_array
from stationarity.networks.models.torch_memory import Memory
from stationarity.networks.models.torch_rules import RULES

_MOST_SHAPES = 12  # two layers suggest fewer; each costs a forward pass
_BATCH_CELLS = 100_000  # of X in one forward pass; every layer's values are kept
_GIVE_SHAPE = "give X in the shape that it takes, such as samples x channels x height x width"
_MOVES = {"view", "_unsafe_view", "reshape", "_reshape_alias", "t", "transpose", "permute", "flip"}
_MOVES |= {"squeeze", "unsqueeze", "expand", "slice", "select", "index", "index_select"}
_MOVES |= {f"{kind}_pad{n}d" for kind in ("reflection", "replication") for n in (1, 2, 3)}
_RESHAPES = {"view", "_unsafe_view", "reshape", "_reshape_alias"}
_COPIES = {"clone", "alias", "detach", "lift_fresh", "_to_copy"}
_BLANKS = {"zeros_like", "ones_like", "full_like", "empty_like", "new_zeros", "new_ones"}
_BLANKS |= {"new_full", "new_empty"}
_LEAVING_TORCH = {"numpy", "tolist", "__array__", "__dlpack__"}  # no kernel shows what follows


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

    @property
    def overwrites(self) -> bool:
        return bool(self.kernel._schema.is_mutable) and self.kind not in _MOVES | _COPIES

    def move(self, places: Any) -> Any:
        """Rearrange whole numbers as the call rearranged its first argument."""
        if self.kind in _RESHAPES:
            return places.reshape(self.arrays[0].shape)
        tensor = sys.modules["torch"].tensor(places, device=self.results[0].device)
        return _array(
            self.kernel(tensor.double() if "pad" in self.kind else tensor, *self.arguments[1:])
        )


def is_torch_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def network_from_torch(module: Any, X: Any = None) -> Stored:
    torch, data_shape = sys.modules["torch"], tuple(getattr(X, "shape", ()))
    named = dict(module.named_parameters()) | dict(module.named_buffers())
    reals = [tensor for tensor in named.values() if tensor.is_floating_point()]
    reals = reals or [torch.zeros(0)]  # a frozen script keeps its weights as constants
    with _evaluating(module), torch.no_grad(), torch.jit.optimized_execution(False):
        probe, start, output, calls, functions = _first_run(module, reals, data_shape)

        def read(is_deep: bool) -> Stored:
            if is_deep and start.ndim > 2 and start.shape[1:] != data_shape[1:]:
                raise InputError(f"the module takes images or sequences; {_GIVE_SHAPE}")
            reader = _Reader(Reading(probe, is_deep), start, module)
            for number, call in enumerate(calls, 1):
                reader.follow(number, call)
            name, signal = "the module's output", reader.value(output)
            stored = reader.reading.network(name, signal)
            runs = _runs_on_data(module, start, X, is_complete=bool(functions & _LEAVING_TORCH))
            for run in chain([_second_run(module, start)], runs):
                reader.reading.confirm(name, stored, signal, *run)
            return stored

        stored = simplest(read)
    notes = _notes(module, functions, stored.network)
    return replace(stored, notes=(*stored.notes, *notes))


def _second_run(module: Any, start: Any) -> tuple[Probe, Any]:
    torch = sys.modules["torch"]
    other = Probe((16, *start.shape[1:]), 0, spread=8)
    try:
        return other, _array(module(torch.tensor(other.tensor).to(start)))
    except (RuntimeError, AssertionError):  # it knows one batch size only
        other = Probe(tuple(start.shape), 0, spread=8)
        return other, _array(module(torch.tensor(other.tensor).to(start)))


def _runs_on_data(
    module: Any, start: Any, X: Any, *, is_complete: bool
) -> Iterator[tuple[Probe, Any]]:
    """One large batch of the data, or as many as hold all of it."""
    data = finite_array([] if X is None else X, "X")
    if not data.ndim or not data.size or data[0].size != start[0].numel():
        return  # it is refused later, with a better message

    def run(first: int, size: int) -> tuple[Probe, Any]:
        rows = data.take(range(first, first + size), axis=0, mode="wrap").reshape(size, -1)
        batch = sys.modules["torch"].tensor(rows).to(start)
        probe = Probe((size, *start.shape[1:]), 0)
        probe.rows = _array(batch)
        return probe, _array(module(batch.reshape(probe.cells.shape)))

    size = min(len(data), max(1, _BATCH_CELLS // data[0].size))
    try:
        yield run(0, size)
    except (RuntimeError, AssertionError):  # it knows one batch size only
        yield run(0, size := len(start))
    if is_complete:
        yield from (run(first, size) for first in range(size, len(data), size))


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
        + (f"; {_GIVE_SHAPE}" if any(w.ndim > 2 for w in weights) else "")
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
            theirs = set(functions)
            calls.append(_Call(kernel, args, kwargs or {}, tensors, list(map(_array, tensors))))
            functions.intersection_update(theirs)  # under TorchScript, our own calls are seen too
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

    def __init__(self, reading: Reading, start: Any, module: Any) -> None:
        self.reading, self._torch = reading, sys.modules["torch"]
        parameters = dict(module.named_parameters())
        named = parameters | dict(module.named_buffers())
        self._names = {id(tensor): name for name, tensor in named.items()}
        self._ranks = {name: rank for rank, name in enumerate(parameters)}
        self._unread: dict[int, str] = {}
        """Why a tensor may not be used."""
        self._memory = Memory()
        self._memory.add([start])
        self._values: dict[int, Value] = {id(start): reading.input}

    def value(self, x: Any) -> Any:
        if isinstance(x, list | tuple):
            return [self.value(part) for part in x]
        if not self._torch.is_tensor(x):
            return x
        if id(x) in self._unread:
            raise InputError(self._unread[id(x)])
        if id(x) not in self._values:
            self._values[id(x)] = self._stored(self._names.get(id(x)), _array(x))
        return self._values[id(x)]

    def _stored(self, name: str | None, array: Any) -> Constant:
        if not self.reading.is_deep:
            return Constant(array, frozenset([name] if name else []))
        if name is not None and name in self._ranks:
            return Constant.stored(name, array, "parameter", self._ranks[name])
        role: Role = "fixed" if self._ranks else "literal"  # as a frozen script keeps its weights
        return Constant.stored(name or f"constant{len(self._values)}", array, role)

    def follow(self, number: int, call: _Call) -> None:
        name = f"{call.kind} (step {number} of forward)"
        if call.kind in _MOVES | _COPIES and (reason := self._unread.get(id(call.arguments[0]))):
            self._unread |= {id(tensor): reason for tensor in call.results}
            return
        self._read(name, call)
        self._memory.add(call.results)
        for changed in call.results if call.overwrites else ():
            reason = f"{name} also changes a view or a base that is used later; avoid work in place"
            self._unread |= {id(tensor): reason for tensor in self._memory.overlapping(changed)}

    def _read(self, name: str, call: _Call) -> None:
        leaves = [
            self.value(x)
            for given in (*call.arguments, *call.options.values())
            for x in (given if isinstance(given, list | tuple) else [given])
        ]
        if self._torch.Tag.nondeterministic_seeded in call.kernel.tags:
            raise InputError(f"{name} is random even in evaluation mode, so not linear")
        if call.kind in _BLANKS or not any(isinstance(x, Signal) for x in leaves):
            for tensor, array in zip(call.results, call.arrays, strict=True):
                self._values[id(tensor)] = _constant(call, name, leaves, array)
            return
        if call.kind.startswith("_assert"):
            return
        if not call.results:
            raise InputError(f"{name}: forward branches on its input, so it is not linear layers")
        self.reading.meet(_dtype(call.results[0]))
        rule = partial(self._apply, call)
        self._values[id(call.results[0])] = self.reading.step(name, rule, leaves, call.arrays[0])
        reason = f"{name}: its second result is used; not supported"
        self._unread |= {id(tensor): reason for tensor in call.results[1:]}

    def _apply(self, call: _Call, do: Algebra) -> Value:
        inputs = list(map(self.value, call.arguments))
        if call.kind in RULES:
            return RULES[call.kind](do, *inputs, **call.options)
        if not isinstance(signal := inputs[0], Signal):
            raise unsupported()
        if call.kind in _COPIES:
            if call.kind == "detach" and signal.layer.sources:
                do.notes.append(f"{do.name} is ignored; training may have seen other gradients")
            return do.cast(signal, _dtype(call.arguments[0]), _dtype(call.results[0]))
        if call.kind not in _MOVES:
            raise unsupported()
        if call.kind.startswith("index"):
            indices = call.arguments[-1]
            if any(isinstance(self.value(x), Signal) for x in [indices, *indices]):
                raise InputError("picks entries by their values, which is not linear")
        return signal.moved(call.move)


def _constant(call: _Call, name: str, leaves: list[Any], array: Any) -> Constant:
    if call.kind in _BLANKS:
        return Constant(array, computed_by=name)
    if call.kind in _MOVES:
        source: Constant = leaves[0]
        return source.moved(call.move, array)
    if call.kind in _COPIES and (leaves[0].origin is None or (leaves[0].array == array).all()):
        return replace(leaves[0], array=array)  # type: ignore[no-any-return]
    sources = frozenset[str]().union(*(x.stored_as for x in leaves if isinstance(x, Constant)))
    return Constant(array, sources, name, computed(call.kind, leaves, array))


def _notes(module: Any, functions: set[str], network: object) -> Iterator[str]:
    trains_buffers = isinstance(network, Network)
    frozen = [name for name, weights in module.named_parameters() if not weights.requires_grad]
    frozen += [
        name for name, _ in module.named_buffers() if trains_buffers and _looks_like_a_layer(name)
    ]
    if frozen:
        yield (
            f"{', '.join(frozen)}: frozen in the module, but weights and biases are all variables "
            "here; if they were frozen in training, it saw another objective"
        )
    elif isinstance(network, Network):
        own = sum(weights.numel() for weights in module.parameters())
        if 0 < own < (count := sum(array.size for array in network.arrays().values())):
            yield (
                f"the module has {own} parameters, but its two layers have {count} variables here; "
                "a fixed or shared array is free in each place, so training saw another objective"
            )
    if left := sorted(functions & _LEAVING_TORCH):
        yield (
            f"forward calls {left[0]}, and what it does outside torch is not read; if that "
            "changes its result, training saw another objective"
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
