"""Which lines of a text table are its title, its header and its rows. Where in doubt, refuse."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief

Warn: TypeAlias = Callable[[str], None]
_Row: TypeAlias = tuple[int, str]  # the number of its first line, and its text

NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
MISSING = re.compile(
    r"|[-+]?([qs]?nan(\(\w*\))?|inf(inity)?)|<?na>?|n/a|null|none|missing|[-?]"
    r"|#(n/a|div/0!|name\?|(value|ref|num|null)!|#{3,}$)",
    re.IGNORECASE,
)
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}(\1[0-9]{3})*([.,][0-9]+)?")
_WORD = re.compile(r"(?![OolI][0-9]*\.[0-9]|(np|numpy)\.|tensor$)[#%$]?[^\W\d]")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_PLAIN = {"\r\n": "\n", "\r": "\n", "\u2212": "-", "\xa0": " ", "\x1a": "", "\ufeff": ""}
_SAMPLE = 60  # lines from which the layout is told
_TELLING_ROWS = 10  # with fewer, an ordinary first row is too often the extreme one


class TableLayout(NamedTuple):
    separator: str
    names: list[str]  # empty strings without a header
    lines: list[int]  # where each row stands in the file
    cells: Any  # a matrix of strings


def is_number(cell: str) -> bool:
    """Under either decimal mark. True and false are 1 and 0."""
    is_plain = NUMBER.fullmatch(cell.replace(",", ".")) or _GROUPED.fullmatch(cell)
    return bool(is_plain) or cell.lower() in ("true", "false")


def separator_hint(separator: str) -> str:
    return f"; if the separator is not {separator!r}, give --separator"


def read_layout(
    text: str,
    separator: str | None = None,
    header: bool | None = None,
    *,
    size: int | None = None,
    check_rows: Callable[[int], object] = int,
) -> TableLayout:
    """`size`, the number of entries, settles a doubtful header. `check_rows` may refuse early."""
    if "\0" in text:
        raise InputError("expected UTF-8 text or an .npz file, but this is binary or UTF-16")
    for odd, plain in _PLAIN.items():
        text = text.replace(odd, plain)
    if declared := re.match(r'"?sep=([\t;|,]).*', text):  # as Excel reads it
        text, separator = text[declared.end() :], separator or declared[1]
    separator = _named_separator(separator) if separator else _likely_separator(text)
    lines = dict(_rows(text, separator))
    if not (rows := [row for row in lines.items() if not _is_comment(row[1], separator)]):
        raise InputError("has no rows of data" if text.strip() else "the file is empty")
    last = [line for _, line in rows[: -_SAMPLE - 1 : -1]]
    widths = Counter(len(_fields(line, separator)) for line in _without_prose(last))
    width = widths.most_common(1)[0][0]
    rows = _without_title(rows, separator, width)
    if not is_number(_fields(last[0], separator)[0]) and separator != " ":  # the rows have ids
        for number in sorted(lines.keys() - dict(rows).keys()):
            if len(cells := _fields(lines[number], separator)) == width and is_number(cells[-1]):
                raise InputError(f"line {number}: may be a comment or a row; delete it, or its #")
    top = [_fields(line, separator) for _, line in rows[:_SAMPLE]]
    above = lines.get(rows[0][0] - 1, "") if header and any(map(is_number, top[0])) else ""
    names = _fields(above.lstrip("# "), separator)
    if not (above.startswith("#") and len(names) == width):  # as NumPy writes names
        with located(f"line {rows[0][0]}"):
            if separator == " " and above and not above.startswith("#"):
                raise InputError("this or the line above may be the header; leave a title apart")
            names = _names(top, width, header, None if size is None else len(rows) - size / width)
        rows = rows[bool(names) :]
    if not rows:
        raise InputError("has no rows of data; if its one row is no header, give --no-header")
    check_rows(len(rows))
    for number, line in rows:  # pandas would pad a short row
        is_plain = separator != " " and '"' not in line
        if (
            found := line.count(separator) + 1 if is_plain else len(_fields(line, separator))
        ) != width:
            cause = f"has {found} fields, but most lines have {width}"
            raise InputError(f"line {number}: {cause}{separator_hint(separator)}")
    import pandas as pd  # slow to load

    frame = pd.read_csv(
        io.StringIO("\n".join(line for _, line in rows)),
        sep=separator,
        header=None,
        dtype=object,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
    )
    return TableLayout(separator, names or [""] * width, [n for n, _ in rows], frame.to_numpy())


def _named_separator(name: str) -> str:
    separator = _SEPARATORS.get(name.lower(), name)
    if not re.fullmatch(r"[\t !#-*,/:-@\[-`{-~]", separator):  # no part of a number, nor a quote
        raise InputError(
            f"--separator: expected tab, space or a mark such as ';', not {brief(name)}"
        )
    return separator


def _likely_separator(text: str) -> str:
    """The first that cuts most of the last rows evenly. A title, which is above, has no say."""
    filled = (line for line in reversed(text.split("\n")) if not re.match(r"\s*($|#[ #])", line))
    sample = _without_prose([re.sub(r'"[^"]*"', "0", line) for line in islice(filled, _SAMPLE)])

    def even_lines(separator: str) -> int:
        cuts = Counter(line.count(separator) for line in sample)
        return max((times for count, times in cuts.items() if count), default=0)

    fallback = "," if even_lines(",") else " "
    return next((s for s in "\t;|," if 2 * even_lines(s) > len(sample)), fallback)


def _is_words(text: str) -> bool:
    """Unlike "x = 1.5", "1.5 kg" or "-nan(ind)", which may be entries."""
    tokens = re.findall(r"""[^\s,;|=()\[\]"']+""", text[:2000])
    words = sum(bool(_WORD.match(t)) and not (is_number(t) or MISSING.fullmatch(t)) for t in tokens)
    is_numbered = words == 1 and re.fullmatch(r"\w{3,} [0-9]+|\w+\[[0-9]+\]", text.strip(' "\t,;|'))
    is_wordy = words > sum(map(is_number, tokens)) or bool(is_numbered)
    return is_wordy and not MISSING.fullmatch(text.strip(' "'))


