"""Directions, as testers print them."""

import os
import re

from solvers.errors import InputError
from solvers.forms import dense
from stationarity import files
from stationarity.arrays import Vector, vector
from stationarity.certificate import Slopes
from stationarity.certificate_file import FORMAT, certificate_from_document

_INLINE = re.compile(r'[-+.\d\s,/eE\[\]"]*\d[-+.\d\s,/eE\[\]"]*')
_DECIMAL = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?")


def read_direction(source: str, dimension: int, *, floats: str = "decimal") -> Vector:
    """A direction from a file, from "-", or spelled out in `source` itself."""
    inline = not os.path.exists(source) and _INLINE.fullmatch(source)
    data = files.as_utf8(source.encode() if inline else files.read_bytes(source))
    binary = files.wants_binary_floats(floats)
    if not data.lstrip().startswith(b"{"):
        return parse_direction(data.decode(errors="replace"), dimension, binary=binary)
    document = files.parse_json(data, binary_floats=binary)
    if document.get("format") == FORMAT:
        certificate = certificate_from_document(document)
        if isinstance(certificate.lower, Slopes) and len(certificate.lower.directions) == 1:
            (direction,) = certificate.lower.directions
            if max(direction, default=0) < certificate.dimension == dimension:
                return tuple(dense(direction, dimension))
    elif document.get("direction") is not None:
        return vector(document["direction"], "direction", dimension)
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
