"""Directions, as testers print them."""

import os
import re

from solvers.kernel.errors import InputError
from solvers.kernel.forms import dense
from stationarity.exact.check.certificate import Hull, Slopes
from stationarity.exact.check.certificate_file import FORMAT, certificate_from_document
from stationarity.files import files
from stationarity.files.arrays import Vector, as_list, vector

_INLINE = re.compile(r'[-+.\d\s,/eE\[\]"]*\d[-+.\d\s,/eE\[\]"]*')
_DECIMAL = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?")


def read_direction(source: str, dimension: int, *, floats: str = "decimal") -> object:
    """A direction from a file, from "-", or spelled out in `source` itself.

    A result or certificate that holds several directions or points gives them all.
    """
    return direction_in(read_source(source), dimension, floats=floats)


def read_source(source: str) -> bytes:
    inline = not os.path.exists(source) and _INLINE.fullmatch(source)
    return files.as_utf8(source.encode() if inline else files.read_bytes(source))


def direction_in(data: bytes, dimension: int, *, floats: str = "decimal") -> object:
    binary = files.wants_binary_floats(floats)
    if not data.lstrip().startswith(b"{"):
        return parse_direction(data.decode(errors="replace"), dimension, binary=binary)
    document = files.parse_json(data, binary_floats=binary)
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
    """Numbers between blanks, commas or brackets; or the `v` lines of solver output."""
    lines = [line.strip() for line in text.splitlines()]
    values = [line[1:] for line in lines if re.match(r"v\b", line)]
    plain = [line for line in lines if not re.match(r"#|[cs]\b", line)]
    tokens = re.findall(r"""[^\s,;\[\]()"']+""", " ".join(values or plain))
    if values and tokens[dimension:] == ["0"]:
        tokens.pop()  # SAT solvers end their v lines with a 0
    numbers = [float(t) if binary and _DECIMAL.fullmatch(t) else t for t in tokens]
    return vector(numbers, "direction", dimension)
