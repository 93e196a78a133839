"""A point and further named arrays, from .npy, .npz, JSON or a text table. Decimals are doubles."""

import io
import re
import zipfile
from typing import Any

import numpy as np

from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from stationarity.files import files, table_layout
from stationarity.files.archive import read_arrays
from stationarity.files.table_layout import Warn
from stationarity.files.tables import Table, decimal_mark
from stationarity.functions.storage import Array, header_of

_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+([eE][-+]?[0-9]+)?")


def read_named(path: str, name: str, warn: Warn, **layout: Any) -> dict[str, Any]:
    """The arrays in a file by their names. One that has none is called `name`."""
    with located(path):
        is_binary = files.leading_bytes(path).startswith((b"PK", b"\x93NUMPY"))
        content = files.read_bytes(path, limits.ARRAY_BYTES if is_binary else None)
        if (found := _structured(content)) is None:
            return {name: _table(content, lambda text: warn(f"{path}: {text}"), **layout)}
        if given := [option for option, value in layout.items() if value is not None]:
            raise InputError(f"--{given[0]} is for text tables")
        return {name: found["arr_0"]} if list(found) == ["arr_0"] else found


def _structured(content: bytes) -> dict[str, Any] | None:
    if content.startswith(b"\x93NUMPY"):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr("arr_0.npy", content)
        return read_arrays(packed)
    if content.startswith(b"PK"):
        if "format" in header_of(arrays := read_arrays(io.BytesIO(content))):
            raise InputError("is a function file or a witness, where a point or data are expected")
        return arrays
    text = files.as_utf8(content).lstrip()
    if text.startswith(b"{") or (text.startswith(b"[") and b"," in text):
        document = files.parse_json(text, binary_floats=True)
        return document if isinstance(document, dict) else {"arr_0": document}
    return None


def _table(
    content: bytes,
    warn: Warn,
    separator: str | None = None,
    header: bool | None = None,
    drop: list[str] | None = None,
    decimal: str | None = None,
) -> Array:
    """One row or one column is a vector."""
    mark = decimal_mark(decimal)
    text = files.as_utf8(content).strip()
    if text.startswith(b"[") and text.endswith(b"]"):  # as NumPy prints an array
        content = b"\n".join(b" ".join(row.split()) for row in text.replace(b"[", b"").split(b"]"))
    if separator is None and mark == "," and not re.search(rb"[;|\t]", text):
        separator = "space"
    cut, names, lines = table_layout.cut(content, separator, header, warn)
    if header is None and (lost := [n for n in names if n and n.lower() in table_layout.MISSING]):
        raise InputError(
            f"the first row has {lost[0]!r} for a number; if it is a name, give --header"
        )
    is_inferred = separator is None and cut == "," and len(lines) > 1 and not all(names)
    if is_inferred and all(_DECIMAL_COMMA.fullmatch(",".join(cells)) for _, cells in lines):
        raise InputError(
            "may be one column with decimal commas, or two columns; give --decimal comma or "
            "--separator comma"
        )
    table = Table.of(cut, names, lines, warn)
    dropped = {column for given in drop or () for column in table.find_all(given)}
    if not (columns := [column for column in table.columns if column not in dropped]):
        raise InputError("has no column of numbers")
    numbers = np.asarray(table.with_mark(mark, columns).numbers(columns))
    if 1 in numbers.shape:
        return numbers.reshape(-1)
    warn(f"is read as a matrix of shape {numbers.shape}; --drop leaves out a column of row numbers")
    return numbers
