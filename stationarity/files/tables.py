"""Text tables as people save them, and data sets from those or from .npz files.

`read_table` tells a table's title, header and rows apart, and has pandas split the rows. `Table`
names its columns and reads their numbers. Where the file leaves a doubt, both refuse.
"""

import csv
import io
import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, TypeAlias

import numpy as np

from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from stationarity.files import files
from stationarity.files.archive import read_arrays
from stationarity.files.files import PathLike, is_archive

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
_TARGET_NAMES = ("y", "target", "label", "class")
_INDEX_NAMES = ("", "Unnamed: 0")
_ID_NAME = re.compile(r"#|id|idx|index|row|no\.?|nr\.?|.*[ _]id", re.IGNORECASE)
_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}
_THOUSANDS = {
    mark: re.compile(rf"[-+]?[1-9][0-9]{{0,2}}([{other}][0-9]{{3}})+([{mark}][0-9]*)?")
    for mark, other in (".,", ",.")
}
"""Numbers with grouped thousands, by decimal mark."""
_COUNTING_ROWS, _RISING_ROWS = 4, 12  # fewer rows count up, or only rise, by chance
_EXACT_INTEGERS = 2**53


def load_data(
    path: PathLike,
    *,
    target: str | None = None,
    weight: str | None = None,
    features: int | None = None,
    separator: str | None = None,
    header: bool | None = None,
    drop: str | int | Iterable[str | int] | None = None,
    decimal: str | None = None,
    warn: Warn = warnings.warn,
    check_rows: Callable[[int], object] = int,
) -> dict[str, Any]:
    """X, y and perhaps sample_weight.

    `target`, `weight` and `drop` name columns, or number them from 0; `target` and `drop` may
    list several. By default the targets are a column named y, target, label or class, or else
    all after the first `features`, or else the last. `separator`, `header` and `decimal` (point
    or comma) follow from the file unless given; a file that leaves them open is refused. `warn` is
    told of text columns that are left out. `check_rows` may refuse a table before it is parsed.
    """
    drops = [drop] if isinstance(drop, str | int) else list(drop or ())
    with located(path):
        if is_archive(path):
            if drops or {target, weight, separator, header, decimal} != {None}:
                raise InputError(
                    "holds arrays, not columns; --target, --sample-weight, --separator, --header, "
                    "--drop and --decimal are for text tables"
                )
            if not {"X", "y"} <= (arrays := read_arrays(path)).keys():
                raise InputError(
                    f"expected the arrays X and y, found {', '.join(arrays) or 'none'}"
                )
            return {name: arrays[name] for name in ("X", "y", "sample_weight") if name in arrays}
        mark, text = decimal_mark(decimal), files.decode_text(files.read_bytes(path))
        table = read_table(text, separator, header, check_rows=check_rows)
        inputs, targets, weights, remarks = _roles(table, target, weight, drops, features)
        table = table.with_mark(mark, [*inputs, *targets, *weights])
        data = {"X": table.numbers(inputs), "y": table.labels(targets)}
        data |= {"sample_weight": table.numbers(weights)[:, 0]} if weights else {}
    for column in remarks:
        warn(f"{path}: {table.place(column)} holds no numbers, so it is no feature")
    return data


def decimal_mark(decimal: str | None) -> str | None:
    """The character that --decimal names, if it is given."""
    if decimal not in (None, *_MARKS):
        raise InputError(f"--decimal: expected point or comma, not {brief(decimal)}")
    return None if decimal is None else _MARKS[decimal]


