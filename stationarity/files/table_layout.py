"""Cut a text table into its header and its rows, and say where that took a guess."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import TypeAlias

from solvers.kernel.errors import InputError
from solvers.kernel.rational import brief
from stationarity.files import files

Line: TypeAlias = tuple[int, list[str]]
Warn: TypeAlias = Callable[[str], None]

NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
MISSING = {"", "na", "n/a", "nan", "null", "none", "?", "-", "#n/a", "inf", "-inf", "infinity"}
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}(\1[0-9]{3})*([.,][0-9]+)?")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_SPREADSHEET_ERROR = re.compile(r"#[A-Z][A-Z/0]+[!?]?")
_YEARS = range(1800, 2200)
_TELLING_ROWS = 10  # with fewer, an ordinary first row is too often the extreme one


def is_number(cell: str) -> bool:
    """Under either decimal mark."""
    return bool(NUMBER.fullmatch(cell.replace(",", ".")) or _GROUPED.fullmatch(cell))


def cut(
    content: bytes, separator: str | None, header: bool | None, warn: Warn
) -> tuple[str, list[str], list[Line]]:
    """The separator, the columns' names (empty without a header) and the rows."""
    content = files.as_utf8(content)
    try:
        text = content.decode()
    except UnicodeDecodeError:
        text = content.decode("cp1252", "replace")
    if "\0" in text:
        raise InputError("expected a CSV or .npz file, but this is binary")
    text = text.replace("\u2212", "-").replace("\x1a", "")
    if not text.strip():
        raise InputError("the file is empty")
    separator = _likely_separator(text) if separator is None else _named_separator(separator)
    everything = _split(text, separator)
    lines = _without_comments(everything, separator, warn)
    if not lines:
        raise InputError("has no rows of data")
    width = _usual_width(lines)
    while len(lines) > 1 and _is_title(lines[0][1], width):
        number, cells = lines.pop(0)
        if any(map(is_number, cells)) or header is False:
            warn(f"line {number} is short, so it is skipped as a title")
    above = [cells for number, cells in everything if number == lines[0][0] - 1]
    names = [""] * width
    if header and above and (commented := _commented_names(above[0], lines[0][1])):
        names = commented
    elif header or (header is None and _has_header(lines, width, warn)):
        names = lines.pop(0)[1]
        if len(names) == width - 1:  # R leaves its row names unnamed
            names = ["", *names]
    if not lines:
        raise InputError("has no rows of data; if its one row is no header, give --no-header")
    for number, cells in [(lines[0][0] - 1, names), *lines]:
        if len(cells) != width:
            raise InputError(
                f"line {number}: has {len(cells)} fields, but most lines have {width}"
                + separator_hint(separator)
            )
    return separator, names, lines


def separator_hint(separator: str) -> str:
    return f"; if the separator is not {separator!r}, give --separator"


def _named_separator(name: str) -> str:
    separator = _SEPARATORS.get(name.lower(), name)
    if len(separator) != 1 or separator.isalnum() or separator in '"\r\n\0.+-':
        raise InputError(
            f"--separator: expected tab, space or a mark such as ';', not {brief(name)}"
        )
    return separator


def _likely_separator(text: str) -> str:
    """The one that Excel's "sep=" line names, or that cuts the rows most evenly."""
    if declared := re.match(r'"?sep=([\t;|,])', text):
        return declared[1]
    sample = [line for line in text.lstrip()[:200_000].splitlines()[:60] if line.strip()]
    sample = [re.sub(r'"[^"]*"', "", line) for line in sample if line[0] != "#"] or sample

    def evenness(separator: str) -> float:
        cuts = Counter(line.count(separator) for line in sample)
        return max((lines for count, lines in cuts.items() if count), default=0) / len(sample)

    return next((s for s in "\t;|," if evenness(s) > 0.5), "," if evenness(",") else " ")


def _split(text: str, separator: str) -> list[Line]:
    """The lines that hold something."""
    if separator == " ":
        text = text.replace("\t", " ")
    lines: list[Line] = []
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw if cell or separator != " "]
            if any(cells) and (lines or not cells[0].startswith("sep=")):
                lines.append((reader.line_num, cells))
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from None
    return lines


