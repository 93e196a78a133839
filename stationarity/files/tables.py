"""Data sets from CSV files as people save them, or from .npz files."""

import math
import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np

from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from stationarity.files import files, table_layout
from stationarity.files.archive import is_archive, read_arrays
from stationarity.files.files import PathLike
from stationarity.files.table_layout import MISSING, NUMBER, Line, Warn, is_number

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
) -> dict[str, Any]:
    """X, y and perhaps sample_weight.

    `target`, `weight` and `drop` name columns, or number them from 0; `target` and `drop` may
    list several. By default the targets are a column named y, target, label or class, or else
    all after the first `features`, or else the last. `separator`, `header` and `decimal` (point
    or comma) are inferred unless given. `warn` is told of every doubtful reading.
    """

    def note(message: str) -> None:
        warn(f"{path}: {message}")

    drops = [drop] if isinstance(drop, str | int) else list(drop or ())
    with located(path):
        if is_archive(path):
            if drops or (separator, header, decimal) != (None, None, None):
                raise InputError("--separator, --header, --drop and --decimal are for text tables")
            if (target, weight) != (None, None):
                note("holds arrays, not columns, so --target and --sample-weight are not used")
            data = _arrays(path)
        else:
            mark = decimal_mark(decimal)
            table = Table.of(
                *table_layout.cut(files.read_bytes(path), separator, header, note), note
            )
            dropped = {column for names in drops for column in table.find_all(str(names))}
            inputs, targets, weights = _roles(table, target, weight, dropped, features)
            table = table.with_mark(mark, [*inputs, *targets, *weights])
            data = {"X": table.numbers(inputs), "y": table.labels(targets)}
            data |= {"sample_weight": table.numbers(weights)[:, 0]} if weights else {}
    if data["y"].dtype.kind == "U":
        _note_lookalikes(data["y"].ravel().tolist(), note)
    return data


def decimal_mark(decimal: str | None) -> str | None:
    """The character that --decimal names, if it is given."""
    if decimal not in (None, *_MARKS):
        raise InputError(f"--decimal: expected point or comma, not {brief(decimal)}")
    return None if decimal is None else _MARKS[decimal]


def _arrays(path: PathLike) -> dict[str, Any]:
    arrays = read_arrays(path)
    if not {"X", "y"} <= arrays.keys():
        raise InputError(f"expected the arrays X and y, found {', '.join(arrays) or 'none'}")
    return {name: arrays[name] for name in ("X", "y", "sample_weight") if name in arrays}


def _roles(
    table: "Table", target: str | None, weight: str | None, dropped: set[int], features: int | None
) -> tuple[list[int], list[int], list[int]]:
    """The columns of the features, the targets and the sample weights."""
    weights = [] if weight is None else [table.find(weight)]
    rest = [column for column in table.columns if column not in weights and column not in dropped]
    named = [column for column in rest if table.names[column].lower() in _TARGET_NAMES]
    if target is not None:
        targets = table.find_all(target)
    elif len(named) == 1 and features in (None, len(table.numeric(rest, named))):
        targets = named
    else:
        targets = rest[-1:] if features is None else rest[features:]
        if named and named != targets:
            shown = ", ".join(map(table.handle, targets)) or "none"
            table.warn(f"the targets are taken by position ({shown}); settle it with --target")
    if both := dropped.intersection([*targets, *weights]):
        raise InputError(f"--drop {table.handle(min(both))} names a column that is also to be used")
    inputs = [column for column in rest if column not in targets]
    if features is not None and len(inputs) > features:
        numeric = table.numeric(inputs, ())
        for column in sorted(set(inputs) - set(numeric)):
            table.warn(
                f"{table.place(column)} holds no numbers, so it is no feature; {table.drop(column)}"
            )
        inputs = numeric
    for column in inputs:
        if table.is_identifier(column):
            table.warn(
                f"{table.place(column)} looks like a row number or id, which can leak the "
                f"target, but is read as a feature; {table.drop(column)}"
            )
    if not targets or not inputs or features not in (None, len(inputs)):
        wanted = "features" if features is None else f"{features} features"
        hint = "; --drop leaves columns out" if len(inputs) > (features or math.inf) else ""
        raise InputError(
            f"has {len(rest)} columns, which is not {wanted} and a target"
            + (hint or table_layout.separator_hint(table.separator))
        )
    return inputs, targets, weights


def _note_lookalikes(labels: list[str], warn: Warn) -> None:
    groups: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", label).casefold())
        visible = "".join(c for c in folded if not c.isspace() and unicodedata.category(c) != "Cf")
        groups.setdefault(visible, []).append(label)
    if alike := [" and ".join(map(ascii, group[:3])) for group in groups.values() if group[1:]]:
        warn(
            f"the labels {'; '.join(alike[:3])} differ only in case, spacing or Unicode form, "
            "but count as different classes"
        )


