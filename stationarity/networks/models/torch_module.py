"""Networks from torch modules. torch is imported only by the user.

One forward pass is recorded, in the module's own mode, at the level of torch's kernels. So it does
not matter whether a step is a layer, a function call, a hook or TorchScript. The record cannot show
what happens on the way back, so the finished network's gradient is compared with autograd's.
"""

import importlib
import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.errors import InputError
from stationarity.functions.expression import variables
from stationarity.networks.models.algebra import EVALUATION, Algebra
from stationarity.networks.models.deep import gradient_of
from stationarity.networks.models.graph import ZERO, KnownArray, Role, Signal, Value, computed
from stationarity.networks.models.loaded import LoadedModel
from stationarity.networks.models.network import finite_array
from stationarity.networks.models.reading import PROBE_CELLS, Probe, Reading, unsupported
from stationarity.networks.models.torch_rules import RULES

_MOST_SHAPES = 12  # two layers suggest fewer; each costs a forward pass
_BATCH_CELLS = 100_000  # of X in one forward pass; every layer's values are kept
_GIVE_SHAPE = "give X in the shape that it takes, such as samples x channels x height x width"
_MOVES = {"view", "_unsafe_view", "reshape", "_reshape_alias", "t", "transpose", "permute", "flip"}
_MOVES |= {"squeeze", "unsqueeze", "expand", "slice", "select", "index", "index_select"}
_MOVES |= {f"{kind}_pad{n}d" for kind in ("reflection", "replication") for n in (1, 2, 3)}
_MOVES |= {"repeat", "roll", "unfold"}
_SPLITS = {"split", "split_with_sizes", "unbind", "unsafe_split"}
_RESHAPES = {"view", "_unsafe_view", "reshape", "_reshape_alias"}
_COPIES = {"clone", "alias", "detach", "lift_fresh", "_to_copy"}
_BLANKS = {"zeros_like", "ones_like", "full_like", "empty_like", "new_zeros", "new_ones"}
_BLANKS |= {"new_full", "new_empty"}
_LOOKUPS = {"embedding", "embedding_bag", "one_hot"}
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

    def part(self, number: int, places: Any) -> Any:
        """Likewise for one result of a call that splits its first argument."""
        tensor = sys.modules["torch"].tensor(places)
        return _array(self.kernel(tensor, *self.arguments[1:], **self.options)[number])


def is_torch_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def network_from_torch(
    module: Any, X: Any = None, optimised: Set[str] | None = None, chosen: Set[str] | None = None
) -> LoadedModel:
    """The variables are the parameters that autograd reaches, among any `optimised` ones.

    `chosen` ones replace them. That is a question about forward alone, and not about training.
    """
    torch, data_shape = sys.modules["torch"], tuple(getattr(X, "shape", ()))
    named = dict(module.named_parameters()) | dict(module.named_buffers())
    reals = [tensor for tensor in named.values() if tensor.is_floating_point()]
    reals = reals or [torch.zeros(0)]  # a frozen script keeps its weights as constants
    with _left_unchanged(module), torch.no_grad(), torch.jit.optimized_execution(False):
        probe, start, output, calls, functions = _first_run(module, reals, data_shape)
        if chosen is None:
            trained = _reached(module, start, optimised)
        else:
            trained = {name: named[name] for name in chosen}
        reader = _TorchReader(Reading(probe), start, module, trained.keys())
        for number, call in enumerate(calls, 1):
            reader.follow(number, call)
        name, signal = "the module's output", reader.value(output)
        stored = reader.reading.network(name, signal)
        if not stored.is_two_layers and start.ndim > 2 and start.shape[1:] != data_shape[1:]:
            raise InputError(f"the module takes images or sequences; {_GIVE_SHAPE}")
        batches = []
        runs = _runs_on_data(module, start, X, is_complete=bool(functions & _LEAVING_TORCH))
        for batch, theirs in chain([_second_run(module, start)], runs):
            reader.reading.confirm(name, stored, signal, batch, theirs)
            batches.append(batch)
        if trained and chosen is None and not stored.computed:
            guard = _GradientCheck(module, trained, stored, reader.reading, signal)
            guard.require_same_gradient(batches[:2][-1], start)
    notes = [
        f"forward calls {function}, so it was compared with the network on all of the data"
        for function in sorted(functions & _LEAVING_TORCH)[:1]
    ]
    fixed = [name for name, _ in module.named_parameters() if name not in trained]
    if fixed and chosen is None:
        notes.append(
            f"{', '.join(fixed[:8])}{', ...' * (len(fixed) > 8)}: not trained, so held fixed"
        )
    return replace(stored, notes=(*stored.notes, *notes), output_shape=tuple(output.shape[1:]))


def _reached(module: Any, start: Any, optimised: Set[str] | None) -> dict[str, Any]:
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