def _without_prose(lines: list[str]) -> list[str]:
    """The lines that look like data, or else the first."""

    def is_data(line: str) -> bool:
        has_number = any(is_number(cell.strip(' "')) for cell in re.split("[\t;|,]", line))
        return has_number or (any(map(is_number, line.split())) and not _is_words(line))

    return list(filter(is_data, lines)) or lines[:1]


def _fields(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"is not a table: {error}") from None
    return [cell.strip() for cell in cells]


def _rows(text: str, separator: str) -> Iterator[_Row]:
    """The lines that hold something. A quoted field may go on over several."""
    mark, indent = re.escape(separator), "" if separator == " " else " *+"

    def joined(quoted: re.Match[str]) -> str:
        # A stray quotation mark would make one field of the rows below it.
        pieces = re.split(f"[\n{mark}]", quoted[0]) if "\n" in quoted[0] else []
        if quoted[1] == "" or (separator in quoted[0] and any(map(is_number, pieces))):
            line = text.count("\n", 0, quoted.start()) + 1
            raise InputError(f"line {line}: a quotation mark is not closed on this line")
        return quoted[0].replace("\n", "\r")

    text = text.replace("\t", " ") if separator == " " else text
    fields = rf'(?m)^#[ #].*|(?<![^\n{mark}]){indent}"(?:[^"]|"")*+("?)'
    number = 1
    for line in (re.sub(fields, joined, text) if '"' in text else text).split("\n"):
        # A lone "" is no empty row: it is how pandas writes a missing entry.
        if line.strip(f'{separator} \t"' if separator in line else " \t"):
            yield number, line.strip(" ").replace("\r", " ")
        number += 1 + line.count("\r")


def _is_comment(line: str, separator: str) -> bool:
    """Unlike a row that starts with an id such as #12, with #N/A, or with the name #."""
    if not line.startswith("#") or re.match(r"# |#{2,} |#+$", line):
        return line.startswith("#")
    first, *rest = _fields(line.replace('"', ""), separator)
    has_numbers = any(map(is_number, rest)) and not (separator == " " and _is_words(line))
    return not (has_numbers or MISSING.fullmatch(first) or (first == "#" and any(rest)))


