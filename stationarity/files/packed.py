"""Vectors, matrices and groups that stay in arrays until someone asks for their Python form."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar, overload

import numpy as np

from solvers.kernel.forms import Form, dense, sparse
from solvers.kernel.integers import Indices, Integers, integers
from solvers.kernel.lists import Lists, positions_in, starts_of
from solvers.kernel.model import CONSTANT
from solvers.kernel.rational import Q
from solvers.kernel.rows import Rows

Vector: TypeAlias = tuple[Q, ...]
Groups: TypeAlias = tuple[tuple[int, ...], ...]

_Plain = TypeVar("_Plain")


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


class Entries(NamedTuple):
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

    def __init__(self, given: Vector | Form | Entries, length: int) -> None:
        view = {Entries: "entries", dict: "form"}.get(type(given), "values")
        vars(self)[view] = given
        self.length = length

    @classmethod
    def of(cls, values: "Sequence[Q] | PackedVector") -> "PackedVector":
        return values if isinstance(values, PackedVector) else cls(tuple(values), len(values))

    @classmethod
    def from_fractions(cls, numerators: Integers, denominators: Integers) -> Self:
        at = np.flatnonzero(numerators)
        return cls(Entries(at, numerators[at], denominators[at]), len(numerators))

    @classmethod
    def from_row(cls, row: Rows, length: int) -> Self:
        below = np.repeat(row.denominators, len(row.symbols))
        return cls(Entries(row.symbols, row.numerators, below), length)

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
    def entries(self) -> Entries:
        positions = sorted(self.form)
        values = [self.form[position] for position in positions]
        return Entries(np.array(positions, np.int64), *fractions_of(values))

    @property
    def is_packed(self) -> bool:
        return "entries" in vars(self)

    @property
    def is_zero(self) -> bool:
        return not len(self.entries.positions if self.is_packed else self.form)

    def followed_by(self, other: "PackedVector") -> "PackedVector":
        later = other.entries._replace(positions=other.entries.positions + self.length)
        joined = Entries(*map(np.concatenate, zip(self.entries, later, strict=True)))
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
    """An attribute that reads as tuples and may hold arrays. Older pickles hold the tuples."""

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


class VectorField(_Field[Vector]):
    pass


class GroupsField(_Field[Groups]):
    pass


def vector_of(owner: object, name: str) -> PackedVector:
    """A vector attribute, without making its tuple."""
    held = vars(owner).get(name)
    return held if isinstance(held, PackedVector) else PackedVector.of(getattr(owner, name))


def groups_of(owner: Any) -> Lists:
    """The attribute `groups`, without making its tuples."""
    held = vars(owner).get("groups")
    return held.lists if isinstance(held, PackedGroups) else Lists.of(owner.groups)
