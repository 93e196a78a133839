"""What each of ONNX's operators does to signals."""

from functools import partial, reduce
from typing import Any

import numpy as np

from stationarity.networks.models.model_graph.algebra import Algebra
from stationarity.networks.models.model_graph.constants import Constant
from stationarity.networks.models.model_graph.reading import deep
from stationarity.networks.models.model_graph.signals import ZERO, Value
from stationarity.networks.models.model_graph.windows import Sliding, counts_seen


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
    return deep(do).pool(how, x, sliding.tables(sizes), counts if how == "sum" else 1)


def _pool_all(how: str, do: Algebra, at: Any, x: Any) -> Value:
    return deep(do).reduce(how, x, range(2, len(x.shape)), True)


def _clip(do: Algebra, at: Any, x: Any, low: Any = None, high: Any = None) -> Value:
    low = Constant(at["min"]) if "min" in at else low
    return do.clip(x, low, Constant(at["max"]) if "max" in at else high)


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
    return do.total(x, over, keep) if how == "sum" else deep(do).reduce(how, x, over, keep)


def _thresholded(do: Algebra, at: Any, x: Any) -> Value:
    return do.where(do.compare(np.greater, x, Constant(at.get("alpha", 1))), x, ZERO)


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
    "Concat": lambda do, at, *xs: deep(do).concatenate(xs, at["axis"]),
    "Add": lambda do, at, a, b: do.add(a, b),
    "Sum": lambda do, at, *xs: reduce(do.add, xs),
    "Mean": lambda do, at, *xs: do.divide(reduce(do.add, xs), Constant(len(xs))),
    "Sub": lambda do, at, a, b: do.subtract(a, b),
    "Mul": lambda do, at, a, b: do.multiply(a, b),
    "Div": lambda do, at, a, b: do.divide(a, b),
    "Neg": lambda do, at, x: do.negate(x),
    "BatchNormalization": _batch_norm,
    "Scaler": lambda do, at, x: do.multiply(
        do.subtract(x, Constant(at["offset"])), Constant(at["scale"])
    ),
    "Relu": lambda do, at, x: do.maximum(x, ZERO),
    "LeakyRelu": lambda do, at, x: do.leaky(x, Constant(at.get("alpha", 0.01))),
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
    "Not": lambda do, at, x: do.subtract(Constant(1.0), x),
    "Where": lambda do, at, condition, a, b: do.where(condition, a, b),
    "Sigmoid": lambda do, at, x: do.squash("sigmoid", x),
    "Softmax": lambda do, at, x: do.squash("softmax", x, at.get("axis", -1)),
    "LogSoftmax": lambda do, at, x: do.squash("log_softmax", x, at.get("axis", -1)),
}
