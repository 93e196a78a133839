"""Exact vectors, matrices and groups: from what users hand over, and back to JSON.

Large ones stay packed in arrays until someone asks for their Python form.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain
from operator import itemgetter
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar, overload

import numpy as np

from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.forms import Form, dense, sparse
from solvers.kernel.integers import Indices, Integers, integers, small_lcm
from solvers.kernel.limits import lazy_collection
from solvers.kernel.lists import Lists, positions_in, starts_of
from solvers.kernel.model import CONSTANT
from solvers.kernel.rational import ZERO, Q, brief, rational
from solvers.kernel.rows import Rows
from stationarity.files.files import require_keys

Vector: TypeAlias = tuple[Q, ...]
Groups: TypeAlias = tuple[tuple[int, ...], ...]

_Plain = TypeVar("_Plain")

_FEW = 100  # entries; below this, reading them one by one beats the fixed cost of arrays
_ROWS_PER_ENTRY = 8  # in a taller matrix, one shared empty form is smaller than arrays
_EXACT_IN_JSON = 2**53


class Matrix:
    """Rows given as forms or as `Rows`. `rows` and `table` are these two views, made on demand."""

    def __init__(self, rows: Sequence[Form], width: int) -> None:
        vars(self)["table" if isinstance(rows, Rows) else "rows"] = rows
        self.width = width

    @cached_property
    def rows(self) -> Sequence[Form]:
        return list(self.table)

    @cached_property
    def table(self) -> Rows:
        return Rows.of(self.rows)

    @property
    def is_packed(self) -> bool:
        """Whether `table` comes without a pass over forms."""
        return "table" in vars(self)

    def take(self, chosen: Indices) -> Rows:
        """Some rows, at a cost that does not grow with the matrix's height."""
        if len(chosen) == len(self) and np.array_equal(chosen, np.arange(len(self))):
            return self.table
        if self.is_packed or len(chosen) >= len(self):
            return self.table.take(chosen)
        return Rows.of([self.rows[row] for row in chosen.tolist()])

    def __len__(self) -> int:
        return len(self.table if self.is_packed else self.rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Matrix) and (self.width, self.table) == (other.width, other.table)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"Matrix(rows={self.rows!r}, width={self.width})"


class Columns(Matrix):
    """The `width` columns of a wider table from `first` on, cut out on demand."""

    def __init__(self, whole: Rows, first: int, width: int) -> None:
        self.whole, self.first, self.width = whole, first, width

    @cached_property
    def table(self) -> Rows:
        symbols = self.whole.symbols
        kept = self.whole.where((symbols >= self.first) & (symbols < self.first + self.width))
        return kept.with_symbols(kept.symbols - self.first)

    @property
    def is_packed(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self.whole)


class Nonzeros(NamedTuple):
    """The nonzeros of a vector, by rising position; not always in lowest terms."""

    positions: Indices
    numerators: Integers
    denominators: Integers


def fractions_of(values: Sequence[Q]) -> tuple[Integers, Integers]:
    """The numerators and the denominators. NumPy takes Python's integers far faster than GMP's."""
    above, below = [int(v.numerator) for v in values], [int(v.denominator) for v in values]
    return integers(above), integers(below)


