"""A point and further named arrays, from .npy, .npz, JSON or a text table. Decimals are doubles."""

import re
from typing import Any

import numpy as np

from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from stationarity.files import files
from stationarity.files.archive import Array, arrays_in, format_of
from stationarity.files.table_layout import read_layout
from stationarity.files.tables import Table, decimal_mark

_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+([eE][-+]?[0-9]+)?")


def read_named(path: str, name: str, size: int | None = None, **layout: Any) -> dict[str, Any]:
    """The arrays in a file by their names. One that has none is called `name`.

    `size` is the number of its entries, if that is known.
    """
    with located(path):
        is_binary = files.leading_bytes(path).startswith((b"PK", b"\x93NUMPY"))
        content = files.read_bytes(path, limits.ARRAY_BYTES if is_binary else None)
        if (found := _structured(content)) is None:
            return {name: _table(files.decode_text(content), size, **layout)}
        if given := [option for option, value in layout.items() if value is not None]:
            raise InputError(f"--{given[0]} is for text tables")
        return {name: found["arr_0"]} if list(found) == ["arr_0"] else found


def _structured(content: bytes) -> dict[str, Any] | None:
    if (arrays := arrays_in(content)) is not None:
        if format_of(arrays) is not None:
            raise InputError("is a function file or a witness, where a point or data are expected")
        return arrays
    text = files.decode_text(content).lstrip()
    if text.startswith("{") or (text.startswith("[") and "," in text):
        document = files.parse_json(content, binary_floats=True)
        return document if isinstance(document, dict) else {"arr_0": document}
    return None


def _table(
    text: str,
    size: int | None,
    separator: str | None = None,
    header: bool | None = None,
    drop: list[str] | None = None,
    decimal: str | None = None,
) -> Array:
    """One row or one column is a vector."""
    mark = decimal_mark(decimal)
    if text.lstrip().startswith("[") and text.rstrip().endswith("]"):  # as NumPy prints an array
        text = "\n".join(" ".join(row.split()) for row in text.replace("[", "").split("]"))
        header = bool(header)
    if separator is None and mark == "," and not re.search(r"[;|\t]", text):
        separator = "space"
    layout = read_layout(text, separator, header, size=size)
    is_open = separator is None and mark is None and layout.separator == "," and layout.lines[1:]
    rows = map(",".join, layout.cells)
    if is_open and not any(layout.names) and all(map(_DECIMAL_COMMA.fullmatch, rows)):
        raise InputError(
            "may be one column with decimal commas, or two columns; give --decimal comma or "
            "--separator comma"
        )
    table = Table.of(layout)
    dropped = {column for given in drop or () for column in table.find_all(given)}
    if not (columns := [column for column in table.columns if column not in dropped]):
        raise InputError("has no column of numbers")
    numbers = np.asarray(table.with_mark(mark, columns).numbers(columns))
    if 1 in numbers.shape:
        return numbers.reshape(-1)
    if (
        not drop
        and size != numbers.size
        and table.cells(columns[0])[:2] in (["0", "1"], ["1", "2"])
    ):
        table.require_no_identifier(columns[:1], rows=2)
    return numbers
