"""Steps as the lines "literals 0 hints" of a certificate file, many at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from solvers.kernel.integers import Indices
from solvers.kernel.lists import Lists, chunks, joined, starts_of
from solvers.kernel.proof import Step, Steps

_FEW_STEPS = 30  # below this, a loop beats the fixed cost of arrays
_CHUNK = 1 << 18  # numbers or characters at once
_DIGITS = 9  # so many always fit 32 bits
_SPACE, _NEWLINE, _MINUS, _ZERO = b" \n-0"


def step_lines(steps: Sequence[Step]) -> list[str]:
    if not isinstance(steps, Steps) or len(steps) < _FEW_STEPS:
        return [" ".join(map(str, (*clause, 0, *hints))) for clause, hints in steps]
    lines = []
    starts = starts_of(steps.clauses.lengths + 1 + steps.hints.lengths)
    for first, stop in chunks(starts, _CHUNK):
        chosen, bounds = np.arange(first, stop), starts[first : stop + 1] - starts[first]
        clauses, hints = steps.clauses.take(chosen), steps.hints.take(chosen)
        numbers = np.zeros(bounds[-1], np.int64)
        for lists, shifts in ((clauses, hints.starts[:-1]), (hints, clauses.starts[1:] + 1)):
            places = np.repeat(shifts + chosen - first, lists.lengths)
            numbers[places + np.arange(len(places))] = lists.items
        lines += _text(numbers, bounds[1:] - 1).splitlines()
    return lines


def _text(numbers: Indices, last_in_line: Indices) -> str:
    """Each number gets a row of cells: sign, digits and separator. Cells left at 0 are dropped."""
    rest = np.abs(numbers)
    width = len(str(rest.max()))
    cells = np.zeros((width + 2, len(numbers)), np.uint8)
    cells[0] = (numbers < 0) * _MINUS
    for column in range(width, 0, -1):
        higher = rest // 10
        cells[column] = (rest - 10 * higher + _ZERO) * ((rest > 0) | (column == width))
        rest = higher
    cells[-1] = _SPACE
    cells[-1, last_in_line] = _NEWLINE
    return cells.T.tobytes().translate(None, b"\0").decode()


def regular_steps(lines: Sequence[Any]) -> Steps | None:
    """The steps, if there are many and all are spelt as `step_lines` spells them."""
    if len(lines) < _FEW_STEPS or set(map(type, lines)) != {str}:
        return None
    clauses, hints = [], []
    for first, stop in chunks(starts_of([len(line) for line in lines]), _CHUNK):
        text = "\n".join([*lines[first:stop], ""]).encode(errors="replace")
        if (read := _numbers(text)) is None or len(read) != stop - first:
            return None
        zeros = np.append(np.flatnonzero(read.items == 0), len(read.items))
        middles = zeros[zeros.searchsorted(read.starts[:-1])]
        if (middles >= read.starts[1:]).any():
            return None
        bounds = np.stack([read.starts[:-1], middles, middles + 1, read.starts[1:]], 1).ravel()
        runs = Lists(bounds, read.items)
        clauses.append(runs.take(np.arange(0, len(bounds), 4)))
        hints.append(runs.take(np.arange(2, len(bounds), 4)))
    return Steps(joined(clauses), joined(hints))


def _numbers(text: bytes) -> Lists | None:
    """The numbers of each line, if all are short and single spaces part them."""
    if text.translate(None, b" \n-0123456789"):
        return None
    raw = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(raw <= _SPACE)
    firsts = np.append(0, ends[:-1] + 1)
    is_negative = raw[firsts] == _MINUS
    digits = ends - firsts - is_negative
    if digits.min() < 1 or digits.max() > _DIGITS or is_negative.sum() != text.count(b"-"):
        return None
    starts = np.append(0, np.flatnonzero(raw[ends] == _NEWLINE) + 1)
    return Lists(starts, np.fromstring(text, np.int64, sep=" "))