class PackedVector:
    """A vector given as its `values`, its `form` or its `entries`. The rest are made on demand."""

    def __init__(self, given: Vector | Form | Nonzeros, length: int) -> None:
        view = {Nonzeros: "entries", dict: "form"}.get(type(given), "values")
        vars(self)[view] = given
        self.length = length

    @classmethod
    def of(cls, values: "Sequence[Q] | PackedVector") -> "PackedVector":
        return values if isinstance(values, PackedVector) else cls(tuple(values), len(values))

    @classmethod
    def from_fractions(cls, numerators: Integers, denominators: Integers) -> Self:
        at = np.flatnonzero(numerators)
        return cls(Nonzeros(at, numerators[at], denominators[at]), len(numerators))

    @classmethod
    def from_row(cls, row: Rows, length: int) -> Self:
        below = np.repeat(row.denominators, len(row.symbols))
        return cls(Nonzeros(row.symbols, row.numerators, below), length)

    @cached_property
    def values(self) -> Vector:
        return tuple(dense(self.form, self.length))

    @cached_property
    def form(self) -> Form:
        if "values" in vars(self):
            return sparse(self.values)
        positions, above, below = (part.tolist() for part in self.entries)
        return dict(zip(positions, map(Q, above, below), strict=True))

    @cached_property
    def entries(self) -> Nonzeros:
        positions = sorted(self.form)
        values = [self.form[position] for position in positions]
        return Nonzeros(np.array(positions, np.int64), *fractions_of(values))

    @property
    def is_zero(self) -> bool:
        return not len(self.entries.positions if "entries" in vars(self) else self.form)

    def followed_by(self, other: "PackedVector") -> "PackedVector":
        later = other.entries._replace(positions=other.entries.positions + self.length)
        joined = Nonzeros(*map(np.concatenate, zip(self.entries, later, strict=True)))
        return PackedVector(joined, self.length + other.length)

    def row(self) -> Rows:
        return Rows.from_fractions(np.array([0, len(self.entries.positions)]), *self.entries)

    def fractions(self, chosen: Indices) -> tuple[Integers, Integers]:
        """The numerators and denominators at some positions."""
        positions, above, below = self.entries
        found = chosen if len(positions) == self.length else positions_in(positions, chosen)
        return np.append(above, 0)[found], np.append(below, 1)[found]

    def constants(self, chosen: Indices) -> Rows:
        """For each of some positions, the form that is constant at the value there."""
        above, below = self.fractions(chosen)
        starts = starts_of(above != 0)
        return Rows(starts, np.full(starts[-1], CONSTANT), above[above != 0], below)


class _Field(Generic[_Plain]):
    """An attribute that reads as tuples and may hold arrays."""

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __set__(self, owner: object, value: object) -> None:
        vars(owner)[self._name] = value

    @overload
    def __get__(self, owner: None, _: type) -> Self: ...
    @overload
    def __get__(self, owner: object, _: type) -> _Plain: ...
    def __get__(self, owner: object, _: type) -> Any:
        if owner is None:
            return self
        if self._name not in vars(owner):
            raise AttributeError(self._name)
        held = vars(owner)[self._name]
        return held.values if isinstance(held, PackedVector | PackedGroups) else held


class PackedGroups:
    def __init__(self, lists: Lists) -> None:
        self.lists = lists

    @cached_property
    def values(self) -> Groups:
        return tuple(self.lists)


VectorField, GroupsField = _Field[Vector], _Field[Groups]


def vector_of(owner: object, name: str) -> PackedVector:
    """A vector attribute, without making its tuple."""
    held = vars(owner).get(name)
    return held if isinstance(held, PackedVector) else PackedVector.of(getattr(owner, name))


def groups_of(owner: Any) -> Lists:
    """The attribute `groups`, without making its tuples."""
    held = vars(owner).get("groups")
    return held.lists if isinstance(held, PackedGroups) else Lists.of(owner.groups)


def as_list(value: object, name: str) -> Sequence[Any]:
    listed = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(listed, list | tuple | range):
        raise InputError(f"{name}: expected a list, found {brief(value)}")
    return listed


def each(value: object, name: str, read: Callable[[Any], _Plain]) -> tuple[_Plain, ...]:
    """Read the entries of a list. An error names the entry."""
    entries, found = as_list(value, name), []
    try:
        for entry in entries:
            found.append(read(entry))
    except InputError as error:
        raise type(error)(f"{name}[{len(found)}]: {error}") from None
    return tuple(found)


def vector(value: object, name: str, length: int | None = None) -> Vector:
    """Read a vector. Where the length is known, None stands for zeros."""
    if value is None and length is not None:
        return (ZERO,) * length
    entries = as_list(value, name)
    if length is not None and len(entries) != length:
        raise InputError(f"{name}: expected {length} entries, found {len(entries)}")
    if entries and entries[-1] is ZERO and entries.count(ZERO) == len(entries):
        return (ZERO,) * len(entries)  # a declared size costs no work
    try:
        return tuple([ZERO if type(e) is int and not e else rational(e) for e in entries])
    except InputError:
        return each(entries, name, rational)


