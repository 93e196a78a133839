"""Data sets from CSV files as people save them, or from .npz files."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from solvers.errors import InputError, located
from solvers.rational import brief
from stationarity import files
from stationarity.files import PathLike
from stationarity.networks.archive import is_archive, read_arrays

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_MISSING = {"", "na", "n/a", "nan", "null", "none", "?", "-", "#n/a", "inf", "-inf", "infinity"}
_TARGET_NAMES = ("y", "target", "label", "class")
_Line = tuple[int, list[str]]


def load_data(
    path: PathLike,
    *,
    target: str | None = None,
    weight: str | None = None,
    features: int | None = None,
) -> dict[str, Any]:
    """X, y and perhaps sample_weight.

    `target` and `weight` name columns, or number them from 0; `target` may list several. By
    default the targets are a column named y, target, label or class, or else all after the
    first `features`, or else the last.
    """
    with located(path):
        if is_archive(path):
            arrays = read_arrays(path)
            if not {"X", "y"} <= arrays.keys():
                raise InputError(
                    f"expected the arrays X and y, found {', '.join(arrays) or 'none'}"
                )
            return {name: arrays[name] for name in ("X", "y", "sample_weight") if name in arrays}
        table = _Table.parse(files.read_bytes(path))
        weights = [] if weight is None else [table.find(weight)]
        rest = [column for column in table.columns if column not in weights]
        named = [column for column in rest if table.names[column].lower() in _TARGET_NAMES]
        if target is not None:
            whole = target in table.names
            targets = [table.find(name) for name in ([target] if whole else target.split(","))]
        elif len(named) == 1 and features in (None, len(table.numeric(rest, named))):
            targets = named
        else:
            targets = rest[-1:] if features is None else rest[features:]
        inputs = [column for column in rest if column not in targets]
        if features is not None and len(inputs) > features:
            inputs = table.numeric(inputs, ())  # names and remarks are no features
        if not targets or not inputs or features not in (None, len(inputs)):
            wanted = "features" if features is None else f"{features} features"
            raise InputError(f"has {len(rest)} columns, which is not {wanted} and a target")
        data = {"X": table.numbers(inputs), "y": table.labels(targets)}
        return data | ({"sample_weight": table.numbers(weights)[:, 0]} if weights else {})


@dataclass(frozen=True)
class _Table:
    names: list[str]
    lines: list[_Line]
    columns: list[int]
    decimal_comma: bool

    @classmethod
    def parse(cls, content: bytes) -> "_Table":
        content = files.as_utf8(content)
        try:
            text = content.decode()
        except UnicodeDecodeError:
            text = content.decode("cp1252", "replace")
        if "\0" in text:
            raise InputError("expected a CSV or .npz file, but this is binary")
        separator, lines = _split(text.replace("\u2212", "-").replace("\x1a", ""))
        width = Counter(len(cells) for _, cells in lines).most_common(1)[0][0]
        while len(lines) > 1 and _is_title(lines[0][1], width):
            del lines[0]
        decimal_comma = separator != "," and any(
            "," in c for _, cells in lines[1:] for c in cells if _is_number(c, True)
        )
        first, below = lines[0][1], lines[min(1, len(lines) - 1)][1]
        numeric = [_is_number(cell, separator != ",") for cell in first]
        names = [""] * width
        # pandas names unnamed columns 0, 1, 2, ...
        is_counting = (
            width > 3 and first[:-1] == [str(n) for n in range(width - 1)] and "." in "".join(below)
        )
        wordy = any(
            not n and c.lower() not in _MISSING and _is_number(b, True)
            for n, c, b in zip(numeric, first, below, strict=False)
        )
        if wordy or is_counting or not any(numeric) or not first[0]:
            names = lines.pop(0)[1]
            names = [""] * (len(names) == width - 1) + names  # R leaves its row names unnamed
        if not lines:
            raise InputError("has no rows of data")
        for number, cells in [(lines[0][0] - 1, names), *lines]:
            if len(cells) != width:
                raise InputError(
                    f"line {number}: has {len(cells)} fields, but most lines have {width}"
                )
        columns = [c for c in range(width) if names[c] or any(cells[c] for _, cells in lines)]
        if any(names) and names[columns[0]] in ("", "Unnamed: 0"):
            del columns[0]  # an index column
        return cls(names, lines, columns, decimal_comma)

    def find(self, name: str) -> int:
        known = {
            self.names[column].lower(): column for column in self.columns if self.names[column]
        }
        if (key := name.strip().lower()) in known:
            return known[key]
        if re.fullmatch(r"-?[0-9]{1,9}", key) and -len(self.columns) <= int(key) < len(
            self.columns
        ):
            return self.columns[int(key)]
        hint = files.suggestion(name, list(known)[:40]) if known else "; number columns from 0"
        raise InputError(f"has no column {brief(name)}{hint}")

    def numeric(self, columns: Sequence[int], without: Sequence[int]) -> list[int]:
        """The columns that hold a number somewhere."""

        def holds_number(column: int) -> bool:
            cells = (line[1][column] for line in self.lines)
            return any(_is_number(c, True) or c.lower() in ("true", "false") for c in cells)

        return [column for column in columns if column not in without and holds_number(column)]

    def numbers(self, columns: Sequence[int]) -> Any:
        return np.array([[self._number(line, column) for column in columns] for line in self.lines])

    def labels(self, columns: Sequence[int]) -> Any:
        """Numbers, or the words of a single column of class names."""
        cells = [line[1][columns[0]] for line in self.lines]
        is_boolean = {cell.lower() for cell in cells} <= {"true", "false"}
        if len(columns) > 1 or is_boolean or any(_is_number(c, self.decimal_comma) for c in cells):
            return self.numbers(columns)
        for line, cell in zip(self.lines, cells, strict=True):
            if cell.lower() in ("", "?", "na", "n/a", "nan"):
                self._number(line, columns[0])
        return np.array(cells)

    def _number(self, line: _Line, column: int) -> float:
        cell = line[1][column]
        text = cell.replace(",", ".") if self.decimal_comma else cell
        if _NUMBER.fullmatch(text) and not (self.decimal_comma and "." in cell):
            if math.isfinite(value := float(text)):
                return value
        elif cell.lower() in ("true", "false"):
            return float(cell.lower() == "true")
        name = f" ({brief(self.names[column])})" if self.names[column] else ""
        if cell.lower() in _MISSING:
            cause = f"the value {brief(cell)} is missing or not finite"
        else:
            mark = "comma" if self.decimal_comma else "point"
            cause = f"{brief(cell)} is not a plain number with a decimal {mark}"
        raise InputError(f"line {line[0]}, column {column + 1}{name}: {cause}")


def _is_number(cell: str, allow_comma: bool) -> bool:
    return bool(_NUMBER.fullmatch(cell.replace(",", ".") if allow_comma else cell))


def _is_title(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    is_short = len(filled) == 1 or len(cells) < width - 1
    return is_short and not _is_number(filled[0], True) and width > 1 + (not cells[0])


def _split(text: str) -> tuple[str, list[_Line]]:
    """The separator that cuts the rows most evenly, and the lines that hold something."""
    sample = [line for line in text[:200_000].splitlines()[:60] if line.strip()]
    if not sample:
        raise InputError("the file is empty")

    def evenness(separator: str) -> float:
        cuts = Counter(line.count(separator) for line in sample)
        return max((lines for count, lines in cuts.items() if count), default=0) / len(sample)

    separator = next((s for s in "\t;|," if evenness(s) > 0.5), "," if evenness(",") else " ")
    lines = []
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw if cell or separator != " "]
            # A row that starts with a spreadsheet error such as #DIV/0! is no comment.
            if any(cells) and not re.match(r"sep=|#(?![A-Z][A-Z/0]+[!?]?$)", cells[0]):
                lines.append((reader.line_num, cells))
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from None
    if not lines:
        raise InputError("has no rows of data")
    return separator, lines
