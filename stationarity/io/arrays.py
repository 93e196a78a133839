"""Exact vectors and matrices from what users hand over, and back to JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.forms import Form, dense, sparse
from solvers.kernel.rational import ZERO, Q, brief, rational
from stationarity.io.files import require_keys

Vector: TypeAlias = tuple[Q, ...]
Groups: TypeAlias = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Matrix:
    rows: Sequence[Form]
    width: int

    def __len__(self) -> int:
        return len(self.rows)


def as_list(value: object, name: str) -> Sequence[Any]:
    listed = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(listed, list | tuple | range):
        raise InputError(f"{name}: expected a list, found {brief(value)}")
    return listed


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
        for position, entry in enumerate(entries):
            with located(f"{name}[{position}]"):
                rational(entry)
        raise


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
        forms = [
            sparse(vector(as_list(row, f"{name}[{i}]"), f"{name}[{i}]", columns))
            for i, row in enumerate(rows)
        ]
        result = Matrix(forms, columns)
    for wanted, found, what in ((height, len(result), "rows"), (width, result.width, "columns")):
        if wanted is not None and wanted != found:
            raise InputError(f"{name}: expected {wanted} {what}, found {found}")
    return result


def _from_entries(document: dict[str, Any]) -> Matrix:
    shape = vector(as_list(document["shape"], "shape"), "shape", 2)
    if any(side.denominator != 1 or side < 0 for side in shape):
        raise InputError("shape: expected two integers that are not negative")
    height, width = map(int, shape)
    limits.require_within(max(height, width), limits.MATRIX_SIDE, "rows or columns")
    filled: dict[int, Form] = {}
    for position, entry in enumerate(as_list(document["entries"], "entries")):
        try:
            if not isinstance(entry, list | tuple) or len(entry) != 3:
                raise InputError(f"expected [row, column, value], found {brief(entry)}")
            row, column = filled.setdefault(index(entry[0], height), {}), index(entry[1], width)
            if column in row:
                raise InputError(f"row {entry[0]}, column {column} is given twice")
            row[column] = rational(entry[2])
        except InputError as error:
            raise type(error)(f"entries[{position}]: {error}") from None
    rows: list[Form] = [{}] * height
    for position, row in filled.items():
        rows[position] = row if all(row.values()) else {c: v for c, v in row.items() if v}
    return Matrix(rows, width)


def groups(value: object, size: int, *, allow_empty: bool) -> Groups:
    """Read the lists of row indices over which a maximum runs."""
    result = []
    for position, group in enumerate(as_list(value, "groups")):
        members = as_list(group, f"groups[{position}]")
        try:
            if not members and not allow_empty:
                raise InputError("a minimum needs at least one piece")
            result.append(tuple([index(member, size) for member in members]))
        except InputError as error:
            raise InputError(f"groups[{position}]: {error}") from None
    if not result:
        raise InputError("groups: a maximum needs at least one group")
    return tuple(result)


def number_json(value: Q) -> int | str:
    """An integer where every JSON reader keeps it exact, else a string."""
    return int(value) if value.denominator == 1 and abs(value) < 2**53 else str(value)


def vector_json(values: Sequence[Q]) -> list[int | str]:
    return [number_json(value) for value in values]


def matrix_json(value: Matrix) -> object:
    cells = len(value) * value.width
    if 0 < cells <= max(400, 3 * sum(map(len, value.rows))):
        return [vector_json(dense(row, value.width)) for row in value.rows]
    entries = [(i, j, number_json(row[j])) for i, row in enumerate(value.rows) for j in sorted(row)]
    return {"shape": [len(value), value.width], "entries": entries}
