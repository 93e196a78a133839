"""Networks from torch modules. torch is imported only by the user.

One forward pass is recorded, in the module's own mode, at the level of torch's kernels. So it does
not matter whether a step is a layer, a function call, a hook or TorchScript. The record cannot show
what happens on the way back, so the finished network's gradient is compared with autograd's.
"""

import importlib
import math
import sys
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.errors import InputError
from stationarity.networks.models.algebra import EVALUATION, Algebra
from stationarity.networks.models.graph import (
    ZERO,
    KnownArray,
    Role,
    Signal,
    Sliding,
    Value,
    adaptive,
    computed,
    counts_seen,
)
from stationarity.networks.models.network import finite_array
from stationarity.networks.models.reading import (
    PROBE_CELLS,
    LoadedModel,
    Probe,
    Reading,
    unsupported,
)
from stationarity.networks.models.torch_training import (
    array_of,
    reached_by_autograd,
    require_same_gradient,
)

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


def _value(x: Any) -> Any:
    return KnownArray(x) if isinstance(x, int | float) else x


def _conv(do: Algebra, x: Any, kernel: Any, bias: Any, *settings: Any) -> Value:
    strides, padding, dilations, transposed, _, groups = settings
    if transposed:
        raise InputError("is a transposed convolution; not supported")
    sliding = Sliding(kernel.shape[2:], strides, padding, padding, dilations)
    return do.convolve(x, kernel, bias, sliding, groups)


def _max_pool(
    rank: int, do: Algebra, x: Any, kernel: Any, stride: Any = (), padding: Any = (), *rest: Any
) -> Value:
    sliding = Sliding(kernel, stride or kernel, padding, padding, *rest)
    return do.pool("max", x, sliding.tables(x.shape[-rank:]))