def _roles(
    table: "Table",
    target: str | None,
    weight: str | None,
    drops: list[str | int],
    features: int | None,
) -> tuple[list[int], list[int], list[int], list[int]]:
    """The columns of the features, the targets, the sample weights and any remarks."""
    if table.ends_in_doubt and (
        (target is None and features is None)
        or any(re.search(r"(^|,) *-[0-9]", str(given)) for given in (target, weight, *drops))
    ):
        raise InputError(
            f"{table.place(len(table.names) - 1)} is empty, so it may be a missing target or "
            "only a last separator; fill it in, or give --target, and number columns from 0"
        )
    dropped = {column for names in drops for column in table.find_all(str(names))}
    weights = [] if weight is None else [table.find(weight)]
    rest = [column for column in table.columns if column not in weights and column not in dropped]
    named = [column for column in rest if table.names[column].lower() in _TARGET_NAMES]
    if target is not None:
        targets = table.find_all(target)
    elif len(named) == 1 and features in (None, len(set(table.numeric(rest)) - set(named))):
        targets = named
    else:
        targets = rest[-1:] if features is None else rest[features:]
        if named and named != targets and targets:
            raise InputError(
                f"the targets may be {table.handle(named[0])} by name, or "
                f"{','.join(map(table.handle, targets))} by position; give --target"
            )
    if both := dropped.intersection([*targets, *weights]):
        raise InputError(f"--drop {table.handle(min(both))} names a column that is also to be used")
    inputs = [column for column in rest if column not in targets]
    remarks = []
    if features is not None and len(inputs) > features:
        remarks = sorted(set(inputs) - set(table.numeric(inputs)))
        inputs = [column for column in inputs if column not in remarks]
    # A model that takes just these columns was trained on them all.
    is_confirmed = features == len(inputs) and not remarks and (target or len(targets) == 1)
    if not (drops or (is_confirmed and not table.ends_in_doubt)) and len(inputs) > 1:
        table.require_no_identifier(inputs)
    if not targets or not inputs or features not in (None, len(inputs)):
        wanted = "features" if features is None else f"{features} features"
        hint = "; --drop leaves columns out" if len(inputs) > (features or math.inf) else ""
        raise InputError(
            f"has {len(rest)} columns, which is not {wanted} and a target"
            + (hint or separator_hint(table.separator))
        )
    return inputs, targets, weights, remarks


def _require_distinct(labels: list[str]) -> None:
    groups: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", label).casefold())
        visible = "".join(c for c in folded if not c.isspace() and unicodedata.category(c) != "Cf")
        groups.setdefault(label if len(label) == 1 else visible, []).append(label)
    if alike := [" and ".join(map(ascii, group[:3])) for group in groups.values() if group[1:]]:
        raise InputError(
            f"the labels {'; '.join(alike[:3])} differ only in case, spacing or Unicode form, "
            "so they may be one class or several; spell them alike, or rename one"
        )


