"""Tables for a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import chain

_FORMULA_STARTS = frozenset("=+-@")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which no text can be taken for a spreadsheet formula."""
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerows(
        [f"'{v}" if isinstance(v, str) and v.lstrip()[:1] in _FORMULA_STARTS else v for v in row]
        for row in chain([header], rows)
    )
    return stream.getvalue()
