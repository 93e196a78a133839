"""The arithmetic of `docs/rules/rays.md`. Search and checker share it.

`Cells` are cones on which a model is concave (steps 1 to 5), and `Generators` the vectors that
generate them (steps 6 and 7). `Heights` evaluates the model there.

Systems of equations are built one equation at a time, as a tree, with many branches in one array.
Each branch holds a basis of its solutions. An equation that follows from the earlier ones ends its
branch, so a degenerate arrangement costs less than a general one.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import flint
import numpy as np

from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, negated, plus, primitive, primitive_factor
from solvers.kernel.integers import Indices, Integers, gcds, integers
from solvers.kernel.limits import require_within
from solvers.kernel.model import Model, arms
from solvers.kernel.rational import ONE

MOST_VARIABLES = 256
MOST_FORMS = 5_000
MOST_PIECES = 50_000
MOST_VECTORS = 10**10

# Work is in microseconds, roughly. It sets the sizes of batches, and never a result.
_BATCH_WORK = 4_000
_CALL_WORK = 150  # the fixed cost of a batch
_PASS_WORK = 0.001  # for each entry of a pass over an array
_PRODUCT_WORK = 0.00005  # for each multiplication inside a product of matrices
_CUT_WORK = 0.03  # for each entry of a basis that an equation cuts
_LONG_WORK = 0.05  # for an operation on integers beyond 64 bits
_LONG_BITS = 400  # at this length such an operation costs twice as much
_BATCH_ENTRIES = 2**19  # so that a batch stays in the processor's cache


@dataclass(frozen=True)
class Pieces:
    """Linear forms, one of which equals a node at every point: the largest, if it is plain."""

    forms: Sequence[Form]
    is_plain: bool

    @cached_property
    def is_symmetric(self) -> bool:
        return {*map(_key, self.forms)} == {_key(negated(form)) for form in self.forms}


def convex_pieces(model: Model, deadline: Deadline, most: int = MOST_PIECES) -> dict[int, Pieces]:
    """The pieces of each node that has to be linear for the model to be concave."""
    require_within(sum(map(len, model.nodes.values())), MOST_FORMS, "forms in the nodes")
    require_within(len(model.variables()), MOST_VARIABLES, "variables")
    found, spent, what = {}, 0, "forms in the search for pieces"
    for symbol in _convex_nodes(model):
        pending = [*{_key(arm): arm for arm in arms(model.nodes[symbol])}.values()]
        seen, linear, is_plain = {*map(_key, pending)}, [], True
        for form in pending:
            deadline.check()
            require_within(spent + len(pending), most, what)
            if (last := max(form, default=-1)) < model.dimension:
                linear.append(form)
                continue
            is_plain &= form[last] > 0
            rest = {s: value for s, value in form.items() if s != last}
            for arm in arms(model.nodes[last]):
                if (key := _key(result := plus(rest, form[last], arm))) not in seen:
                    seen.add(key)
                    pending.append(result)
        found[symbol] = pieces = Pieces(linear, is_plain)
        spent += len(pending) + (0 if _is_group(pieces) else math.comb(len(linear), 2))
        require_within(spent, most, what)
    return found


def _convex_nodes(model: Model) -> list[int]:
    convex, visited, pending = set(), set(), [model.output]
    for form in pending:
        for symbol, value in form.items():
            if symbol >= model.dimension and value > 0:
                convex.add(symbol)
            elif symbol >= model.dimension and symbol not in visited:
                visited.add(symbol)
                pending.extend(map(negated, arms(model.nodes[symbol])))
    return sorted(convex)


def _key(form: Form) -> object:
    return frozenset(form.items())


def _is_group(pieces: Pieces) -> bool:
    return pieces.is_plain and len(pieces.forms) > 2


@dataclass(frozen=True)
class Cells:
    """On a cell, each group has one largest row, and so have the norm's rows with their negations.

    The matrices have a column for each of `axes`: variables that span a complement of the lines.
    """

    axes: list[int]
    lines: list[Form]
    norm: Integers
    groups: list[Integers]

    @classmethod
    def of(
        cls, model: Model, pieces: Mapping[int, Pieces], norm: int | None, deadline: Deadline
    ) -> "Cells":
        """`norm`, if given, must be a node whose pieces are plain and symmetric."""
        variables = model.variables()
        halves = [] if norm is None else [f for f in pieces[norm].forms if f and f[min(f)] > 0]
        others = (own for symbol, own in pieces.items() if symbol != norm)
        rows = _matrix(halves, variables)
        groups = []
        for group in _groups(others, deadline):
            deadline.check()
            groups.append(_matrix(group, variables))
        pivots, kernel = _null_space(np.concatenate([rows, *(group[1:] for group in groups)]))
        lines = [_form(variables, line) for line in kernel]
        axes = [variables[column] for column in pivots]
        return cls(axes, lines, rows[:, pivots], [group[:, pivots] for group in groups])

    @cached_property
    def norm_kernel(self) -> Integers:
        """A basis of the vectors on which the norm is 0."""
        return _null_space(self.norm)[1]

    @cached_property
    def tie_counts(self) -> list[int]:
        """For each k below the number of axes, the ways to choose k ties."""
        rank, product = len(self.axes), flint.fmpz_poly([1])
        for size in map(len, self.groups):
            ways = [math.comb(size, ties + 1) for ties in range(1, min(size, rank))]
            product = product.mul_low(flint.fmpz_poly([1, *ways]), rank)
        return [int(product[ties]) for ties in range(rank)]

    @cached_property
    def count(self) -> int:
        """How many vectors the rule tests at most, apart from the lines."""
        rank, free = len(self.axes), len(self.norm_kernel)
        vertices = sum(
            ways * math.comb(len(self.norm), rank - ties) * 2 ** (rank - ties)
            for ties, ways in enumerate(self.tie_counts)
        )
        return vertices + (2 * self.tie_counts[free - 1] if free else 0)


def _groups(nodes: Iterable[Pieces], deadline: Deadline) -> list[list[Form]]:
    """Each group's first member is 0: only differences within a group matter."""
    groups, walls = [], {}
    for pieces in nodes:
        if _is_group(pieces):
            groups.append([plus(form, -ONE, pieces.forms[0]) for form in pieces.forms])
            continue
        for first, second in combinations(pieces.forms, 2):
            deadline.check()
            wall = primitive(plus(first, -ONE, second))
            wall = wall if wall[min(wall)] > 0 else negated(wall)
            walls[_key(wall)] = wall
    return groups + [[{}, wall] for wall in walls.values()]