@dataclass(frozen=True)
class Table:
    separator: str
    names: list[str]  # empty strings without a header
    lines: list[int]  # where each row stands in the file
    text: Any  # a matrix of strings
    mark: str = "."
    groups_thousands: bool = False

    @cached_property
    def _filled(self) -> list[int]:
        pairs = enumerate(zip(self.names, self.text.T, strict=True))
        return [column for column, (name, cells) in pairs if name or any(map(str.strip, cells))]

    @property
    def has_index(self) -> bool:
        return any(self.names) and self.names[self._filled[0]] in _INDEX_NAMES

    @cached_property
    def columns(self) -> list[int]:
        """Without empty ones, and without the unnamed index that pandas and R write first."""
        index = self.cells(self._filled[0]) if self.has_index else []
        if any(is_number(cell) and not cell.isdigit() for cell in index):
            raise InputError(
                "the first column has no name, like an index, but holds measurements; "
                "name it in the header, and then use it or --drop it"
            )
        return self._filled[self.has_index :]

    @property
    def ends_in_doubt(self) -> bool:
        """Whether the last column is empty, and no header says that it is none."""
        return not any(self.names) and len(self.names) - 1 not in self.columns

    def cells(self, column: int) -> list[str]:
        return list(map(str.strip, self.text[:, column]))

    def find_all(self, names: str) -> list[int]:
        listed = [names] if names in self.names else names.split(",")
        return [self.find(name) for name in listed if name]

    def find(self, name: str) -> int:
        key = name.strip()
        named = [column for column in self.columns if self.names[column]]
        found = [c for c in named if self.names[c] == key]
        found = found or [c for c in named if self.names[c].lower() == key.lower()]
        if found[1:]:
            raise InputError(f"{len(found)} columns are named {brief(name)}; number one from 0")
        if found:
            return found[0]
        count = len(self.columns)
        if re.fullmatch(r"-?[0-9]{1,9}", key) and -count <= int(key) < count:
            column = self.columns[int(key)]
            if self.has_index and int(key) >= 0:
                raise InputError(
                    f"the unnamed first column is left out already, so column {key} is ambiguous; "
                    f"for {self.place(column)}, write {self.handle(column)}"
                )
            return column
        known = [self.names[column] for column in named[:40]]
        hint = files.suggestion(name, known) if known else "; number columns from 0"
        raise InputError(f"has no column {brief(name)}{hint}")

    def place(self, column: int) -> str:
        name = self.names[column]
        return f"column {column + 1}" + (f" ({brief(name)})" if name else "")

    def handle(self, column: int) -> str:
        """What names the column in an option."""
        name = self.names[column]
        is_plain = re.fullmatch(r"\w{1,40}", name) and self.names.count(name) == 1
        position = self.columns.index(column) - (len(self.columns) if self.has_index else 0)
        return name if is_plain else str(position)

    def drop(self, column: int) -> str:
        return f"to leave it out, give --drop {self.handle(column)}"

    def numeric(self, columns: Sequence[int]) -> list[int]:
        """The columns that hold a number somewhere."""
        return [c for c in columns if any(is_number(cell.strip()) for cell in self.text[:, c])]

    def require_no_identifier(self, columns: Sequence[int], rows: int = _COUNTING_ROWS) -> None:
        for column in columns:
            if self._is_identifier(column, rows):
                raise InputError(
                    f"{self.place(column)} may be a row number or id; {self.drop(column)}, "
                    "or --drop '' to use it"
                )

    def _is_identifier(self, column: int, rows: int) -> bool:
        if not all(re.fullmatch(r" *[0-9]{1,30}(\.0*)? *", cell) for cell in self.text[:, column]):
            return False
        values = [int(cell.partition(".")[0]) for cell in self.cells(column)]
        if len(set(values)) < len(values):
            return False
        counts = len(values) >= rows and max(values) - min(values) < len(values)
        rises = len(values) >= _RISING_ROWS and all(a < b for a, b in pairwise(values))
        return counts or rises or bool(_ID_NAME.fullmatch(self.names[column]))

    def with_mark(self, given: str | None, columns: Sequence[int]) -> "Table":
        """Settle the decimal mark from the columns that are used."""
        if given is not None:
            return replace(self, mark=given, groups_thousands=True)
        if self.separator == ",":
            return self
        for mark, other in (",.", ".,"):
            marked = (
                (row, column, cell)
                for column in columns
                for row, cell in enumerate(self.cells(column))
                if mark in cell and is_number(cell)
            )
            doubtful = []
            for row, column, cell in marked:
                if not _THOUSANDS[other].fullmatch(cell):
                    return replace(self, mark=mark)
                doubtful.append((row, column, cell))
            # No number format prints both 950 and 1.200, unless the point groups thousands.
            padded = {column for _, column, cell in doubtful if cell.endswith("0")}
            is_mixed = any(any(map(str.isdigit, self.cells(column))) for column in padded)
            if doubtful and (mark == "," or self.separator == ";" or is_mixed):
                row, column, cell = doubtful[0]
                raise self._error(
                    row,
                    column,
                    f"{brief(cell)} is ambiguous, as its {mark!r} may group thousands; "
                    "give --decimal point or --decimal comma",
                )
        return self

    def numbers(self, columns: Sequence[int]) -> Any:
        """The doubles that Python's float makes of the cells."""
        values = np.full((len(self.lines), len(columns)), np.nan)
        plain = re.compile(f"[-+0-9eE {self.mark}]*")
        for position, column in enumerate(columns):
            if plain.fullmatch("".join(cells := self.text[:, column])):
                with suppress(ValueError):
                    values[:, position] = [float(cell.replace(",", ".")) for cell in cells]
        for row, position in np.argwhere(~np.isfinite(values)):
            values[row, position] = self._number(row, columns[position])
        return values

    def labels(self, columns: Sequence[int]) -> Any:
        """Numbers, or the words of a single column of class names."""
        cells = self.cells(columns[0])
        is_boolean = {cell.lower() for cell in cells} <= {"true", "false"}
        has_numerals = any(is_number(cell) and not cell.isalpha() for cell in cells)
        if len(columns) == 1 and not is_boolean and not has_numerals:
            for row, cell in enumerate(cells):
                if MISSING.fullmatch(cell) and cell.lower() not in ("-", "none"):
                    self._number(row, columns[0])
            _require_distinct(cells)
            return np.array(cells)
        values = self.numbers(columns)
        for row, position in np.argwhere(np.abs(values) >= _EXACT_INTEGERS):
            cell = self.text[row, columns[position]].strip()
            if _is_rounded(self.plain(cell), float(values[row, position])):
                cause = f"a double cannot hold {brief(cell)} exactly"
                raise self._error(row, columns[position], cause)
        return values

    def plain(self, cell: str) -> str:
        """The cell with a decimal point and no grouping; empty if it has the wrong mark."""
        other = "," if self.mark == "." else "."
        if other in cell:
            is_grouped = self.groups_thousands and _THOUSANDS[self.mark].fullmatch(cell)
            cell = cell.replace(other, "") if is_grouped else ""
        return cell.replace(",", ".")

    def _number(self, row: int, column: int) -> float:
        cell = self.text[row, column].strip()
        if NUMBER.fullmatch(text := self.plain(cell)):
            if math.isfinite(value := float(text)):
                return value
        elif cell.lower() in ("true", "false"):
            return float(cell.lower() == "true")
        mark = "comma" if self.mark == "," else "point"
        cause = f"{brief(cell)} is not a plain number with a decimal {mark}"
        if MISSING.fullmatch(cell) or NUMBER.fullmatch(text):
            cause = f"the value {brief(cell)} is missing or not finite"
        elif is_number(cell):
            cause += "; --decimal names the mark, and lets the other one group thousands"
        elif len(parts := re.split(r"[\s;|,:]+", cell)) > 1 and any(map(is_number, parts)):
            cause += f"{separator_hint(self.separator)}; {self.drop(column)}"
        elif not self.numeric([column]):
            cause += f"; the column holds text, so {self.drop(column)}"
        elif cell.startswith("#"):
            cause += f"; if the line is a comment, put a blank after its #; {self.drop(column)}"
        raise self._error(row, column, cause)

    def _error(self, row: int, column: int, cause: str) -> InputError:
        return InputError(f"line {self.lines[row]}, {self.place(column)}: {cause}")


def _is_rounded(text: str, value: float) -> bool:
    """Whether a large number has digits that its double lacks. 1e23 has none."""
    written = Decimal(text)
    if "e" not in text.lower():
        return written != Decimal(value)
    return written != Decimal(f"{value:.{len(written.as_tuple().digits) - 1}e}")


def is_number(cell: str) -> bool:
    """Under either decimal mark. True and false are 1 and 0."""
    is_plain = NUMBER.fullmatch(cell.replace(",", ".")) or _GROUPED.fullmatch(cell)
    return bool(is_plain) or cell.lower() in ("true", "false")


def separator_hint(separator: str) -> str:
    return f"; if the separator is not {separator!r}, give --separator"


def read_table(
    text: str,
    separator: str | None = None,
    header: bool | None = None,
    *,
    size: int | None = None,
    check_rows: Callable[[int], object] = int,
) -> Table:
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
        found = line.count(separator) + 1 if is_plain else len(_fields(line, separator))
        if found != width:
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
    return Table(separator, names or [""] * width, [n for n, _ in rows], frame.to_numpy())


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