@dataclass(frozen=True)
class Table:
    separator: str
    names: list[str]
    lines: list[Line]
    columns: list[int]
    warn: Warn
    mark: str = "."
    groups_thousands: bool = False

    @classmethod
    def of(cls, separator: str, names: list[str], lines: list[Line], warn: Warn) -> "Table":
        columns = [c for c, name in enumerate(names) if name or any(row[c] for _, row in lines)]
        if any(names) and names[columns[0]] in _INDEX_NAMES:
            index = columns.pop(0)
            if any(is_number(row[index]) and not row[index].isdigit() for _, row in lines):
                warn("the first column has no name, so it is left out as an index")
        return cls(separator, names, lines, columns, warn)

    def cells(self, column: int) -> list[str]:
        return [cells[column] for _, cells in self.lines]

    def find_all(self, names: str) -> list[int]:
        return [self.find(name) for name in ([names] if names in self.names else names.split(","))]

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
            if self.columns[0] and int(key) >= 0:
                self.warn(
                    f"the unnamed first column is not counted, so {key} is {self.place(column)}"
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
        return name if is_plain else str(self.columns.index(column))

    def drop(self, column: int) -> str:
        return f"to leave it out, give --drop {self.handle(column)}"

    def numeric(self, columns: Sequence[int], without: Sequence[int]) -> list[int]:
        """The columns that hold a number somewhere."""

        def holds_number(column: int) -> bool:
            cells = (line[1][column] for line in self.lines)
            return any(is_number(c) or c.lower() in ("true", "false") for c in cells)

        return [column for column in columns if column not in without and holds_number(column)]

    def is_identifier(self, column: int) -> bool:
        if not all(re.fullmatch(r"[0-9]{1,30}(\.0*)?", row[column]) for _, row in self.lines):
            return False
        values = [int(cell.partition(".")[0]) for cell in self.cells(column)]
        if len(set(values)) < len(values):
            return False
        counts = len(values) >= _COUNTING_ROWS and max(values) - min(values) < len(values)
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
                (line, column)
                for line in self.lines
                for column in columns
                if mark in line[1][column] and is_number(line[1][column])
            )
            doubtful = None
            for line, column in marked:
                if not _THOUSANDS[other].fullmatch(line[1][column]):
                    return replace(self, mark=mark)
                doubtful = doubtful or (line, column)
            if doubtful is not None:
                (number, cells), column = doubtful
                doubt = (
                    f"line {number}, {self.place(column)}: {brief(cells[column])} is ambiguous, as "
                    f"its {mark!r} may group thousands; give --decimal point or --decimal comma"
                )
                if mark == ",":
                    raise InputError(doubt)
                if self.separator == ";" or any(map(str.isdigit, self.cells(column))):
                    self.warn(f"{doubt} (point is assumed)")
        return self

    def numbers(self, columns: Sequence[int], exact_integers: bool = False) -> Any:
        values = np.array([[self._number(line, c) for c in columns] for line in self.lines])
        for row, position in np.argwhere(np.abs(values) >= _EXACT_INTEGERS):
            (number, cells), column = self.lines[row], columns[position]
            if _is_rounded(self._plain(cells[column]), float(values[row, position])):
                message = (
                    f"line {number}, {self.place(column)}: a double cannot hold "
                    f"{brief(cells[column])} exactly"
                )
                if exact_integers:
                    raise InputError(message)
                self.warn(f"{message}, so it is rounded")
                break
        return values

    def labels(self, columns: Sequence[int]) -> Any:
        """Numbers, or the words of a single column of class names."""
        cells = self.cells(columns[0])
        is_boolean = {cell.lower() for cell in cells} <= {"true", "false"}
        if len(columns) > 1 or is_boolean or any(map(is_number, cells)):
            return self.numbers(columns, exact_integers=True)
        for line, cell in zip(self.lines, cells, strict=True):
            if cell.lower() in ("", "?", "na", "n/a", "nan"):
                self._number(line, columns[0])
        return np.array(cells)

    def _plain(self, cell: str) -> str:
        """The cell with a decimal point and no grouping; empty if it has the wrong mark."""
        other = "," if self.mark == "." else "."
        if other in cell:
            is_grouped = self.groups_thousands and _THOUSANDS[self.mark].fullmatch(cell)
            cell = cell.replace(other, "") if is_grouped else ""
        return cell.replace(",", ".")

    def _number(self, line: Line, column: int) -> float:
        cell = line[1][column]
        if NUMBER.fullmatch(text := self._plain(cell)):
            if math.isfinite(value := float(text)):
                return value
        elif cell.lower() in ("true", "false"):
            return float(cell.lower() == "true")
        mark = "comma" if self.mark == "," else "point"
        cause = f"{brief(cell)} is not a plain number with a decimal {mark}"
        if cell.lower() in MISSING or NUMBER.fullmatch(text):
            cause = f"the value {brief(cell)} is missing or not finite"
        elif is_number(cell):
            cause += "; --decimal names the mark, and lets the other one group thousands"
        elif len(parts := re.split(r"[\s;|,:]+", cell)) > 1 and any(map(is_number, parts)):
            cause += f"{table_layout.separator_hint(self.separator)}; {self.drop(column)}"
        elif is_number(cell.lstrip("#")) or not self.numeric([column], ()):
            cause += f"; the column holds text, so {self.drop(column)}"
        elif line is self.lines[0] and not any(self.names):
            cause += "; if this line names the columns, give --header"
        raise InputError(f"line {line[0]}, {self.place(column)}: {cause}")


def _is_rounded(text: str, value: float) -> bool:
    """Whether a large number has digits that its double lacks. 1e23 has none."""
    written = Decimal(text)
    if "e" not in text.lower():
        return written != Decimal(value)
    return written != Decimal(f"{value:.{len(written.as_tuple().digits) - 1}e}")