def _matrix(forms: Sequence[Form], variables: Sequence[int]) -> Integers:
    """The forms as rows of integers, all times one positive factor."""
    factor = primitive_factor(dict(enumerate(v for form in forms for v in form.values())))
    entries = [int(factor * form[s]) if s in form else 0 for form in forms for s in variables]
    return integers(entries).reshape(len(forms), len(variables))


def _form(variables: Sequence[int], vector: Integers) -> Form:
    return primitive({s: ONE * int(x) for s, x in zip(variables, vector, strict=True) if x})


def _null_space(matrix: Integers) -> tuple[list[int], Integers]:
    """The pivot columns, and as rows a basis of the vectors that the matrix sends to 0."""
    height, width = matrix.shape
    echelon, scale, rank = flint.fmpz_mat(height, width, matrix.ravel().tolist()).rref()
    pivots = [next(j for j in range(i, width) if echelon[i, j]) for i in range(rank)]
    entries = []
    for free in sorted(set(range(width)) - set(pivots)):
        line = [0] * width
        line[free] = int(scale) if rank else 1
        for row, column in enumerate(pivots):
            line[column] = -int(echelon[row, free])
        divisor = math.gcd(*line)
        entries += [entry // divisor for entry in line]
    return pivots, integers(entries).reshape(width - rank, width)


# A model's exact values at many integer points at once.
#
# Each node is scaled so that its arms have integer coefficients. A bound on every sum that can
# arise then picks the cheapest type in which no operation rounds or overflows.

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
        self._layers = [self._layer([model.nodes[s] for s in own], own) for own in _layers(model)]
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

    def falling(self, points: Integers) -> Integers | None:
        """A column, or the negation of one, at which the value is negative."""
        for sign in (1,) if self.is_even else (1, -1):
            if (column := self._first_negative(points if sign > 0 else -points)) is not None:
                return sign * converted(points[:, column], object)
        return None

    def _first_negative(self, points: Integers) -> int | None:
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


def _layers(model: Model) -> Iterator[list[int]]:
    """The nodes in an order of evaluation: a maximum alone, and switches together."""
    for wave in model.layers():
        switches = [s for s in wave if len(model.nodes[s]) == 1]
        yield from (switches[i : i + _LAYER_ROWS] for i in range(0, len(switches), _LAYER_ROWS))
        yield from ([s] for s in wave if len(model.nodes[s]) > 1)


def _is_even(model: Model) -> bool:
    """Whether negating the variables only permutes each node's arms, and keeps the output."""

    def mirrored(form: Form) -> object:
        return _key(form | negated(model.linear_part(form)))

    nested = (arms(node) for s, node in model.nodes.items() if not model.is_flat(s))
    return not model.linear_part(model.output) and all(
        {*map(_key, own)} == {*map(mirrored, own)} for own in nested
    )


# The vectors that generate the cells.


def _widened(bound: int, *arrays: Integers) -> list[Integers]:
    return [array.astype(np.int64 if bound < 2**63 else object, copy=False) for array in arrays]


class Ties:
    """The pairs of rows within each group, numbered in order but never listed.

    Members that are tied are spelled as pairs with the first of them. So a pair is followed either
    by one with the same first row, or by one of a later group.
    """

    def __init__(self, groups: Sequence[Integers], width: int) -> None:
        rows = np.concatenate([np.zeros((0, width), np.int64), *groups])
        self.size = 2 * magnitude(rows)
        (self._rows,) = _widened(self.size, rows)
        sizes = np.array([len(group) for group in groups], np.int64)
        self._group_ends = np.repeat(np.cumsum(sizes), sizes)
        self._later_ties = np.repeat((sizes - 1).sum() - np.cumsum(sizes - 1), sizes)
        self._starts = np.append(0, np.cumsum(self._group_ends - np.arange(len(rows)) - 1))
        self.count = int(self._starts[-1])

    def _members(self, pairs: Indices) -> tuple[Indices, Indices]:
        first = np.searchsorted(self._starts, pairs, side="right") - 1
        return first, first + 1 + pairs - self._starts[first]

    def equations(self, pairs: Indices) -> Integers:
        first, second = self._members(pairs)
        differences: Integers = self._rows[second] - self._rows[first]
        return differences

    def room(self, pairs: Indices) -> Indices:
        """How many more ties can follow each pair."""
        first, second = self._members(pairs)
        left: Indices = self._group_ends[first] - second - 1 + self._later_ties[first]
        return left

    def successors(self, pairs: Indices) -> tuple[Indices, Indices]:
        """Pair p is followed by those from p + 1 up to the first result, and from the second on."""
        first, _ = self._members(pairs)
        return self._starts[first + 1], self._starts[self._group_ends[first]]


class Frames(NamedTuple):
    """A basis, as rows, for each of several systems.

    The first `held` rows belong to norm forms: each form is `scales` on its own row and 0 on all
    others. So a sum of these rows, with any signs, makes the forms equal up to those signs.
    """

    bases: Integers
    scales: Integers
    held: int = 0

    @classmethod
    def of(cls, basis: Integers) -> "Frames":
        return cls(basis[None], np.ones(1, np.int64))

    def cut(self, parents: Indices, equations: Integers, *, hold: bool) -> tuple["Frames", Indices]:
        """Add each equation to its parent's system. Also says which ones were independent."""
        held, bases = self.held, self.bases[parents]
        size = magnitude(bases)
        bases, equations = _widened(size * magnitude(equations) * bases.shape[2], bases, equations)
        levels = (bases @ equations[:, :, None])[:, :, 0]
        alive = np.flatnonzero((levels[:, held:] != 0).any(axis=1))
        scales = self.scales[parents[alive]]
        bound = 2 * max(size, magnitude(scales)) * max(magnitude(levels), magnitude(scales))
        bases, levels, scales = _widened(bound, bases[alive], levels[alive], scales)

        each, place = np.arange(len(alive)), held + (levels[:, held:] != 0).argmax(axis=1)
        row, pivots = bases[each, place], levels[each, place]
        bases[each, place], levels[each, place] = bases[:, held].copy(), levels[:, held].copy()
        if not hold:
            bases, levels = bases[:, 1:], levels[:, 1:]
        bases = pivots[:, None, None] * bases - levels[:, :, None] * row[:, None, :]
        divisors = scales  # the last pivot divides every entry, as in Bareiss's elimination
        if hold:
            bases[:, held] = scales[:, None] * row
            starts = np.arange(len(alive) + 1) * bases.shape[1] * bases.shape[2]
            divisors = gcds(bases.ravel(), starts)
            pivots = pivots * scales // divisors
        bases = integers(bases // divisors[:, None, None])
        return Frames(bases, integers(pivots), held + hold), alive


@dataclass(frozen=True)
class Branches:
    """The ways to add one more equation to some frames, numbered in order."""

    frames: Frames
    ties: Ties
    hold: bool
    later: int
    """How many more equations must come from the same `ties`."""
    firsts: Indices
    stops: Indices
    resumes: Indices
    """A frame may take the pairs from its first up to its stop, and all from its resume on."""

    @property
    def counts(self) -> Indices:
        return self.stops - self.firsts + self.ties.count - self.resumes

    def take(self, span: range) -> tuple[Frames, Indices]:
        """The frames of those branches that live, and the last pair of each."""
        numbers, starts = np.arange(span.start, span.stop), np.append(0, np.cumsum(self.counts))
        parents = np.searchsorted(starts, numbers, side="right") - 1
        pairs = self.firsts[parents] + numbers - starts[parents]
        pairs += (pairs >= self.stops[parents]) * (self.resumes - self.stops)[parents]
        has_room = self.ties.room(pairs) >= self.later
        parents, pairs = parents[has_room], pairs[has_room]
        frames, alive = self.frames.cut(parents, self.ties.equations(pairs), hold=self.hold)
        return frames, pairs[alive]


@dataclass(frozen=True)
class RayBatch:
    """A few milliseconds of the enumeration, which any process can do."""

    source: Frames | Branches
    span: range
    signs: range
    """The sums of a frame's rows to take, in binary. Its length is a power of 2, or 0."""
    rate: float
    """The work for one vector."""
    work: float

    def bases(self) -> Integers:
        source = self.source
        return (source if isinstance(source, Frames) else source.take(self.span)[0]).bases

    def points(self) -> Integers:
        """One of v and -v for each vector, as columns."""
        bases = self.bases()
        count, height, width = bases.shape
        if height == 1:
            return bases[:, 0].T
        kind, low = exact_type(magnitude(bases) * height), len(self.signs).bit_length() - 1
        bases = converted(bases, kind)
        high = [1 - 2 * (self.signs.start >> bit & 1) for bit in range(low, height)]
        fixed = np.array(high, kind) @ bases[:, low:]
        rows = np.concatenate([bases[:, :low], fixed[:, None]], axis=1).transpose(2, 0, 1)
        sums: Integers = rows.reshape(-1, low + 1) @ _signs(low, kind)
        return sums.reshape(width, count * len(self.signs))


@lru_cache(maxsize=8)
def _signs(count: int, kind: Any) -> Integers:
    """As columns, all ways to choose `count` signs, with a 1 after them."""
    return converted(1 - 2 * (np.arange(2**count) >> np.arange(count + 1)[:, None] & 1), kind)


class _Step(NamedTuple):
    ties: Ties
    hold: bool
    later: int


class Generators:
    """The vectors at which the rule tests a model, in batches."""

    def __init__(self, model: Model, cells: Cells) -> None:
        self.model, self.cells, self.heights = model, cells, Heights(model, cells.axes)
        self.ties = Ties(cells.groups, len(cells.axes))
        self._norm = Ties([np.stack([0 * row, row]) for row in cells.norm], len(cells.axes))

    def vector(self, point: Integers) -> Form:
        """A column of a batch, in the model's variables and in lowest terms."""
        return _form(self.cells.axes, point)

    def falling_line(self) -> Form | None:
        """A direction along the lines in which the model is negative."""
        if not (lines := self.cells.lines):
            return None
        variables = self.model.variables()
        found = Heights(self.model, variables).falling(_matrix(lines, variables).T)
        return None if found is None else _form(variables, found)

    def rate(self, bits: int, rows: int) -> float:
        """The work for one vector with entries of so many bits, from a frame of so many rows."""
        heights, width = self.heights, len(self.cells.axes)
        testing = heights.rows * _PASS_WORK + heights.products * _PRODUCT_WORK
        if (total := bits + heights.gain.bit_length()) > 63:
            testing = (heights.rows + heights.products) * _long_work(total)
        elif total > 53:
            testing += heights.products * _PASS_WORK
        making = math.ldexp(_cut_work(bits) * (rows + 1) * width, -rows)
        return making + testing / (2 if heights.is_even else 1)

    def batches(self, deadline: Deadline) -> Iterator[RayBatch]:
        """The norm's own vertices come first. A batch without signs only reports work."""
        cells, width = self.cells, len(self.cells.axes)
        plans = [
            (np.eye(width, dtype=np.int64), ties, width - ties)
            for ties in range(len(cells.norm_kernel), width)
        ]
        if free := len(cells.norm_kernel):
            plans.append((cells.norm_kernel, free - 1, 0))
        for basis, ties, forms in plans:
            if cells.tie_counts[ties]:
                steps = [_Step(self.ties, False, later) for later in reversed(range(ties))]
                steps += [_Step(self._norm, True, later) for later in reversed(range(forms))]
                for batch in self._below(Frames.of(basis), None, steps):
                    deadline.check()
                    yield batch

    def _below(
        self, frames: Frames, last: Indices | None, steps: list[_Step]
    ) -> Iterator[RayBatch]:
        """`last` holds each frame's last pair, if the next step has the same `ties`."""
        if not steps:
            yield RayBatch(frames, range(1), range(1), 0, _CALL_WORK)
            return
        ties, hold, later = steps[0]
        count, height, width = frames.bases.shape
        zeros = np.zeros(count, np.int64)
        spans = (zeros, zeros, zeros) if last is None else (last + 1, *ties.successors(last))
        branches = Branches(frames, ties, hold, later, *spans)
        size = magnitude(frames.bases)
        bits = max(size, size**2 * ties.size // magnitude(frames.scales)).bit_length()
        if len(steps) == 1:
            yield from self._leaves(branches, bits, height if hold else 1)
            return
        each = _cut_work(bits) * height * width
        for span in _spans(int(branches.counts.sum()), int(_BATCH_WORK / each)):
            children, pairs = branches.take(span)
            yield RayBatch(
                Frames.of(zeros[:0, None]), span, range(0), 0, _CALL_WORK + each * len(span)
            )
            if len(pairs):
                yield from self._below(children, pairs if later else None, steps[1:])

    def _leaves(self, branches: Branches, bits: int, rows: int) -> Iterator[RayBatch]:
        rate = self.rate(bits, rows)
        most = max(1, min(int(_BATCH_WORK / 2 / rate), _BATCH_ENTRIES // self.heights.rows))
        sums = 2 ** (rows - 1)
        together = min(sums, 2 ** (most.bit_length() - 1))
        for span in _spans(int(branches.counts.sum()), most // together):
            for signs in _spans(sums, together):
                work = _CALL_WORK + 2 * rate * len(span) * together
                yield RayBatch(branches, span, signs, rate, work)


def _spans(count: int, length: int) -> Iterator[range]:
    length = max(1, length)
    return (range(start, min(count, start + length)) for start in range(0, count, length))


def _long_work(bits: int) -> float:
    return _LONG_WORK * math.pow(1 + bits / _LONG_BITS, 1.5)


def _cut_work(bits: int) -> float:
    return _CUT_WORK if 2 * bits < 63 else 8 * _long_work(2 * bits)