def _average_pool(
    rank: int,
    do: Algebra,
    x: Any,
    kernel: Any,
    stride: Any = (),
    padding: Any = (),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Value:
    sliding = Sliding(kernel, stride or kernel, padding, padding, (), ceil_mode)
    counts = counts_seen(sliding.tables(x.shape[-rank:], with_padding=count_include_pad))
    return do.pool("sum", x, sliding.tables(x.shape[-rank:]), divisor_override or counts)


def _adaptive_pool(how: str, do: Algebra, x: Any, sizes: Any) -> Value:
    tables = adaptive(x.shape[-len(sizes) :], sizes)
    return do.pool(how, x, tables, counts_seen(tables) if how == "sum" else 1)


def _max(do: Algebra, x: Any, axis: Any = None, keep: bool = False) -> Value:
    return do.reduce("max", x, [axis] if isinstance(axis, int) else axis, keep)


def _pad(do: Algebra, x: Any, sides: Any, value: float = 0) -> Value:
    if value or min(sides) < 0:
        raise InputError("crops, or pads with a number other than zero; not supported")
    pairs = np.reshape([*sides, *[0] * (2 * len(x.shape) - len(sides))], (-1, 2))[::-1]
    return do.pad(x, lambda places: np.pad(places, pairs))


def _add(do: Algebra, a: Any, b: Any, alpha: float = 1) -> Value:
    return do.add(_value(a), do.multiply(_value(b), KnownArray(alpha)))


def _affine(do: Algebra, c: Any, a: Any, b: Any, beta: float = 1, alpha: float = 1) -> Value:
    return do.gemm(a, b, c, alpha, beta)


# Each rule takes the algebra and the kernel's arguments.
RULES: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot"), lambda do, *xs: do.matmul(*xs)),
    **dict.fromkeys(("addmm", "addmv", "baddbmm"), _affine),
    **dict.fromkeys(("convolution", "_convolution"), lambda do, *xs: _conv(do, *xs[:9])),
    "sum": lambda do, x, axes=None, keep=False, dtype=None: do.reduce("sum", x, axes, keep),
    "mean": lambda do, x, axes=None, keep=False, dtype=None: do.reduce("mean", x, axes, keep),
    **dict.fromkeys(("max", "amax"), _max),
    **dict.fromkeys(("min", "amin"), lambda do, x, *rest: do.negate(_max(do, do.negate(x), *rest))),
    **{f"max_pool{n}d": partial(_max_pool, n) for n in (1, 2, 3)},
    **{f"max_pool{n}d_with_indices": partial(_max_pool, n) for n in (1, 2, 3)},
    **{f"avg_pool{n}d": partial(_average_pool, n) for n in (2, 3)},
    **{f"adaptive_max_pool{n}d": partial(_adaptive_pool, "max") for n in (2, 3)},
    **{f"_adaptive_avg_pool{n}d": partial(_adaptive_pool, "sum") for n in (2, 3)},
    "cat": lambda do, xs, axis=0: do.concatenate(xs, axis),
    "stack": lambda do, xs, axis=0: do.concatenate(
        [x.moved(lambda a: np.expand_dims(a, axis)) for x in xs], axis
    ),
    "constant_pad_nd": _pad,
    "add": _add,
    "sub": lambda do, a, b, alpha=1: _add(do, a, b, -alpha),
    "rsub": lambda do, a, b, alpha=1: _add(do, b, a, -alpha),
    "mul": lambda do, a, b: do.multiply(a, _value(b)),
    "div": lambda do, a, b: do.divide(a, _value(b)),
    "neg": lambda do, *xs: do.negate(*xs),
    "native_batch_norm": lambda do, x, *rest: do.normalise(
        x, [None] * 4 if rest[4] else rest[:4], rest[6]
    ),
    "relu": lambda do, x: do.maximum(x, ZERO),
    "leaky_relu": lambda do, x, slope=0.01: do.leaky(x, KnownArray(slope)),
    "_prelu_kernel": lambda do, *xs: do.leaky(*xs),
    "threshold": lambda do, x, level, fill: do.where(
        do.compare(np.greater, x, KnownArray(level)), x, KnownArray(fill)
    ),
    **dict.fromkeys(("maximum", "fmax"), lambda do, *xs: do.maximum(*xs)),
    **dict.fromkeys(("minimum", "fmin"), lambda do, *xs: do.minimum(*xs)),
    "clamp": lambda do, x, low=None, high=None: do.clip(x, _value(low), _value(high)),
    "clamp_min": lambda do, x, low: do.clip(x, _value(low), None),
    "clamp_max": lambda do, x, high: do.clip(x, None, _value(high)),
    "hardtanh": lambda do, x, low=-1, high=1: do.clip(x, _value(low), _value(high)),
    "abs": lambda do, *xs: do.absolute(*xs),
    **dict.fromkeys(("sign", "sgn"), lambda do, *xs: do.sign(*xs)),
    "gt": lambda do, a, b: do.compare(np.greater, a, _value(b)),
    "ge": lambda do, a, b: do.compare(np.greater_equal, a, _value(b)),
    "lt": lambda do, a, b: do.compare(np.less, a, _value(b)),
    "le": lambda do, a, b: do.compare(np.less_equal, a, _value(b)),
    **dict.fromkeys(("bitwise_not", "logical_not"), lambda do, x: do.subtract(KnownArray(1.0), x)),
    "where": lambda do, *xs: do.where(*xs),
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

    @property
    def overwrites(self) -> bool:
        return bool(self.kernel._schema.is_mutable) and self.kind not in _MOVES | _COPIES

    def move(self, places: Any) -> Any:
        """Rearrange whole numbers as the call rearranged its first argument."""
        if self.kind in _RESHAPES:
            return places.reshape(self.arrays[0].shape)
        tensor = sys.modules["torch"].tensor(places, device=self.results[0].device)
        return array_of(
            self.kernel(tensor.double() if "pad" in self.kind else tensor, *self.arguments[1:])
        )

    def part(self, number: int, places: Any) -> Any:
        """Likewise for one result of a call that splits its first argument."""
        tensor = sys.modules["torch"].tensor(places)
        return array_of(self.kernel(tensor, *self.arguments[1:], **self.options)[number])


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
            trained = reached_by_autograd(module, start, optimised)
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
            read = reader.reading, signal, stored
            require_same_gradient(module, trained, batches[:2][-1], start, *read)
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


def _second_run(module: Any, start: Any) -> tuple[Probe, Any]:
    torch = sys.modules["torch"]
    other = Probe((16, *start.shape[1:]), 0, spread=8)
    try:
        return other, array_of(module(torch.tensor(other.tensor).to(start)))
    except (RuntimeError, AssertionError):  # it knows one batch size only
        other = Probe(tuple(start.shape), 0, spread=8)
        return other, array_of(module(torch.tensor(other.tensor).to(start)))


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
        probe.rows = array_of(batch)
        return probe, array_of(module(batch.reshape(probe.cells.shape)))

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
            calls.append(_Call(kernel, args, kwargs or {}, tensors, list(map(array_of, tensors))))
            functions.intersection_update(theirs)  # under TorchScript, our own calls are seen too
            return result

    class Functions(function_mode):  # type: ignore[misc]
        def __torch_function__(self, call: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            functions.add(getattr(call, "__name__", ""))
            return call(*args, **kwargs or {})

    with Functions(), Kernels():
        yield calls, functions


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
        self._by_address = {start.untyped_storage().data_ptr(): {id(start): start}}
        """The tensors that share a storage. They are kept alive, so no address is used twice."""
        self._values: dict[int, Value] = {id(start): reading.input}

    def value(self, x: Any) -> Any:
        if isinstance(x, list | tuple):
            return [self.value(part) for part in x]
        if not self._torch.is_tensor(x):
            return x
        if id(x) in self._unread:
            raise InputError(self._unread[id(x)])
        if id(x) not in self._values:
            self._values[id(x)] = self._stored(self._names.get(id(x)), array_of(x))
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
        reason = f"{name} also changes a view or a base that is used later; avoid work in place"
        for tensor in call.results:
            sharing = self._by_address.setdefault(tensor.untyped_storage().data_ptr(), {})
            sharing[id(tensor)] = tensor
            for other in sharing.values() if call.overwrites else ():
                if other is not tensor and np.isin(_cells(other), _cells(tensor)).any():
                    self._unread[id(other)] = reason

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


def _cells(tensor: Any) -> Indices:
    grids = np.indices(tensor.shape, sparse=True)
    steps = (grid * stride for grid, stride in zip(grids, tensor.stride(), strict=True))
    return np.ravel(sum(steps, tensor.storage_offset()))
