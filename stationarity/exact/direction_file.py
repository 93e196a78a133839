"""Directions, as testers print them."""

import os
import re
from contextlib import suppress

from solvers.kernel.errors import InputError
from solvers.kernel.forms import dense
from stationarity.exact.check.certificate import Hull, Slopes
from stationarity.exact.check.certificate_file import FORMAT, certificate_from_document
from stationarity.files import files
from stationarity.files.arrays import Vector, as_list, vector
from stationarity.files.table_layout import read_layout
from stationarity.files.tables import Table

_INLINE = re.compile(r'[-+.\d\s,/eE\[\]"]*\d[-+.\d\s,/eE\[\]"]*')
_DECIMAL = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?")


def read_source(source: str) -> str:
    """The text of a file, of "-", or `source` itself if that spells out numbers."""
    inline = not os.path.exists(source) and _INLINE.fullmatch(source)
    return source if inline else files.decode_text(files.read_bytes(source))


def direction_in(text: str, dimension: int, *, floats: str = "decimal") -> object:
    """A result or certificate that holds several directions or points gives them all."""
    binary = files.wants_binary_floats(floats)
    if not text.lstrip().startswith("{"):
        return parse_direction(text, dimension, binary=binary)
    document = files.parse_json(text.encode(errors="replace"), binary_floats=binary)
    if document.get("format") == FORMAT:
        certificate = certificate_from_document(document)
        found = certificate.lower.directions if isinstance(certificate.lower, Slopes) else ()
        if isinstance(certificate.upper, Hull):
            found += certificate.upper.points
        fits = all(max(form, default=0) < certificate.dimension == dimension for form in found)
        if found and fits:
            return [dense(form, dimension) for form in found]
    elif document.get("direction") is not None:
        return document["direction"]
    elif document.get("pieces"):
        pieces = as_list(document["pieces"], "pieces")
        return [files.require_keys(piece, ["point"], ["weight"])["point"] for piece in pieces]
    raise InputError(f"holds no direction of {dimension} entries")


def parse_direction(text: str, dimension: int, *, binary: bool = False) -> Vector:
    """Numbers between blanks, commas or brackets; a table; or the `v` lines of solver output."""
    lines = [line.strip() for line in text.splitlines()]
    values = [line[1:] for line in lines if re.match(r"v\b", line)]
    plain = [line for line in lines if not re.match(r"#|[cs]\b", line)]
    tokens = re.findall(r"""[^\s,;\[\]()"']+""", " ".join(values or plain))
    if values and tokens[dimension:] == ["0"]:
        tokens.pop()  # SAT solvers end their v lines with a 0

    def parsed(words: list[str]) -> Vector:
        numbers = [float(t) if binary and _DECIMAL.fullmatch(t) else t for t in words]
        return vector(numbers, "direction", dimension)

    try:
        return parsed(tokens)
    except InputError:
        if values or (cells := _column_or_row(text, dimension)) is None:
            raise
    return parsed(cells)


def _column_or_row(text: str, dimension: int) -> list[str] | None:
    """The entries of a table, which may have a title, a header, an index or decimal commas."""
    with suppress(InputError):
        table = Table.of(read_layout(text, size=dimension))
        table = table.with_mark(None, table.columns)
        if 1 in (len(table.columns), len(table.lines)):
            return [table.plain(cell) or cell for c in table.columns for cell in table.cells(c)]
    return None
