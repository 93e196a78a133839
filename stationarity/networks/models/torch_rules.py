"""What each of torch's kernels does to signals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from solvers.kernel.errors import InputError
from stationarity.networks.models.algebra import Algebra
from stationarity.networks.models.graph import (
    ZERO,
    KnownArray,
    Sliding,
    Value,
    adaptive,
    counts_seen,
)


def _value(x: Any) -> Any:
    return KnownArray(x) if isinstance(x, int | float) else x


def _conv(do: Algebra, x: Any, kernel: Any, bias: Any, *settings: Any) -> Value:
    strides, padding, dilations, transposed, _, groups = settings
    if transposed:
        raise InputError("is a transposed convolution; not supported")
    sliding = Sliding(kernel.shape[2:], strides, padding, padding, dilations)
    return do.convolve(x, kernel, bias, sliding, groups)


def _max_pool(rank: int) -> Callable[..., Value]:
    def rule(
        do: Algebra,
        x: Any,
        kernel: Any,
        stride: Any = (),
        padding: Any = (),
        dilation: Any = (),
        ceil_mode: bool = False,
    ) -> Value:
        sliding = Sliding(kernel, stride or kernel, padding, padding, dilation, ceil_mode)
        return do.pool("max", x, sliding.tables(x.shape[-rank:]))

    return rule


def _average_pool(rank: int) -> Callable[..., Value]:
    def rule(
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

    return rule


def _adaptive_pool(how: str) -> Callable[..., Value]:
    def rule(do: Algebra, x: Any, sizes: Any) -> Value:
        tables = adaptive(x.shape[-len(sizes) :], sizes)
        return do.pool(how, x, tables, counts_seen(tables) if how == "sum" else 1)

    return rule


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


def _comparison(relation: Any) -> Callable[..., Value]:
    return lambda do, a, b: do.compare(relation, a, _value(b))


# Each rule takes the algebra and the kernel's arguments.
RULES: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot"), lambda do, *xs: do.matmul(*xs)),
    **dict.fromkeys(("addmm", "addmv", "baddbmm"), _affine),
    **dict.fromkeys(("convolution", "_convolution"), lambda do, *xs: _conv(do, *xs[:9])),
    "sum": lambda do, x, axes=None, keep=False, dtype=None: do.reduce("sum", x, axes, keep),
    "mean": lambda do, x, axes=None, keep=False, dtype=None: do.reduce("mean", x, axes, keep),
    **dict.fromkeys(("max", "amax"), _max),
    **dict.fromkeys(("min", "amin"), lambda do, x, *rest: do.negate(_max(do, do.negate(x), *rest))),
    **{f"max_pool{n}d{end}": _max_pool(n) for n in (1, 2, 3) for end in ("", "_with_indices")},
    **{f"avg_pool{n}d": _average_pool(n) for n in (2, 3)},
    **{f"adaptive_max_pool{n}d": _adaptive_pool("max") for n in (2, 3)},
    **{f"_adaptive_avg_pool{n}d": _adaptive_pool("sum") for n in (2, 3)},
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
    "gt": _comparison(np.greater),
    "ge": _comparison(np.greater_equal),
    "lt": _comparison(np.less),
    "le": _comparison(np.less_equal),
    **dict.fromkeys(("bitwise_not", "logical_not"), lambda do, x: do.subtract(KnownArray(1.0), x)),
    "where": lambda do, *xs: do.where(*xs),
    "masked_fill": lambda do, x, mask, fill: do.where(mask, _value(fill), x),
    "sigmoid": lambda do, x: do.squash("sigmoid", x),
    "_softmax": lambda do, x, axis, _: do.squash("softmax", x, axis),
    "_log_softmax": lambda do, x, axis, _: do.squash("log_softmax", x, axis),
}