def packed_vector(value: object, name: str, length: int | None = None) -> PackedVector:
    """Read a vector as `vector` does, but into arrays where that is quicker."""
    if value is None and length is not None:
        return PackedVector({}, length)
    if isinstance(value, PackedVector):
        if length in (None, value.length):
            return value
        value = value.values
    is_flat = isinstance(value, list | tuple) or (type(value) is np.ndarray and value.ndim == 1)
    entries: Any = value
    is_long = is_flat and len(entries) > _FEW and length in (None, len(entries))
    if is_long and (found := _fractions(entries)):
        return PackedVector.from_fractions(*found)
    return PackedVector.of(vector(value, name, length))


def _fractions(entries: Any) -> tuple[Integers, Integers] | None:
    """The numerators and denominators of plain numbers; None if each needs a closer look."""
    kinds: set[type] = set()
    if type(entries) is np.ndarray and entries.dtype.kind == "i":
        entries, kinds = entries.copy(), {int}
    elif isinstance(entries, list | tuple):
        kinds = set(map(type, entries))
    if kinds == {int}:
        return integers(entries), np.ones(len(entries), np.int64)
    if kinds == {Q} and entries[0] is entries[-1] and entries.count(entries[0]) == len(entries):
        values, codes = [entries[0]], np.zeros(len(entries), np.int64)
    elif kinds in ({str}, {int, str}):
        code_of = {entry: code for code, entry in enumerate(set(entries))}
        codes = np.fromiter(map(code_of.__getitem__, entries), np.int64, len(entries))
        try:
            values = list(map(rational, code_of))
        except InputError:
            return None
    else:
        return None
    above, below = fractions_of(values)
    return above[codes], below[codes]


def index(value: object, size: int) -> int:
    """An integer from 0 to size - 1."""
    number = value if type(value) is int else rational(value)
    if number.denominator != 1 or not 0 <= number.numerator < size:
        allowed = f"from 0 to {size - 1}" if size else "but there is nothing to index"
        raise InputError(f"expected an index {allowed}, found {brief(value)}")
    return int(number)


def matrix(value: Any, name: str, height: int | None = None, width: int | None = None) -> Matrix:
    """Read a list of rows, a {"shape", "entries"} object, or a NumPy or SciPy matrix."""
    if hasattr(value, "tocoo"):
        coo = value.tocoo(copy=True)
        coo.sum_duplicates()
        triples = zip(coo.row.tolist(), coo.col.tolist(), coo.data.tolist(), strict=True)
        value = {"shape": coo.shape, "entries": list(triples)}
    if isinstance(value, Matrix):
        result = value
    elif isinstance(value, dict):
        with located(name):
            result = _from_entries(require_keys(value, ["shape", "entries"]))
    else:
        rows = as_list(value, name)
        columns = len(as_list(rows[0], f"{name}[0]")) if rows else width or 0
        result = Matrix(_from_rows(rows, name, columns), columns)
    for wanted, found, what in ((height, len(result), "rows"), (width, result.width, "columns")):
        if wanted is not None and wanted != found:
            raise InputError(f"{name}: expected {wanted} {what}, found {found}")
    return result


def _from_rows(rows: Sequence[Any], name: str, width: int) -> Sequence[Form]:
    is_large = len(rows) * width > _FEW
    if is_large and set(map(type, rows)) <= {list, tuple} and set(map(len, rows)) == {width}:
        found = _fractions(list(chain.from_iterable(rows)))
        if found and small_lcm(found[1]) is not None:
            cells = np.flatnonzero(found[0])
            starts = cells.searchsorted(width * np.arange(len(rows) + 1))
            return Rows.from_fractions(starts, cells % width, found[0][cells], found[1][cells])
    return [
        sparse(vector(as_list(row, f"{name}[{i}]"), f"{name}[{i}]", width))
        for i, row in enumerate(rows)
    ]