def _without_title(rows: list[_Row], separator: str, width: int) -> list[_Row]:
    """A title is words that do not fill the columns, or that stand above their names."""
    for count, ((number, line), (next_number, below)) in enumerate(pairwise(rows)):
        cells, under = _fields(line, separator), _fields(below, separator)
        is_above_names = not any(map(is_number, under)) and _is_words(below)
        if separator == " " or width == 1:
            is_apart = next_number > number + 1 or len(cells) > 1
            is_title = len(cells) != width or (is_apart and is_above_names)
        else:
            is_loose = len(cells) < width - 1 or ", " in line or is_above_names
            is_short = (cells[0] and not any(cells[1:])) or (len(cells) != width and is_loose)
            is_title = bool(is_short) and not any(map(is_number, cells))
        if line == '""' and is_above_names:  # a spreadsheet's empty row
            continue
        if not (is_title and _is_words(line)) or _completed(cells, [under], width) != cells:
            return rows[count:]
    return rows[-1:]


def _completed(names: list[str], below: list[list[str]], width: int) -> list[str]:
    """A header may lack the name of R's row names, or of a field after a last separator."""
    if len(names) == width - 1 > 1 and below and all(any(map(is_number, row)) for row in below):
        if not any(row[-1] for row in below):
            return [*names, ""]
        numbered = enumerate(below, below[0][0] != "0")
        if all(row[0] == str(n) or not is_number(row[0]) for n, row in numbered):
            return ["", *names]
    return names


def _names(top: list[list[str]], width: int, header: bool | None, spare: float | None) -> list[str]:
    """The first row, if it is the header. `spare` rows are more than the expected entries fill."""
    below = [row for row in top[1:] if len(row) == width]
    if len(first := _completed(top[0], below, width)) != width:
        return []
    if header is not None:
        return first if header else []
    columns = list(zip(*below, strict=True)) or [()] * width
    odd = [a for c, a in enumerate(first) if not is_number(a) and any(map(is_number, columns[c]))]
    numbers = [c for c, cell in enumerate(first) if is_number(cell)]
    is_counting = bool(numbers) and all(first[c] == str(n) for n, c in enumerate(numbers))
    if not numbers and any(map(_is_words, odd or first)):
        return first
    is_indexed = not first[0] and columns[0] and all(map(str.isdigit, columns[0]))
    if (is_counting and is_indexed) or (spare == 1 and (is_counting or first == [""])):
        return first  # pandas names columns 0, 1, ...
    has_decimals = any(re.search("[.,e]", cell) for c in numbers for cell in columns[c])
    if not numbers or not all(map(MISSING.fullmatch, odd)):
        doubt = f"it has {brief((odd or first)[0])} for a number"
    elif spare == 0:
        doubt = ""
    elif is_counting and has_decimals and len(numbers) >= min(width, 2):
        doubt = "pandas names columns 0, 1, ... and decimals follow"
    else:
        doubt = _header_likeness([[row[c] for c in numbers] for row in (first, *below)])
    if doubt:
        raise InputError(
            f"may be the header or a row of data, as {doubt}; "
            "correct it, or give --header or --no-header"
        )
    return []


def _header_likeness(rows: list[list[str]]) -> str:
    """How the numbers of the first row stand out from those below."""
    try:
        values = np.array([[float(cell.replace(",", ".")) for cell in row] for row in rows])
    except ValueError:
        return ""
    if min(values.shape) < 2 or not (np.abs(values) < 1e100).all():
        return ""
    steps = np.diff(values)
    is_even: Any = (
        np.isclose(steps, steps[:, :1]).all(axis=1) & (steps[:, 0] != 0) & (len(steps.T) > 2)
    )
    is_years: Any = np.isin(values, range(1800, 2200)).all(axis=1)
    for has, doubt in ((is_years, "its numbers look like years"), (is_even, "it counts evenly")):
        if has[0] and 2 * has[1:].sum() < len(has):
            return doubt
    low, high = values[1:].min(axis=0), values[1:].max(axis=0)
    is_far = (values[0] < 2 * low - high) | (values[0] > 2 * high - low)
    if len(values) > _TELLING_ROWS and is_far.all() and steps[0].all():
        return "its numbers lie far from all below them"
    return ""