@dataclass(frozen=True)
class _GradientCheck:
    """Compares the network's outputs and gradient with autograd's.

    Training ends where the gradient is small and on kinks, which hides differences and makes false
    ones. So the outputs get random weights, and the parameters are moved, a little and a lot.
    """

    module: Any
    trained: dict[str, Any]
    stored: LoadedModel
    reading: Reading
    output: Signal

    def require_same_gradient(self, batch: Probe, like: Any) -> None:
        random, own = np.random.default_rng(0), {k: p.data for k, p in self.trained.items()}
        try:
            for spread in (1e-3, 0.5):
                # Rounding may put a sample across a kink at one point; a fault shows at all.
                for _ in range(3):
                    for name, weights in own.items():
                        noise = random.normal(size=tuple(weights.shape))
                        size = np.abs(_array(weights)).mean() or 0.1
                        self.trained[name].data = weights + weights.new_tensor(
                            spread * size * noise
                        )
                    if (difference := self._difference(batch, like, random)) is None:
                        break
                else:
                    raise InputError(
                        f"{difference}; training followed something else than the derivative of "
                        "forward, as with detach, no_grad, a gradient hook or a custom backward"
                    )
        finally:
            for name, weights in own.items():
                self.trained[name].data = weights
            self.module(like.clone())  # pruning keeps the weights of the last pass

    def _difference(self, batch: Probe, like: Any, random: np.random.Generator) -> str | None:
        torch, network, squash = sys.modules["torch"], self.stored.general, self.stored.squash
        point = np.concatenate([_array(self.trained[name]).ravel() for name in network.arrays])
        rows = self.stored.features(batch.rows)
        raw = network.with_parameters(point)(rows)
        ours, shares = raw if squash is None else squash.apply(raw), random.normal(size=raw.shape)
        with torch.enable_grad():
            out = self.module(torch.tensor(batch.tensor).to(like))
            weights = out.new_tensor(self.reading.laid_out(self.output, shares)).reshape(out.shape)
            theirs = torch.autograd.grad(out, [*self.trained.values()], weights, allow_unused=True)
        precision, norm = self.reading.precision, np.linalg.norm
        allowed = min(8 * math.sqrt(precision), 0.25)
        if norm(self.reading.laid_out(self.output, ours) - _array(out).ravel()) > allowed * norm(
            ours
        ):
            return "at other weights, the module's own forward pass differs from the one read"
        outputs = network.outputs(variables(len(point)), rows)
        whole = gradient_of((outputs * shares).sum(), point)[1]
        if squash is None:
            gradient = network.named(whole)
        else:
            pulled = (outputs * squash.pull(ours, shares)).sum()
            gradient = network.named(gradient_of(pulled, point)[1])
        for name, given in zip(self.trained, theirs, strict=True):
            found, own = 0.0 if given is None else _array(given), gradient.get(name, 0.0)
            if norm(found - own) > allowed * norm(own) + 16 * precision * norm(whole):
                return f"autograd's gradient in {name} is not that of the layers read"
        return None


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
        rows = data[order.take(range(first, first + size), mode="wrap")].reshape(size, -1)
        batch = sys.modules["torch"].tensor(rows).to(start)
        probe = Probe((size, *start.shape[1:]), 0)
        probe.rows = _array(batch)
        return probe, _array(module(batch.reshape(probe.cells.shape)))

    size = min(len(data), max(1, _BATCH_CELLS // data[0].size))
    order = _telling_first(data.reshape(len(data), -1), size)
    try:
        yield run(0, size)
    except (RuntimeError, AssertionError):  # it knows one batch size only
        yield run(0, size := len(start))
    if is_complete:
        yield from (run(first, size) for first in range(size, len(data), size))


def _telling_first(rows: Floats, size: int) -> Indices:
    """An order whose first `size` rows are extreme or random, however the data are sorted."""
    random, lengths = np.random.default_rng(0), np.einsum("ij,ij->i", rows, rows)
    ends = random.permutation(np.union1d(rows.argmin(axis=0), rows.argmax(axis=0)))[: size // 2]
    order = np.r_[lengths.argmax(), lengths.argmin(), ends, random.permutation(len(rows))]
    return np.asarray(order[np.sort(np.unique(order, return_index=True)[1])])


@contextmanager
def _left_unchanged(module: Any) -> Iterator[None]:
    """In training mode a forward pass updates statistics and draws random numbers."""
    torch = sys.modules["torch"]
    buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
    frozen = list(module.parameters())
    if any(weights.requires_grad for weights in frozen):
        frozen = []  # else it was frozen as a whole, which can only have been after training
    with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
        try:
            for weights in frozen:
                weights.requires_grad_(weights.is_floating_point())
            yield
        finally:
            for weights in frozen:
                weights.requires_grad_(False)
            for buffer, saved in buffers:
                buffer.data.copy_(saved)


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
            functions = set[str]()
            try:
                with _recording() as (calls, functions):
                    output = module(start)
            except Exception as error:  # the user's forward may raise anything
                if lookups := sorted(functions & _LOOKUPS):
                    raise InputError(
                        f"forward calls {lookups[0]}, which takes indices; not supported. Give "
                        "one-hot rows to a Linear layer without a bias instead"
                    ) from None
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
            functions.add(getattr(call, "__name__", ""))
            return call(*args, **kwargs or {})

    with Functions(), Kernels():
        yield calls, functions


def _array(tensor: Any) -> Any:
    plain = tensor.detach().cpu()
    return np.array((plain.double() if plain.is_floating_point() else plain).numpy())


def _dtype(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


class _TorchReader:
    """Tensors are told apart by identity, which holds since the record keeps them alive."""

    def __init__(self, reading: Reading, start: Any, module: Any, trained: Set[str]) -> None:
        self.reading, self._torch = reading, sys.modules["torch"]
        parameters = dict(module.named_parameters())
        named = parameters | dict(module.named_buffers())
        self._names = {id(tensor): name for name, tensor in named.items()}
        self._ranks = {name: rank for rank, name in enumerate(parameters) if name in trained}
        self._unread: dict[int, str] = {}
        """Why a tensor may not be used."""
        self._memory = _Memory()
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

    def _stored(self, name: str | None, array: Any) -> KnownArray:
        if name is not None and name in self._ranks:
            return KnownArray.stored(name, array, "parameter", self._ranks[name])
        role: Role = "fixed" if self._ranks else "literal"  # as a frozen script keeps its weights
        return KnownArray.stored(name or f"constant{len(self._values)}", array, role)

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

    def _spread_states(self, name: str, call: _Call) -> None:
        """A fixed row for each sample, such as a recurrence's first state, is read as 0 x + row."""
        if call.kind in ("mm", "addmm"):
            *_, state, matrix = call.arguments
            weights = self.value(matrix)
            states = [state] if isinstance(weights, KnownArray) and weights.is_trained else []
        elif call.kind == "cat" and any(call.arguments[1:]):
            is_live = any(isinstance(x, Signal) for x in self.value(call.arguments[0]))
            states = call.arguments[0] if is_live else []
        else:
            return
        start, samples = self.reading.input, self.reading.probe.samples
        for state in states:
            rows = self.value(state)
            if isinstance(rows, Signal) or rows.origin or rows.shape[:-1] != (samples,):
                continue
            if (rows.array == rows.array[0]).all():
                do = Algebra(name, samples, [])
                first = start.moved(lambda a: a.reshape(samples, -1)[:, :1])
                self._values[id(state)] = do.add(do.multiply(first, ZERO), rows)

    def _read(self, name: str, call: _Call) -> None:
        self._spread_states(name, call)
        leaves = [
            self.value(x)
            for given in (*call.arguments, *call.options.values())
            for x in (given if isinstance(given, list | tuple) else [given])
        ]
        if self._torch.Tag.nondeterministic_seeded in call.kernel.tags:
            raise InputError(
                f"{name} is random, as dropout is in training mode, so there is no one objective; "
                f"{EVALUATION}"
            )
        if call.kind in _SPLITS and isinstance(leaves[0], Signal):
            for number, tensor in enumerate(call.results):
                self._values[id(tensor)] = leaves[0].moved(partial(call.part, number))
            return
        if call.kind in _BLANKS or not any(isinstance(x, Signal) for x in leaves):
            for tensor, array in zip(call.results, call.arrays, strict=True):
                self._values[id(tensor)] = _constant(call, leaves, array)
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
            return do.cast(signal, _dtype(call.arguments[0]), _dtype(call.results[0]))
        if call.kind not in _MOVES:
            raise unsupported()
        if call.kind.startswith("index"):
            indices = call.arguments[-1]
            if any(isinstance(self.value(x), Signal) for x in [indices, *indices]):
                raise InputError("picks entries by their values, which is not linear")
        return signal.moved(call.move)


def _constant(call: _Call, leaves: list[Any], array: Any) -> KnownArray:
    if call.kind in _BLANKS:
        return KnownArray(array)
    if call.kind in _MOVES:
        source: KnownArray = leaves[0]
        return source.moved(call.move, array)
    if call.kind in _COPIES and (leaves[0].origin is None or (leaves[0].array == array).all()):
        return replace(leaves[0], array=array)  # type: ignore[no-any-return]
    sources = frozenset[str]().union(*(x.stored_as for x in leaves if isinstance(x, KnownArray)))
    return KnownArray(array, sources, computed(call.kind, leaves, array))


class _Memory:
    """Which tensors share entries. It keeps its tensors alive, so no address is used twice."""

    def __init__(self) -> None:
        self._tensors: dict[int, dict[int, Any]] = defaultdict(dict)

    def add(self, tensors: Iterable[Any]) -> None:
        for tensor in tensors:
            self._tensors[_address(tensor)][id(tensor)] = tensor

    def overlapping(self, tensor: Any) -> list[Any]:
        """The other tensors that have an entry in common with this one."""
        return [
            other
            for other in self._tensors[_address(tensor)].values()
            if other is not tensor and np.isin(_cells(other), _cells(tensor)).any()
        ]


def _address(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _cells(tensor: Any) -> Indices:
    grids = np.indices(tensor.shape, sparse=True)
    steps = (grid * stride for grid, stride in zip(grids, tensor.stride(), strict=True))
    return np.ravel(sum(steps, tensor.storage_offset()))