def _usual_width(lines: list[Line]) -> int:
    return Counter(len(cells) for _, cells in lines).most_common(1)[0][0]


def _without_comments(lines: list[Line], separator: str, warn: Warn) -> list[Line]:
    """A line that starts with # is a comment, unless it is a row whose id does, such as #12."""
    plain = [line for line in lines if not line[1][0].startswith("#")]
    if len(plain) == len(lines):
        return lines
    width = _usual_width(plain or lines)
    measured = any(is_number(c[0]) and not c[0].isdigit() for _, c in plain if len(c) == width)
    kept: list[Line] = []
    doubtful = []
    for number, cells in lines:
        first, has_numbers = cells[0], any(map(is_number, cells[1:]))
        fits = len(cells) == width and any(cells[1:])
        if not first.startswith("#") or _SPREADSHEET_ERROR.fullmatch(first):
            is_row = True
        elif first == "#":
            is_row = fits and separator != " "  # the name of a column of row numbers
        else:
            is_row = fits and not (first[1].isspace() or measured) and (has_numbers or bool(kept))
        if is_row:
            kept.append((number, cells))
        elif has_numbers and (fits or all(map(is_number, cells[1:]))):
            doubtful.append(number)
    if doubtful:
        more = f", like {len(doubtful) - 1} more" if doubtful[1:] else ""
        warn(f"line {doubtful[0]} holds numbers, but is skipped as a comment for its #{more}")
    return kept


def _is_title(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    is_short = len(filled) == 1 or len(cells) < width - 1
    least_width = 2 if cells[0] else 3
    return is_short and not is_number(filled[0]) and width >= least_width


def _commented_names(above: list[str], first: list[str]) -> list[str]:
    """NumPy writes its header as a comment."""
    names = above[1:] if above[0] == "#" else [above[0].lstrip("# "), *above[1:]]
    is_header = above[0].startswith("#") and len(names) == len(first)
    return names if is_header and any(map(is_number, first)) else []


def _has_header(lines: list[Line], width: int, warn: Warn) -> bool:
    (number, first), below = lines[0], lines[min(1, len(lines) - 1)][1]
    numeric = [column for column, cell in enumerate(first) if is_number(cell)]
    if not numeric:
        return True
    wordy = any(
        not is_number(cell) and cell.lower() not in MISSING and is_number(under)
        for cell, under in zip(first, below, strict=False)
    )
    # pandas names unnamed columns 0, 1, 2, ...
    is_counting = (
        width > 3 and first[:-1] == [str(n) for n in range(width - 1)] and "." in "".join(below)
    )
    if wordy or is_counting or not first[0]:
        warn(
            f"line {number} holds numbers, but is read as the header; "
            "settle it with --header or --no-header"
        )
        return True
    if reason := _header_likeness(lines, numeric):
        warn(
            f"line {number} is read as a sample, but {reason}, as in a header; "
            "settle it with --header or --no-header"
        )
    return False


def _header_likeness(lines: list[Line], columns: list[int]) -> str | None:
    """How the numbers of the first row stand out from those below."""
    texts = ([cells[c].replace(",", ".") for c in columns if c < len(cells)] for _, cells in lines)
    rows = [list(map(float, row)) for row in texts if all(map(NUMBER.fullmatch, row))]
    rows = [row for row in rows if len(row) == len(columns)]
    if len(rows) < 2 or len(columns) < 2:
        return None

    def years(row: list[float]) -> bool:
        return all(value.is_integer() and int(value) in _YEARS for value in row)

    def steps(row: list[float]) -> bool:
        gaps = {f"{after - before:.6g}" for before, after in pairwise(row)}
        return len(row) > 2 and len(gaps) == 1 and gaps != {"0"}

    first, *rest = rows
    for has, reason in ((years, "its numbers look like years"), (steps, "it counts in even steps")):
        if has(first) and 2 * sum(map(has, rest)) <= len(rest):
            return reason
    if len(rest) >= _TELLING_ROWS and len(set(first)) == len(first):
        ranges = [(min(column), max(column)) for column in zip(*rest, strict=True)]
        if all(
            not 2 * lo - hi <= x <= 2 * hi - lo for x, (lo, hi) in zip(first, ranges, strict=True)
        ):
            return "its numbers lie far from all below them"
    return None