def _from_entries(document: dict[str, Any]) -> Matrix:
    shape = vector(as_list(document["shape"], "shape"), "shape", 2)
    if any(side.denominator != 1 or side < 0 for side in shape):
        raise InputError("shape: expected two integers that are not negative")
    height, width = map(int, shape)
    limits.require_within(max(height, width), limits.MATRIX_SIDE, "rows or columns")
    entries = as_list(document["entries"], "entries")
    is_large = len(entries) > max(_FEW, height // _ROWS_PER_ENTRY)
    if is_large and (table := _plain_entries(entries, height, width)) is not None:
        return Matrix(table, width)
    filled: dict[int, Form] = {}

    def fill(entry: Any) -> None:
        if not isinstance(entry, list | tuple) or len(entry) != 3:
            raise InputError(f"expected [row, column, value], found {brief(entry)}")
        row, column = filled.setdefault(index(entry[0], height), {}), index(entry[1], width)
        if column in row:
            raise InputError(f"row {entry[0]}, column {column} is given twice")
        row[column] = rational(entry[2])

    each(entries, "entries", fill)
    rows: list[Form] = [{}] * height
    for position, row in filled.items():
        rows[position] = row if all(row.values()) else {c: v for c, v in row.items() if v}
    return Matrix(rows, width)


def _plain_entries(entries: Sequence[Any], height: int, width: int) -> Rows | None:
    """Entries as programs write them; None if one is unusual or wrong, and needs a closer look."""
    if not set(map(type, entries)) <= {list, tuple} or set(map(len, entries)) != {3}:
        return None
    rows, columns, values = (list(map(itemgetter(place), entries)) for place in range(3))
    if set(map(type, chain(rows, columns))) != {int} or not (found := _fractions(values)):
        return None
    owners, symbols = integers(rows), integers(columns)
    if not (_are_indices(owners, height) and _are_indices(symbols, width)):
        return None
    keys = owners * width + symbols
    order = np.argsort(keys, kind="stable")
    if not np.diff(keys[order]).all():
        return None
    starts = starts_of(np.bincount(owners, minlength=height))
    return Rows.from_fractions(starts, symbols[order], found[0][order], found[1][order])


def _are_indices(values: Integers, size: int) -> bool:
    return not len(values) or bool(values.min() >= 0 and values.max() < size)


def groups(value: object, size: int, *, allow_empty: bool) -> PackedGroups:
    """Read the lists of row indices over which a maximum runs."""
    listed: Any = value if isinstance(value, Lists) else as_list(value, "groups")
    if not listed:
        raise InputError("groups: a maximum needs at least one group")
    lists = listed if isinstance(listed, Lists) else _plain_lists(listed)
    if lists and _are_indices(lists.items, size) and (allow_empty or lists.lengths.all()):
        return PackedGroups(lists)

    def members(group: object) -> list[int]:
        if not as_list(group, "a group") and not allow_empty:
            raise InputError("a minimum needs at least one piece")
        return [index(member, size) for member in as_list(group, "a group")]

    return PackedGroups(Lists.of(each(list(listed), "groups", members)))


def _plain_lists(lists: Sequence[Any]) -> Lists | None:
    is_nested = set(map(type, lists)) <= {list, tuple, range}
    if is_nested and set(map(type, chain.from_iterable(lists))) <= {int}:
        with suppress(OverflowError):
            return Lists.of(lists)
    return None


def number_json(value: Q) -> int | str:
    """An integer where every JSON reader keeps it exact, else a string."""
    return int(value) if value.denominator == 1 and abs(value) < _EXACT_IN_JSON else str(value)


def _numbers_json(numerators: Integers, denominators: Integers) -> list[int | str]:
    """`number_json` of each fraction. Few of them differ."""
    spelled = cache(lambda above, below: number_json(Q(above, below)))
    return list(map(spelled, numerators.tolist(), denominators.tolist()))


def vector_json(values: Sequence[Q] | PackedVector) -> list[int | str]:
    if not isinstance(values, PackedVector):
        return [number_json(value) for value in values]
    cells = np.zeros(values.length, object)
    cells[values.entries.positions] = np.array(_numbers_json(*values.entries[1:]), object)
    return list(cells.tolist())


@lazy_collection()
def matrix_json(value: Matrix) -> object:
    if value.is_packed:
        table = value.table
        numbers = _numbers_json(table.numerators, table.denominators.repeat(table.lengths))
        entries = list(zip(table.owners.tolist(), table.symbols.tolist(), numbers, strict=True))
    else:
        rows = enumerate(value.rows)
        entries = [(i, j, number_json(row[j])) for i, row in rows for j in sorted(row)]
    if not 0 < len(value) * value.width <= max(400, 3 * len(entries)):
        return {"shape": [len(value), value.width], "entries": entries}
    cells: list[list[int | str]] = [[0] * value.width for _ in range(len(value))]
    for i, j, number in entries:
        cells[i][j] = number
    return cells
