"""Check a proof by boxes, which `docs/rules/boxes.md` describes.

The tree is walked to find each leaf's case. The bounds are then computed for many leaves at once,
in doubles where those are exact and in big integers elsewhere.
"""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from solvers.kernel.boxes import (
    GRID,
    MOST_SYMBOLS,
    NO_HINT,
    BoxBounds,
    RoundedGoal,
    Table,
    numbered_forms,
    symbol_count,
)
from solvers.kernel.deadline import Deadline
from solvers.kernel.model import Model
from solvers.kernel.proof import Boxes
from stationarity.exact.check import require

_PAIR = "-?[0-9]{1,9} -?[0-9]{1,9}"
_HINTS = re.compile(f"(?:{_PAIR}(?: {_PAIR})*+)?")
_BATCH_CELLS = 1 << 22  # leaves times the square of the symbols, between looks at the deadline

_Leaf = tuple[tuple[int, ...], bytes, str]
"""The variables' lower and then upper ends, each symbol's sign as a byte, and the hints."""

_MINUS, _PLUS = b"\xff", b"\x01"


def check(model: Model, part: Boxes, deadline: Deadline) -> None:
    size, dimension = symbol_count(model), len(model.variables())
    require(size <= MOST_SYMBOLS, "the goal has too many symbols for a proof by boxes")
    require(len(part.scales) == size + 1, "the scales do not match the symbols")
    require(all(scale > 0 for scale in part.scales), "a scale is not positive")
    exact = RoundedGoal.of(numbered_forms(model), dimension, part.scales)
    fast, leaves = exact.in_doubles(), leaves_of(part.tree, dimension, size)
    while batch := list(islice(leaves, min(1024, _BATCH_CELLS // (size + 1) ** 2))):
        deadline.check()
        low, high, signs, hints = tables_of(batch, exact)
        cases = BoxBounds(fast, low, high, signs)
        holds = cases.holds(cases.goal_bound(hints)[0])
        for index in np.flatnonzero(~cases.is_exact & ~holds):
            deadline.check()
            case = BoxBounds(exact, low[:, [index]], high[:, [index]], signs[:, [index]])
            holds[index] = case.holds(case.goal_bound(hints[:, [index]])[0])[0]
        require(bool(holds.all()), "the goal's bound is negative in one of the boxes")


def leaves_of(tree: tuple[int | str, ...], dimension: int, size: int) -> Iterator[_Leaf]:
    cube = (-GRID,) * dimension + (GRID,) * dimension
    pending = [
        (_with(_with(cube, variable, end), dimension + variable, end), bytes(size))
        for variable in reversed(range(dimension))
        for end in (GRID, -GRID)
    ]
    for entry in tree:
        require(bool(pending), "the tree goes on after its last case")
        ends, signs = pending.pop()
        if isinstance(entry, str):
            yield ends, signs, entry
            continue
        require(0 <= entry < size, "the tree splits on an unknown symbol")
        if entry < dimension:
            middle = (ends[entry] + ends[dimension + entry]) // 2
            pending.append((_with(ends, entry, middle), signs))
            pending.append((_with(ends, dimension + entry, middle), signs))
        else:
            before, after = signs[:entry], signs[entry + 1 :]
            pending += (ends, before + _PLUS + after), (ends, before + _MINUS + after)
    require(not pending, "the tree does not cover every case")


def _with(ends: tuple[int, ...], place: int, end: int) -> tuple[int, ...]:
    return (*ends[:place], end, *ends[place + 1 :])


def tables_of(batch: list[_Leaf], network: RoundedGoal) -> tuple[Table, Table, Table, Table]:
    """Lower ends, upper ends, signs and hints, in the network's order of rows."""
    ends, signs, texts = zip(*batch, strict=True)
    require(all(map(_HINTS.fullmatch, texts)), "a leaf is not a list of pairs of integers")
    leaves = np.repeat(np.arange(len(batch)), [(text.count(" ") + 1) // 2 for text in texts])
    numbers = np.fromstring(" ".join(filter(None, texts)), np.int64, sep=" ")
    switches, size = numbers[::2], network.size
    are_known = (switches >= network.dimension).all() and (switches < size).all()
    require(bool(are_known), "a hint is not for a switch")
    require(bool((np.diff(leaves * size + switches) > 0).all()), "a leaf's hints are out of order")
    hints = np.full((size, len(batch)), NO_HINT)
    hints[switches, leaves] = numbers[1::2]
    low, high = np.split(np.array(ends).T, 2)
    sign_table = np.frombuffer(b"".join(signs), np.int8).reshape(len(batch), size).T
    return low, high, sign_table[network.numbers], hints[network.numbers]
