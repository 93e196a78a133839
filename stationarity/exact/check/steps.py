"""Check the steps of a refutation: reverse unit propagation with hints, as in LRAT.

`_check_step` is the rule. A SAT solver writes millions of hints, all of one regular shape, so
`_Screen` passes such steps in arrays, and leaves the others to the rule.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from solvers.kernel.deadline import Deadline
from solvers.kernel.integers import Indices, reduce_runs
from solvers.kernel.lists import Lists, chunks, compact, gather, joined, owners_of, starts_of
from solvers.kernel.proof import Clause, Step, Steps
from stationarity.exact.check.outcome import Invalid, require

_FEW_HINTS = 500  # below this, sets beat the fixed cost of arrays
_CHUNK_HINTS, _CHUNK_LITERALS = 1 << 17, 1 << 16  # so that the temporaries stay in the cache
_MOST_LITERALS = 1 << 24  # at once; a longer step is left to the rule, which needs no memory
_TABLE_CELLS = 1 << 24  # of steps by variables; a larger table gives way to sorting


def check_steps(lemmas: list[Clause], steps: Sequence[Step], deadline: Deadline) -> None:
    """Clauses count from 1: the lemmas, and then the steps."""
    clauses: Sequence[Clause] | None = None
    if _hint_count(steps) > _FEW_HINTS:
        with suppress(OverflowError):  # tuples may hold larger numbers than arrays do
            held = Steps.of(steps)
            clauses = joined([Lists.of([(), *lemmas]), held.clauses])
    doubtful: Iterable[tuple[int, Sequence[int]]]
    if isinstance(clauses, Lists):
        places = _Screen(clauses, held.hints).doubtful(deadline)
        doubtful = ((place, held.hints[place]) for place in places)
    else:
        clauses = [(), *lemmas, *(clause for clause, _ in steps)]
        doubtful = enumerate(hints for _, hints in steps)
    sets = _Sets(clauses)
    for place, hints in doubtful:
        deadline.check()
        _check_step(sets, len(lemmas) + 1 + place, hints)
    require(len(clauses) > 1 and not clauses[-1], "the proof does not end in the empty clause")


def _hint_count(steps: Sequence[Step]) -> int:
    if isinstance(steps, Steps):
        return len(steps.hints.items)
    return sum(len(hints) for _, hints in steps)


class _Sets(dict[int, frozenset[int]]):
    """The clauses as sets, each made when it is first cited."""

    def __init__(self, clauses: Sequence[Clause]) -> None:
        self._clauses = clauses

    def __missing__(self, number: int) -> frozenset[int]:
        made = self[number] = frozenset(self._clauses[number])
        return made


def _check_step(clauses: _Sets, number: int, hints: Sequence[int]) -> None:
    if not hints or min(hints) < 1 or max(hints) >= number:
        raise Invalid(f"step {number}: a hint names no earlier clause")
    false = set(clauses[number])
    for hint in hints:
        undecided = clauses[hint] - false
        if not undecided:
            return
        try:
            (unit,) = undecided
        except ValueError:
            raise Invalid(f"step {number}: hint {hint} is not a unit clause") from None
        false.add(-unit)
    raise Invalid(f"step {number}: the hints reach no conflict")


class _Screen:
    """Finds the steps that surely meet the rule.

    Give each variable of a step a value: that which makes the step's own literal false, or else
    that which makes its first occurrence in the hints true. A step passes if its last hint has no
    true literal, every other has exactly one, and none has a variable twice. For then, hint by
    hint, each false literal is the step's own or denies the one true literal of an earlier hint,
    so the rule knows it to be false as well.
    """

    def __init__(self, clauses: Lists, hints: Lists) -> None:
        self._hints, self._first_step = hints, len(clauses) - len(hints)
        self._starts, self._lengths = clauses.starts, clauses.lengths
        distinct, self._variables = compact(np.abs(clauses.items))
        self._width = len(distinct) + 1
        self._is_positive = clauses.items > 0
        self._table = np.empty(_TABLE_CELLS, bool)  # only cells just written are ever read

    def doubtful(self, deadline: Deadline) -> Iterable[int]:
        """The places of the steps that do not pass, in order."""
        repeats = self._repeats(deadline)
        for first, stop in chunks(self._hints.starts, _CHUNK_HINTS):
            starts = self._hints.starts[first : stop + 1]
            cited, starts = self._hints.items[starts[0] : starts[-1]], starts - starts[0]
            numbers = self._first_step + np.arange(first, stop)
            passes = reduce_runs(np.minimum, cited, starts, 0) >= 1
            passes &= reduce_runs(np.maximum, cited, starts, 0) < numbers
            cited = cited.clip(0, len(repeats) - 1)
            passes &= ~reduce_runs(np.logical_or, repeats[cited], starts, False)
            literals_before = starts_of(self._lengths[cited])[starts]
            for low, high in chunks(literals_before, _CHUNK_LITERALS):
                deadline.check()
                if literals_before[high] - literals_before[low] > _MOST_LITERALS:
                    passes[low:high] = False
                    continue
                hints = Lists(
                    starts[low : high + 1] - starts[low], cited[starts[low] : starts[high]]
                )
                passes[low:high] &= self._propagate(int(numbers[low]), hints)
            yield from (first + np.flatnonzero(~passes)).tolist()

    def _repeats(self, deadline: Deadline) -> NDArray[np.bool_]:
        """Which clauses have a variable twice."""
        repeats = np.zeros(len(self._lengths), bool)
        for first, stop in chunks(self._starts, _CHUNK_LITERALS):
            deadline.check()
            keys = np.sort(self._keys(first, stop))
            repeats[first + keys[1:][keys[1:] == keys[:-1]] // self._width] = True
        return repeats

    def _keys(self, first: int, stop: int) -> Indices:
        """For each literal of some clauses, a number for its clause and its variable."""
        starts = self._starts[first : stop + 1]
        return owners_of(starts) * self._width + self._variables[starts[0] : starts[-1]]

    def _propagate(self, first: int, hints: Lists) -> NDArray[np.bool_]:
        """For the steps from clause `first` on, whether the true literals are as they should be."""
        stop = first + len(hints)
        # Of several assignments to one cell the last stays, so the hints are laid out backwards.
        starts, positions = gather(self._starts, hints.items[::-1])
        bounds = len(hints.items) - hints.starts
        keys = np.repeat(np.arange(len(hints))[::-1] * self._width, np.diff(starts[bounds[::-1]]))
        keys += self._variables.take(positions)
        own, table = self._keys(first, stop), self._table
        if len(hints) * self._width > _TABLE_CELLS:
            distinct, places = compact(np.append(keys, own))
            keys, own, table = (
                places[: len(keys)],
                places[len(keys) :],
                np.empty(len(distinct), bool),
            )
        is_positive = self._is_positive.take(positions)
        table[keys] = is_positive
        table[own] = ~self._is_positive[self._starts[first] : self._starts[stop]]
        trues = np.flatnonzero(table.take(keys) == is_positive)
        wanted = np.ones(len(hints.items), np.int64)
        wanted[bounds[1:][hints.lengths > 0]] = 0
        # Usually all is well, which shows without counting: each true literal is in its own hint.
        units = np.flatnonzero(wanted)
        if (
            len(units) == len(trues)
            and ((starts[units] <= trues) & (trues < starts[units + 1])).all()
        ):
            return np.ones(len(hints), bool)
        is_right = np.diff(trues.searchsorted(starts)) == wanted
        return reduce_runs(np.logical_and, is_right[::-1], hints.starts, False)
