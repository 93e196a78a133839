"""A model's exact values at many integer points at once.

Each node is scaled so that its arms have integer coefficients. A bound on every sum that can arise
then picks the cheapest type in which no operation rounds or overflows.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from solvers.kernel.forms import Form
from solvers.kernel.integers import Integers, integers
from solvers.kernel.model import Model, arms

# Each type holds every integer below its bound, so sums and products that stay there are exact.
_TYPES = ((2**24, np.float32), (2**53, np.float64), (2**63, np.int64))
_LAYER_ROWS = 64  # layers are dense, so a longer one could be mostly zeros
_FEWEST_LEADING_BITS = 8  # with fewer, an estimate of the output would settle too few points


def exact_type(bound: int) -> Any:
    """The cheapest type for integers that are at most `bound` in absolute value."""
    return next((kind for limit, kind in _TYPES if bound < limit), object)


def converted(values: Integers, kind: Any) -> Integers:
    """Integers in another type, which must be able to hold them."""
    if kind is object and values.dtype.kind == "f":
        values = values.astype(np.int64)
    return values.astype(kind, copy=False)


def magnitude(values: Integers) -> int:
    """The largest absolute value, and at least 1."""
    return max(int(values.max(initial=1)), -int(values.min(initial=0)))


class _Layer(NamedTuple):
    """The absolute value of each row, or the maximum of all of them, goes to `targets`."""

    sources: list[int]
    matrix: Integers
    targets: list[int]
    gain: int
    """No sum in a row exceeds this times the point's largest entry."""


class Heights:
    """A positive multiple of a model without constants, with all but some variables at 0."""

    def __init__(self, model: Model, variables: Sequence[int]) -> None:
        self._places = {s: place for place, s in enumerate([*variables, *model.nodes])}
        self._scales = dict.fromkeys(variables, 1)
        self._gains = dict.fromkeys(variables, 1)
        self._layers = [self._layer(forms, symbols) for forms, symbols in _layers(model)]
        self.gain = max(self._gains.values(), default=1)
        """No node's value exceeds this times the point's largest entry."""
        self._output = self._layer([[model.output]], [])
        self.is_even = _is_even(model)
        self.products = sum(layer.matrix.size for layer in (*self._layers, self._output))
        self.rows = len(self._places) + sum(len(layer.matrix) for layer in self._layers)

    def _layer(self, nodes: Sequence[Sequence[Form]], symbols: Sequence[int]) -> _Layer:
        cited = sorted({s for node in nodes for form in node for s in form} & self._places.keys())
        entries, scales, gains = [], [], []
        for node in nodes:
            forms = [
                {s: v / self._scales[s] for s, v in f.items() if s in self._scales} for f in node
            ]
            scale = math.lcm(*{value.denominator for form in forms for value in form.values()})
            rows = [{s: int(scale * value) for s, value in form.items()} for form in forms]
            entries += [row.get(s, 0) for row in rows for s in cited]
            scales.append(scale)
            gains.append(
                max(1, *(sum(abs(c) * self._gains[s] for s, c in r.items()) for r in rows))
            )
        self._scales.update(zip(symbols, scales, strict=False))
        self._gains.update(zip(symbols, gains, strict=False))
        matrix = integers(entries).reshape(sum(map(len, nodes)), len(cited))
        sources, targets = ([self._places[s] for s in own] for own in (cited, symbols))
        return _Layer(sources, matrix, targets, max(gains))

    def __call__(self, points: Integers) -> Integers:
        """The value at each column."""
        size = magnitude(points)
        return self._sum(self._terms(points, size), size)

    def first_negative(self, points: Integers) -> int | None:
        """The first column at which the value is negative."""
        size = magnitude(points)
        terms, columns = self._terms(points, size), np.arange(points.shape[1])
        if terms.dtype != object and exact_type(self._output.gain * size) is object:
            columns = columns[~self._is_surely_nonnegative(terms)]
            terms = terms[:, columns]
        negative = columns[self._sum(terms, size) < 0]
        return int(negative[0]) if len(negative) else None

    def _terms(self, points: Integers, size: int) -> Integers:
        """The values of the symbols in the output."""
        kind = exact_type(self.gain * size)
        values = np.empty((len(self._places), points.shape[1]), kind)
        values[: len(points)] = converted(points, kind)
        for sources, matrix, targets, _ in self._layers:
            levels = converted(matrix, kind) @ values[sources]
            is_absolute = len(matrix) == len(targets)
            values[targets] = np.abs(levels, out=levels) if is_absolute else levels.max(axis=0)
        return values[self._output.sources]

    def _sum(self, terms: Integers, size: int) -> Integers:
        kind = exact_type(self._output.gain * size)
        total: Integers = converted(self._output.matrix[0], kind) @ converted(terms, kind)
        return total

    def _is_surely_nonnegative(self, terms: Integers) -> Integers:
        """Judge by the leading bits of long coefficients; the rest of each is below one unit."""
        weights = converted(self._output.matrix[0], object)
        leading = 61 - (len(terms) * magnitude(terms)).bit_length()
        if leading < _FEWEST_LEADING_BITS:
            return np.zeros(terms.shape[1], bool)
        weights = converted(weights >> max(0, magnitude(weights).bit_length() - leading), np.int64)
        terms = converted(terms, np.int64)
        is_sure: Integers = weights @ terms >= np.abs(terms).sum(axis=0)
        return is_sure


def _layers(model: Model) -> list[tuple[list[Sequence[Form]], list[int]]]:
    """Nodes and their symbols, in an order of evaluation: a maximum alone, switches together."""
    depths: dict[int, int] = {}
    waves: defaultdict[int, list[int]] = defaultdict(list)
    for symbol, node in model.nodes.items():
        depths[symbol] = 1 + max((depths.get(s, 0) for form in node for s in form), default=0)
        waves[depths[symbol]].append(symbol)
    layers = []
    for _, wave in sorted(waves.items()):
        switches = [s for s in wave if len(model.nodes[s]) == 1]
        layers += [switches[i : i + _LAYER_ROWS] for i in range(0, len(switches), _LAYER_ROWS)]
        layers += [[s] for s in wave if len(model.nodes[s]) > 1]
    return [([model.nodes[s] for s in symbols], symbols) for symbols in layers]


def _is_even(model: Model) -> bool:
    """Whether negating the variables only permutes each node's arms, and keeps the output."""

    def keys(forms: Sequence[Form], sign: int) -> set[object]:
        return {
            frozenset((s, sign * v if s < model.dimension else v) for s, v in form.items())
            for form in forms
        }

    nested = (node for s, node in model.nodes.items() if not model.is_flat(s))
    return not model.linear_part(model.output) and all(
        keys(arms(node), 1) == keys(arms(node), -1) for node in nested
    )
