"""Networks from ONNX graphs. ONNX's reference evaluator gives the graph's own forward pass."""

import importlib
import os
import re
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from solvers.kernel import limits
from solvers.kernel.errors import InputError, import_extra
from stationarity.files.files import PathLike
from stationarity.networks.models.algebra import Algebra
from stationarity.networks.models.graph import (
    ZERO,
    KnownArray,
    Signal,
    Sliding,
    Value,
    computed,
    counts_seen,
)
from stationarity.networks.models.reading import (
    PROBE_CELLS,
    LoadedModel,
    Probe,
    Reading,
    at_node,
    unsupported,
)


def _gemm(do: Algebra, at: Any, a: Any, b: Any, c: Any = None) -> Value:
    a, b = (
        x.moved(np.transpose) if at.get(flag) else x for x, flag in ((a, "transA"), (b, "transB"))
    )
    return do.gemm(a, b, c, at.get("alpha", 1), at.get("beta", 1))


def _sliding(at: Any, sizes: Any, kernel: Any) -> Sliding:
    ones = [1] * len(kernel)
    strides, dilations = at.get("strides", ones), at.get("dilations", ones)
    before, after = np.reshape(at.get("pads", [0] * 2 * len(kernel)), (2, -1))
    if (mode := at.get("auto_pad", b"")).startswith(b"SAME"):
        reach = (np.array(kernel) - 1) * dilations
        total = np.maximum((np.array(sizes) - 1) // strides * strides + reach + 1 - sizes, 0)
        before = (total + (mode == b"SAME_LOWER")) // 2
        after = total - before
    rounds_up = bool(at.get("ceil_mode"))
    return Sliding(kernel, strides, before.tolist(), after.tolist(), dilations, rounds_up)


def _conv(do: Algebra, at: Any, x: Any, kernel: Any, bias: Any = None) -> Value:
    sliding = _sliding(at, x.shape[2:], kernel.shape[2:])
    return do.convolve(x, kernel, bias, sliding, at.get("group", 1))


def _pool(how: str, do: Algebra, at: Any, x: Any) -> Value:
    sizes = x.shape[2:]
    sliding = _sliding(at, sizes, at["kernel_shape"])
    counts = counts_seen(sliding.tables(sizes, with_padding=bool(at.get("count_include_pad"))))
    return do.pool(how, x, sliding.tables(sizes), counts if how == "sum" else 1)


def _pool_all(how: str, do: Algebra, at: Any, x: Any) -> Value:
    return do.reduce(how, x, range(2, len(x.shape)), True)


def _clip(do: Algebra, at: Any, x: Any, low: Any = None, high: Any = None) -> Value:
    low = KnownArray(at["min"]) if "min" in at else low
    return do.clip(x, low, KnownArray(at["max"]) if "max" in at else high)


def _batch_norm(do: Algebra, at: Any, x: Any, *statistics: Any) -> Value:
    stored = [None] * 4 if at.get("training_mode") else statistics
    return do.normalise(x, stored, at.get("epsilon", float(np.float32(1e-5))))


def _reduce(how: str, do: Algebra, at: Any, x: Value, axes: Any = None) -> Value:
    over, keep = (
        at.get("axes") if axes is None else axes.array.tolist(),
        bool(at.get("keepdims", 1)),
    )
    if not over and at.get("noop_with_empty_axes"):
        return x
    return do.reduce(how, x, over, keep)


def _thresholded(do: Algebra, at: Any, x: Any) -> Value:
    return do.where(do.compare(np.greater, x, KnownArray(at.get("alpha", 1))), x, ZERO)


# Each rule takes the algebra, the node's attributes and its inputs.
RULES: dict[str, Any] = {
    "Gemm": _gemm,
    "MatMul": lambda do, at, a, b: do.matmul(a, b),
    "Einsum": lambda do, at, *xs: do.einsum(at["equation"].decode(), *xs),
    "Conv": _conv,
    "ReduceSum": partial(_reduce, "sum"),
    "ReduceMean": partial(_reduce, "mean"),
    "ReduceMax": partial(_reduce, "max"),
    "MaxPool": partial(_pool, "max"),
    "AveragePool": partial(_pool, "sum"),
    "GlobalMaxPool": partial(_pool_all, "max"),
    "GlobalAveragePool": partial(_pool_all, "mean"),
    "Concat": lambda do, at, *xs: do.concatenate(xs, at["axis"]),
    "Add": lambda do, at, a, b: do.add(a, b),
    "Sum": lambda do, at, *xs: reduce(do.add, xs),
    "Mean": lambda do, at, *xs: do.divide(reduce(do.add, xs), KnownArray(len(xs))),
    "Sub": lambda do, at, a, b: do.subtract(a, b),
    "Mul": lambda do, at, a, b: do.multiply(a, b),
    "Div": lambda do, at, a, b: do.divide(a, b),
    "Neg": lambda do, at, x: do.negate(x),
    "BatchNormalization": _batch_norm,
    "Scaler": lambda do, at, x: do.multiply(
        do.subtract(x, KnownArray(at["offset"])), KnownArray(at["scale"])
    ),
    "Relu": lambda do, at, x: do.maximum(x, ZERO),
    "LeakyRelu": lambda do, at, x: do.leaky(x, KnownArray(at.get("alpha", 0.01))),
    "PRelu": lambda do, at, x, slope: do.leaky(x, slope),
    "ThresholdedRelu": _thresholded,
    "Max": lambda do, at, *xs: reduce(do.maximum, xs),
    "Min": lambda do, at, *xs: reduce(do.minimum, xs),
    "Clip": _clip,
    "Abs": lambda do, at, x: do.absolute(x),
    "Sign": lambda do, at, x: do.sign(x),
    "Greater": lambda do, at, a, b: do.compare(np.greater, a, b),
    "GreaterOrEqual": lambda do, at, a, b: do.compare(np.greater_equal, a, b),
    "Less": lambda do, at, a, b: do.compare(np.less, a, b),
    "LessOrEqual": lambda do, at, a, b: do.compare(np.less_equal, a, b),
    "Not": lambda do, at, x: do.subtract(KnownArray(1.0), x),
    "Where": lambda do, at, condition, a, b: do.where(condition, a, b),
    "Sigmoid": lambda do, at, x: do.squash("sigmoid", x),
    "Softmax": lambda do, at, x: do.squash("softmax", x, at.get("axis", -1)),
    "LogSoftmax": lambda do, at, x: do.squash("log_softmax", x, at.get("axis", -1)),
}


_MOVES = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Gather"}
_MOVES |= {"Expand", "Dropout"}
_ENTRYWISE = {"Add", "Sub", "Mul", "Div", "Sum", "Mean", "Max", "Min", "Clip", "Where"}
_STATISTIC = re.compile(r"(?<![a-z])(mean|std|stdev|stddev|var|variance)s?(?![a-z])", re.IGNORECASE)
_SHAPES = {"Shape", "Size"}
_CASTS = {"Cast", "CastLike"}
_RANDOM = ("Random", "Bernoulli", "Multinomial")


@dataclass(frozen=True)
class _Node:
    kind: str
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    proto: Any


def network_from_onnx(
    content: bytes, path: PathLike, chosen: Set[str] | None = None
) -> LoadedModel:
    """Stored arrays other than any `chosen` ones are held fixed."""
    graph = _OnnxGraph(content, path, chosen)
    outputs = list(dict.fromkeys(map(graph.scores_behind, graph.outputs)))
    found, errors = [], []
    for output in outputs:
        try:
            found.append((output, graph.read(output)))
        except InputError as error:
            errors.append(error)
    if not found:
        raise errors[0] if errors else InputError("the graph declares no output")
    found = [pair for pair in found if pair[1].is_two_layers] or found
    output, stored = max(found, key=lambda pair: pair[1].squash is not None)
    if len(outputs) == 1:
        return stored
    # Hidden values and logits may be declared beside the output; a second head may not.
    behind = {name for node in graph.needed_for(output) for name in node.outputs}
    if not behind.issuperset(outputs) or sum(other.squash is None for _, other in found) > 1:
        raise InputError(f"has the outputs {', '.join(outputs)}; keep the one that was trained")
    notes = (*stored.notes, f"of the graph's outputs, {output} is read")
    return replace(stored, notes=notes, is_squash_optional=len(found) > 1)


class _OnnxGraph:
    def __init__(self, content: bytes, path: PathLike, chosen: Set[str] | None) -> None:
        self._chosen = chosen
        self._onnx = onnx = import_extra("onnx", "ml")
        try:
            model = onnx.load_model_from_string(content)
            onnx.load_external_data_for_model(model, os.path.dirname(os.fspath(path)))
            if model.functions:
                model = importlib.import_module("onnx.inliner").inline_local_functions(model)
            graph = model.graph
            self._stored = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
            self._nodes = [self._node(proto) for proto in graph.node]
            inputs = [value for value in graph.input if value.name not in self._stored]
            types = [value.type.tensor_type for value in inputs]
            dtypes = [onnx.helper.tensor_dtype_to_np_dtype(t.elem_type) for t in types]
        except Exception as error:  # onnx and protobuf share no exception type
            raise InputError(f"damaged or not an ONNX file ({error})") from None
        if len(inputs) != 1:
            raise InputError(f"expected a graph with one input, found {len(inputs)}")
        self._input, self._dtype = inputs[0].name, dtypes[0]
        self._declared = [max(0, axis.dim_value) for axis in types[0].shape.dim]
        self._opsets = {o.domain: o.version for o in model.opset_import}
        self._opsets.setdefault("", self._opsets.get("ai.onnx", 1))
        self._makers = {name: node for node in self._nodes for name in node.outputs}
        self.outputs = [str(value.name) for value in graph.output]

    def _node(self, proto: Any) -> _Node:
        is_standard = proto.domain in ("", "ai.onnx", "ai.onnx.ml")
        kind = str(proto.op_type) if is_standard else f"{proto.domain}.{proto.op_type}"
        attributes = {a.name: self._onnx.helper.get_attribute_value(a) for a in proto.attribute}
        name = f"the {kind} node {proto.name or proto.output[0]!r}"
        return _Node(kind, name, list(proto.input), list(proto.output), attributes, proto)

    def scores_behind(self, name: str) -> str:
        """Look past what a classifier adds: the winning label, and 1 - p beside p."""
        found = name
        for _ in self._nodes:
            if (node := self._makers.get(name)) is None or not node.inputs:
                break
            name = node.inputs[-1 if node.kind in ("ArrayFeatureExtractor", "Concat") else 0]
            if node.kind in ("ArgMax", "ZipMap") or self._pairs_probabilities(node):
                found = name
            elif node.kind == "Identity":
                found = name if found in node.outputs else found
            elif node.kind not in ("ArrayFeatureExtractor", "Cast", "Reshape"):
                break
        return found

    def _pairs_probabilities(self, node: _Node) -> bool:
        if node.kind != "Concat" or len(node.inputs) != 2:
            return False
        rest, share = (self._makers.get(name) for name in node.inputs)
        return (
            rest is not None
            and share is not None
            and (rest.kind, share.kind, rest.inputs[1:]) == ("Sub", "Sigmoid", share.outputs)
            and bool(np.all(self._stored.get(rest.inputs[0], 0) == 1))
        )

    def needed_for(self, output: str) -> list[_Node]:
        wanted, nodes = {output}, []
        for node in reversed(self._nodes):
            if not wanted.isdisjoint(node.outputs):
                wanted.update(filter(None, node.inputs))
                nodes.append(node)
        return nodes[::-1]

    def read(self, output: str) -> LoadedModel:
        errors = []
        for shape, axis, doubt in self._layouts():
            try:
                stored = self._read(output, shape, axis)
            except InputError as error:
                errors.append(InputError(doubt) if doubt else error)
                continue
            if stored.is_two_layers or not doubt:
                return stored
            errors.append(InputError(doubt))
        raise errors[0] if errors else InputError("the input's shape is not declared")

    def _layouts(self) -> Iterator[tuple[tuple[int, ...], int | None, str]]:
        """Shapes for the input, each with the axis that may count its samples, and any doubt.

        Two dense layers fit one shape only, which settles the doubt.
        """
        shape = self._declared or [0, 0]
        free = [axis for axis, size in enumerate(shape) if not size]
        if not free:
            yield from ((tuple(shape), axis, "") for axis in (0, -1) if len(shape) > 1)
            yield tuple(shape), None, "no axis of the input counts samples" * (len(shape) > 1)
        elif len(free) == 1 < len(shape):
            yield tuple(size or 3 for size in shape), free[0], ""
        else:
            doubt = "the size of the input's images is left open; export with a fixed one"
            sizes = (n for array in self._stored.values() if array.ndim > 1 for n in array.shape)
            for width in list(dict.fromkeys(sizes))[:8]:
                rest = [size or width for size in shape]
                if len(shape) == 1:
                    yield (rest[0],), None, ""
                else:
                    yield (3, *rest[1:]), 0, doubt * (len(shape) > 2)

    def _read(self, output: str, shape: tuple[int, ...], axis: int | None) -> LoadedModel:
        probe, other = Probe(shape, axis), Probe(shape, axis, spread=8)
        if np.dtype(self._dtype).kind in "iu":
            probe, other = probe.whole(), other.whole()
        reading, nodes = Reading(probe), self.needed_for(output)
        theirs = {**self._stored, self._input: probe.tensor.astype(self._dtype)}
        free = self._stored.keys() if self._chosen is None else self._chosen
        ours: dict[str, Value] = {
            name: KnownArray.stored(name, array, "initializer" if name in free else "fixed", rank)
            for rank, (name, array) in enumerate(self._stored.items())
        }
        ours[self._input] = reading.input
        for node in nodes:
            with at_node(node.name):
                inputs = [ours[name] if name else None for name in node.inputs]
                is_fixed = node.kind in _SHAPES or not any(
                    isinstance(x, Signal) for x in inputs[: 1 if node.kind in _CASTS else None]
                )
                self._require_known(node, is_fixed, theirs)
                before = theirs[node.inputs[0]] if node.inputs else None
                self._run(node, theirs)
            result = theirs[node.outputs[0]]
            if is_fixed:
                move = partial(self._move, node, inputs)
                with at_node(node.name):
                    ours |= {x: _constant(node, inputs, theirs[x], move) for x in node.outputs}
                continue
            if node.kind == "Dropout":
                reading.notes.append(f"{node.name} is off, as in evaluation")
            reading.meet(str(result.dtype))
            rule = partial(self._apply, node, inputs, before, result)
            ours[node.outputs[0]] = reading.step(node.name, rule, inputs, result)
        name = f"the output {output!r}"
        stored = reading.network(name, ours.get(output, ZERO))
        theirs[self._input] = other.tensor.astype(self._dtype)
        for node in nodes:
            with at_node(node.name):
                self._run(node, theirs)
        reading.confirm(name, stored, ours[output], other, theirs[output])
        stored = _with_held_arrays(stored, nodes, ours)
        return replace(stored, sample_shape=shape[1:]) if axis == 0 else stored

    def _require_known(self, node: _Node, is_fixed: bool, theirs: dict[str, Any]) -> None:
        is_training = node.kind == "Dropout" and any(theirs.get(x) for x in node.inputs[2:])
        if is_training or node.kind.startswith(_RANDOM):
            raise InputError("is random; export the model in evaluation mode")
        if node.kind in ("If", "Loop", "Scan") or not (
            is_fixed or node.kind in RULES or node.kind in _MOVES | _CASTS | {"Pad"}
        ):
            raise unsupported()
        if node.kind in ("ConstantOfShape", "Expand", "Tile"):
            size = np.prod(np.abs(theirs[node.inputs[-1]]), dtype=float)
            limits.require_within(int(size), PROBE_CELLS, "entries")

    def _run(self, node: _Node, values: dict[str, Any]) -> None:
        feeds = {name: values[name] for name in node.inputs if name}
        evaluator = importlib.import_module("onnx.reference").ReferenceEvaluator
        helper = self._onnx.helper
        ends = (feeds, filter(None, node.outputs))
        graph = helper.make_graph(
            [node.proto], "", *([helper.make_empty_tensor_value_info(x) for x in e] for e in ends)
        )
        opsets = self._opsets
        if node.kind == "BatchNormalization":  # below 14 the evaluator uses the batch's statistics
            opsets = opsets | {"": max(opsets[""], 14)}
        try:
            results = evaluator(graph, opsets=opsets).run(None, feeds)
        except Exception as error:  # each operator raises what it likes
            raise InputError(f"cannot be evaluated ({str(error)[:200]})") from None
        values |= zip(filter(None, node.outputs), results, strict=False)

    def _apply(
        self, node: _Node, inputs: list[Any], before: Any, result: Any, do: Algebra
    ) -> Value:
        if node.kind in _CASTS:
            return do.cast(inputs[0], str(before.dtype), str(result.dtype))
        if node.kind in RULES:
            value: Value = RULES[node.kind](do, node.attributes, *inputs)
            return value
        if any(isinstance(x, Signal) for x in inputs[1:]):
            raise unsupported()
        signal: Signal = inputs[0]
        move = partial(self._move, node, inputs)
        if node.kind == "Pad":
            if node.attributes.get("value") or any(x and x.numbers.any() for x in inputs[2:3]):
                raise InputError("pads with a number other than zero; not supported")
            return do.pad(signal, move)
        return signal if node.kind == "Dropout" else signal.moved(move)

    def _move(self, node: _Node, inputs: list[Any], places: Any) -> Any:
        """Rearrange whole numbers as the node rearranges its first input."""
        values = {k: x.array for k, x in zip(node.inputs[1:], inputs[1:], strict=True) if k}
        values[node.inputs[0]] = places
        self._run(node, values)
        return values[node.outputs[0]]


def _with_held_arrays(
    stored: LoadedModel, nodes: list[_Node], values: dict[str, Value]
) -> LoadedModel:
    """A stored factor, offset or bound is in doubt, unless the file shows that it was not trained.

    It shows that by a round number, at which training does not end, or by naming a statistic that
    it applies to the data. An array that is trained in one place is so in all.
    """
    layers, notes = (*stored.preprocessing, *stored.general.layers), []
    for node in (node for node in nodes if node.kind in _ENTRYWISE):
        inputs = [values[name] for name in node.inputs if name]
        behind = [x.layer for x in inputs if isinstance(x, Signal)]
        is_on_data = all(not layer.sources or layer in stored.preprocessing for layer in behind)
        uses = [getattr(layer, "origin", None) for layer in layers if layer.name == node.name]
        for source in (x.origin.source for x in inputs if isinstance(x, KnownArray) and x.origin):
            is_trained = {use.is_trained for use in uses if use and use.source is source}
            if not behind or source.role != "initializer" or is_trained == {True}:
                continue
            is_fixed = _is_round(source.array) or (
                is_on_data and all(map(_STATISTIC.search, source.parts))
            )
            is_named_so = source.name.endswith(("weight", "bias", "gamma", "beta"))
            if not is_fixed or is_named_so or not source.parts.isdisjoint(stored.general.arrays):
                doubt = (
                    f"the file does not say whether {source.name} was trained in {node.name}; pass "
                    "the torch module, or store it as a Constant node if it was fixed"
                )
                stored = replace(stored, doubt=stored.doubt or doubt)
            if np.any(source.array):
                notes.append(f"{source.name} is held fixed in {node.name}")
    return replace(stored, notes=(*stored.notes, *notes))


def _is_round(array: Any) -> bool:
    """As 0.7, 1/3, sqrt(8) and an absent bound are, and the results of training are not."""
    sizes = np.abs(np.asarray(array, float)).ravel()
    powers = sizes[(sizes > 0) & (sizes < 3.4e38), None] ** np.array([1, -1, 2, -2])
    digits = powers / 10 ** np.floor(np.log10(powers) - 2)
    return bool(np.isclose(digits, digits.round(), rtol=2e-7, atol=0).any(axis=1).all())


def _constant(node: _Node, inputs: list[Any], array: Any, move: Callable[[Any], Any]) -> KnownArray:
    if node.kind in _SHAPES or node.kind == "ConstantOfShape":
        return KnownArray(array)
    if node.kind == "Constant":
        name = node.outputs[0]
        return KnownArray.stored(name, array, "literal")
    source: KnownArray = inputs[0]
    if node.kind in _CASTS and (source.origin is None or np.array_equal(source.array, array)):
        return replace(source, array=array)
    if node.kind in _MOVES:
        if node.kind in ("Slice", "Gather") and source.stored_as:
            source = replace(source, stored_as=frozenset(node.outputs))
        return source.moved(move, array)
    names = frozenset[str]().union(*(x.stored_as for x in inputs if x is not None))
    return KnownArray(array, names, computed(node.kind.lower(), inputs, array))
