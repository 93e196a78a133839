"""Matrices from Matrix Market, NumPy's files and text tables. Decimals are read as written."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Context, Inexact
from fractions import Fraction
from typing import Any

from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import ZERO, Q, brief, rational, spell
from stationarity.files import files
from stationarity.files.archive import arrays_in
from stationarity.files.tables import Table, is_number, read_table

_BANNER = re.compile(
    r"%%?matrixmarket\s+matrix\s+(coordinate|array)\s+"
    r"(real|double|(?:unsigned-)?integer|complex|pattern)\s+"
    r"(general|symmetric|hermitian|skew-symmetric)\s*"
)
_MIRRORS = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}
_OPTION_HINT = re.compile(r"[;,] [^;]*--\w.*")  # the table reader's options are not offered here


def require_small(height: int, width: int) -> None:
    cells = max(height, 1) * max(width, 1)
    limits.require_within(cells, limits.SOURCE_MATRIX_CELLS, "entries, zeros included")


def matrices_in(path: files.PathLike, aspect: int | None) -> dict[str, Any]:
    """A file's matrices by name. `aspect`, the columns for each row, settles a doubtful header."""
    content = files.read_bytes(path)
    if (arrays := arrays_in(content)) is not None:
        return arrays
    start = content.removeprefix(b"\xef\xbb\xbf").lstrip()
    is_market = start.startswith(b"%") or ".mtx" in os.path.basename(path).lower()
    if is_market and not content.startswith((b"\xff\xfe", b"\xfe\xff")):
        return {"matrix": _matrix_market(content.removeprefix(b"\xef\xbb\xbf"))}
    try:
        return {"matrix": _table(files.decode_text(content), aspect)}
    except InputError as error:
        raise type(error)(_OPTION_HINT.sub("", str(error))) from None


def _lines(content: bytes) -> Iterator[tuple[int, str]]:
    """As bytes are split, comments may be in any encoding."""
    for number, line in enumerate(content.splitlines(), 1):
        if text := line.decode(errors="replace").strip():
            yield number, text


def _matrix_market(content: bytes) -> dict[str, Any]:
    lines = _lines(content)
    if not (banner := _BANNER.fullmatch(next(lines, (1, ""))[1].lower())):
        raise InputError("expected a first line like %%MatrixMarket matrix coordinate real general")
    is_array, mirror = banner[1] == "array", _MIRRORS[banner[3]]
    values = {"pattern": 0, "complex": 2}.get(banner[2], 1)
    rows = [(number, line.split()) for number, line in lines if not line.startswith("%")]
    if not rows:
        raise InputError("has no line with the numbers of rows and columns")
    with located(f"line {rows[0][0]}"):
        height, width, *counts = map(_count, _exactly(rows[0][1], 2 if is_array else 3))
        require_small(height, width)
        if mirror and height != width:
            raise InputError(f"a {banner[3]} matrix is square, but this is {height} by {width}")
    places: list[tuple[int, int]] = []
    if is_array:  # column by column; with a symmetry, only the lower triangle
        tops = [j + (mirror < 0) if mirror else 0 for j in range(width)]
        places = [(i, j) for j, top in enumerate(tops) for i in range(top, height)]
    if len(rows) - 1 != (count := len(places) if is_array else counts[0]):
        raise InputError(f"its header calls for {count} lines of entries, not {len(rows) - 1}")
    entries: dict[tuple[int, int], Q] = {}
    for position, (number, words) in enumerate(rows[1:]):
        with located(f"line {number}"):
            _exactly(words, values if is_array else 2 + values)
            i, j = places[position] if is_array else (_count(word) - 1 for word in words[:2])
            place = f"row {i + 1}, column {j + 1}"
            if not (0 <= i < height and 0 <= j < width):
                raise InputError(f"{place} is outside the {height} by {width} matrix")
            if (i, j) in entries:
                raise InputError(f"{place} is given twice" + ", perhaps by symmetry" * abs(mirror))
            value, *imaginary = [*map(_real, words[len(words) - values :])] or [Q(1)]
            if any(imaginary):
                raise InputError(f"{place} is not real")
            if mirror < 0 and i == j and value:
                raise InputError("a skew-symmetric matrix has zeros on its diagonal")
            entries[i, j] = value
            if mirror:
                entries[j, i] = mirror * value
    return {"shape": (height, width), "entries": [(*at, value) for at, value in entries.items()]}


def _exactly(words: list[str], count: int) -> list[str]:
    if len(words) != count:
        raise InputError(f"expected {count} number(s), found {brief(' '.join(words))}")
    return words


def _count(word: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", word):
        raise InputError(f"expected a whole number, found {brief(word)}")
    return int(word)


def _real(word: str) -> Q:
    return rational(re.sub(r"(?<=[0-9.])[dD](?=[-+0-9])", "e", word))  # Fortran writes 1.5D+03


def _layout(text: str, aspect: int | None) -> Table:
    """A first row of numbers is a row of the matrix, unless it is pandas' header 0, 1, ..."""
    try:
        layout = read_table(text, header=False)
    except InputError:
        return read_table(text)
    first = [cell.strip() for cell in layout.text[0]]
    if not all(is_number(cell.partition("/")[0]) for cell in first if cell):
        return read_table(text)
    height, width = layout.text.shape
    index = [cell.strip() for cell in layout.text[:, 0]]
    for start in (0, 1):  # numbered rows and columns, around an empty corner
        numbers = ["", *map(str, range(start, start + max(height, width)))]
        if height > 1 and (first, index) == (numbers[:width], numbers[:height]):
            return read_table(text, header=True)
    if height > 1 and first == [*map(str, range(width))]:
        if aspect is None:
            raise InputError(
                f"line {layout.lines[0]}: may be a row, or the header that pandas writes; "
                "delete it if it is a header, and otherwise write its 0 as 0.0"
            )
        return read_table(text, header=width == aspect * (height - 1))
    return layout


def _table(text: str, aspect: int | None) -> list[list[Q]]:
    table = _layout(text, aspect)
    require_small(len(table.lines), len(table.columns))
    if aspect is None:  # no shape tells a gap from a column whose zeros were left out
        first, last = min(table.columns, default=0), max(table.columns, default=0)
        span = range(first, last) if any(table.names) else range(len(table.names))
        if blank := set(span).difference(table.columns):
            raise InputError(f"{table.place(min(blank))} is blank; fill it in, or delete it")
    table = table.with_mark(None, table.columns)
    rows = [[ZERO] * len(table.columns) for _ in table.lines]
    for j, column in enumerate(table.columns):
        for i, cell in enumerate(table.cells(column)):
            try:
                rows[i][j] = rational(table.plain(cell))
            except InputError:
                place = f"line {table.lines[i]}, {table.place(column)}"
                raise InputError(f"{place}: expected a number, found {brief(cell)}") from None
    return rows


def market_text(rows: tuple[tuple[Fraction, ...], ...]) -> str:
    head = f"%%MatrixMarket matrix array real general\n{len(rows)} {len(rows[0]) if rows else 0}\n"
    return head + "".join(f"{_decimal(x)}\n" for column in zip(*rows, strict=True) for x in column)


def _decimal(value: Fraction) -> str:
    """A decimal, which other programs read too, if there is an exact one."""
    if value.denominator > 1:
        with suppress(Inexact):
            return f"{Context(prec=1000, traps=[Inexact]).divide(*value.as_integer_ratio()):f}"
    return spell(rational(value))
