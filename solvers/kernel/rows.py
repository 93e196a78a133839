"""Many sparse rational forms in four arrays: compressed rows of integers over a denominator each.

A dictionary of rationals costs a microsecond and a hundred bytes for each nonzero; here that is
tens of nanoseconds and sixteen bytes. The central operation is the exact product `weights @ rows`:
substituting, summing groups and splitting goals are all cases of it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from solvers.kernel.forms import Form
from solvers.kernel.integers import (
    Indices,
    Integers,
    common_divisors,
    integers,
    largest,
    lcms,
    reduce_runs,
    sums,
    times,
)
from solvers.kernel.limits import require_room
from solvers.kernel.lists import chunks, compact, gather, owners_of, positions_in, starts_of
from solvers.kernel.rational import Q

_CHUNK_TERMS = 1 << 17  # of a product at once: its temporaries then stay small, and in the cache
_FEW_ROWS = 100  # copying these is cheaper than finding out that no copy is needed
_MANY_VALUES = 500
_FEW_ENTRIES = 24  # beyond this, it pays to make each distinct number once
_PRIME = 2**61 - 1  # big integers are hashed by their residues
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)


@dataclass(frozen=True, eq=False)
class Rows(Sequence[Form]):
    """Row i has the entries from starts[i] to starts[i + 1], all over denominators[i] > 0.

    Within a row the symbols rise and no numerator is zero. A row need not be in lowest terms.
    Only the weights of a product, and the terms given to `summed`, may break these rules.
    """

    starts: Indices
    symbols: Indices
    numerators: Integers
    denominators: Integers

    @classmethod
    def of(cls, forms: Iterable[Form]) -> "Rows":
        if isinstance(forms, Rows):
            return forms
        listed = list(forms)
        starts = starts_of(np.fromiter(map(len, listed), np.int64, len(listed)))
        symbols = np.fromiter(chain.from_iterable(listed), np.int64, starts[-1])
        values = list(chain.from_iterable(map(dict.values, listed)))
        return cls.from_fractions(starts, symbols, *fractions(values))

    @classmethod
    def from_fractions(
        cls, starts: Indices, symbols: Indices, numerators: Integers, denominators: Integers
    ) -> "Rows":
        """From terms in any order, each with a positive denominator of its own."""
        if largest(denominators) <= 1:
            return cls(starts, symbols, numerators, np.ones(len(starts) - 1, np.int64)).summed()
        common = lcms(denominators, starts)
        numerators = times(numerators, common[owners_of(starts)] // denominators)
        return cls(starts, symbols, numerators, common).summed()

    @classmethod
    def units(cls, symbols: Indices) -> "Rows":
        """One row for each symbol, which is that symbol alone."""
        ones = np.ones(len(symbols), np.int64)
        return cls(np.arange(len(symbols) + 1), symbols, ones, ones)

    @classmethod
    def stack(cls, *parts: "Rows") -> "Rows":
        if len(parts) == 1:
            return parts[0]
        return cls(
            starts_of(np.concatenate([part.lengths for part in parts])),
            np.concatenate([part.symbols for part in parts]),
            np.concatenate([part.numerators for part in parts]),
            np.concatenate([part.denominators for part in parts]),
        )

    @property
    def lengths(self) -> Indices:
        return self.starts[1:] - self.starts[:-1]

    @property
    def owners(self) -> Indices:
        """For each entry, its row."""
        return owners_of(self.starts)

    def tally(self, is_counted: NDArray[np.bool_]) -> Indices:
        """For each row, how many of its entries are marked."""
        before = is_counted.nonzero()[0].searchsorted(self.starts)
        return before[1:] - before[:-1]

    def take(self, chosen: Indices) -> "Rows":
        if len(chosen) > _FEW_ROWS and (chosen[1:] == chosen[:-1] + 1).all():
            return self.between(chosen[0], chosen[-1] + 1)
        starts, entries = gather(self.starts, chosen)
        return Rows(
            starts, self.symbols[entries], self.numerators[entries], self.denominators[chosen]
        )

    def between(self, first: int, stop: int) -> "Rows":
        """The rows from `first` up to `stop`, without a copy."""
        starts = self.starts[first : stop + 1]
        entries = slice(starts[0], starts[-1])
        return Rows(
            starts - starts[0],
            self.symbols[entries],
            self.numerators[entries],
            self.denominators[first:stop],
        )

    def where(self, is_kept: NDArray[np.bool_]) -> "Rows":
        """The same rows with the marked entries alone."""
        kept = is_kept.nonzero()[0]
        starts = kept.searchsorted(self.starts)
        return Rows(starts, self.symbols[kept], self.numerators[kept], self.denominators)

    def with_symbols(self, symbols: Indices) -> "Rows":
        return Rows(self.starts, symbols, self.numerators, self.denominators)

    def with_numerators(self, numerators: Integers) -> "Rows":
        return Rows(self.starts, self.symbols, numerators, self.denominators)

    def scaled(self, numerators: Integers, denominators: Integers) -> "Rows":
        """Row i times numerators[i] / denominators[i]; an array of one entry serves all rows."""
        factors = numerators if len(numerators) == 1 else np.repeat(numerators, self.lengths)
        above, below = times(self.numerators, factors), times(self.denominators, denominators)
        return Rows(self.starts, self.symbols, above, below).tidied()

    def __neg__(self) -> "Rows":
        return self.with_numerators(-self.numerators)

    def __add__(self, other: "Rows") -> "Rows":
        """Row by row."""
        count = len(self)
        pairs = np.arange(2 * count).reshape(2, count).T.ravel()
        ones = np.ones(2 * count, np.int64)
        return Rows(2 * np.arange(count + 1), pairs, ones, ones[:count]) @ Rows.stack(self, other)

    def __matmul__(self, table: "Rows") -> "Rows":
        """Each row with its symbol i replaced by row i of the table."""
        sizes = table.starts[self.symbols + 1] - table.starts[self.symbols]
        terms_before = starts_of(sizes)[self.starts]
        if terms_before[-1] <= _CHUNK_TERMS:
            return self._product(table)
        spans = chunks(terms_before, _CHUNK_TERMS)
        return Rows.stack(*(self.between(*span)._product(table) for span in spans))

    def _product(self, table: "Rows") -> "Rows":
        picked, factors, below = table.take(self.symbols), self.numerators, self.denominators
        if np.count_nonzero(picked.denominators != 1):
            common = lcms(picked.denominators, self.starts)
            factors = times(factors, common.repeat(self.lengths) // picked.denominators)
            below = times(common, below)
        terms = times(factors.repeat(picked.lengths), picked.numerators)
        return Rows(picked.starts[self.starts], picked.symbols, terms, below).summed()

    def summed(self) -> "Rows":
        """Proper rows, from terms whose symbols may repeat and come in any order."""
        keys = self._keys(self.owners, self.symbols)
        if (keys[1:] > keys[:-1]).all():
            return self.tidied()
        order = keys.argsort(kind="stable")  # merges the sorted runs that it finds
        keys = keys[order]
        is_first = np.ones(len(keys) + 1, bool)
        np.not_equal(keys[1:], keys[:-1], out=is_first[1:-1])
        runs = is_first.nonzero()[0]
        totals = sums(self.numerators[order], runs)
        kept = (totals != 0).nonzero()[0]
        firsts = runs[kept]
        starts = firsts.searchsorted(self.starts)
        return Rows(starts, self.symbols[order[firsts]], totals[kept], self.denominators).tidied()

    def _keys(self, rows: Indices, symbols: Indices) -> Integers:
        """Numbers that order entries by row and then by symbol. The least symbol is -1."""
        width = largest(symbols) + 2
        keys: Integers = (rows if width * (len(self) + 1) < 2**63 else rows.astype(object)) * width
        keys += symbols
        return keys

    def tidied(self) -> "Rows":
        """Without zeros, in lowest terms, and as int64 if that fits."""
        rows = self if self.numerators.all() else self.where(self.numerators != 0)
        above, below = rows.numerators, rows.denominators
        if largest(below) > 1:
            divisors = common_divisors(above, rows.starts, below)
            if largest(divisors) > 1:
                above, below = above // np.repeat(divisors, rows.lengths), below // divisors
        above, below = (integers(a) if a.dtype == object else a for a in (above, below))
        return Rows(rows.starts, rows.symbols, above, below)

    def substituted(self, symbols: Indices, replacements: "Rows") -> "Rows":
        """The rows with each of some rising symbols replaced, all at once, by its row."""
        if replacements.lengths.max(initial=0) <= 1 and (replacements.denominators == 1).all():
            spans = chunks(self.starts, max(_CHUNK_TERMS, len(symbols)))
            parts = [self.between(*span)._renamed(symbols, replacements) for span in spans]
            return Rows.stack(*parts) if parts else self
        distinct, places = compact(self.symbols)
        found = positions_in(symbols, distinct)
        touched = np.flatnonzero(self.tally((found >= 0)[places]))
        table = Rows.stack(replacements, Rows.units(distinct))
        picks = np.where(found >= 0, found, len(replacements) + np.arange(len(distinct)))
        weights = self.with_symbols(picks[places])
        if 2 * len(touched) > len(self):
            return weights @ table
        order = np.arange(len(self))
        order[touched] = len(self) + np.arange(len(touched))
        return Rows.stack(self, weights.take(touched) @ table).take(order) if len(touched) else self

    def _renamed(self, symbols: Indices, multiples: "Rows") -> "Rows":
        """Where each replacement is a whole multiple of one symbol, the entries stay in place."""
        found = positions_in(symbols, self.symbols)
        entries = np.flatnonzero(found >= 0)
        picks = np.where(multiples.lengths, multiples.starts[:-1], -1)[found[entries]]
        renamed, numerators = self.symbols.copy(), self.numerators
        renamed[entries] = np.append(multiples.symbols, 0)[picks]
        if len(multiples.symbols) < len(multiples) or (multiples.numerators != 1).any():
            products = times(numerators[entries], np.append(multiples.numerators, 0)[picks])
            numerators = numerators.astype(products.dtype)
            numerators[entries] = products
        return Rows(self.starts, renamed, numerators, self.denominators).summed()

    def find(self, rows: Indices, symbols: Indices) -> Indices:
        """The entry of each symbol in its row; -1 where it has none."""
        keys = self._keys(np.concatenate([self.owners, rows]), np.append(self.symbols, symbols))
        return positions_in(keys[: len(self.symbols)], keys[len(self.symbols) :])

    def equal(self, other: "Rows") -> NDArray[np.bool_]:
        """Row by row, whether two tables of one height hold the same forms."""
        is_equal: NDArray[np.bool_] = self.lengths == other.lengths
        alike = np.flatnonzero(is_equal)
        first, second = (self, other) if is_equal.all() else (self.take(alike), other.take(alike))
        left = times(first.numerators, np.repeat(second.denominators, first.lengths))
        right = times(second.numerators, np.repeat(first.denominators, first.lengths))
        is_equal[alike] = first.tally((first.symbols != second.symbols) | (left != right)) == 0
        return is_equal

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> Form:  # type: ignore[override]
        index = range(len(self.starts) - 1)[index]
        entries = slice(self.starts.item(index), self.starts.item(index + 1))
        above, below = self.numerators[entries].tolist(), repeat(self.denominators.item(index))
        if len(above) > _FEW_ENTRIES and 2 * len(distinct := set(above)) < len(above):
            shared = dict(zip(distinct, map(Q, distinct, below), strict=True))
            values: Iterable[Q] = map(shared.__getitem__, above)
        else:
            values = map(Q, above, below)
        return dict(zip(self.symbols[entries].tolist(), values, strict=True))

    def __iter__(self) -> Iterator[Form]:
        if len(self.symbols) > _CHUNK_TERMS and len(self) > 1:
            for span in chunks(self.starts, _CHUNK_TERMS):
                require_room()
                yield from self.between(*span)
            return
        below = np.repeat(self.denominators, self.lengths).tolist()
        symbols, values = self.symbols.tolist(), list(map(Q, self.numerators.tolist(), below))
        for start, stop in pairwise(self.starts.tolist()):
            yield dict(zip(symbols[start:stop], values[start:stop], strict=True))

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, Sequence) or len(self) != len(other):
            return False
        return bool(self.equal(Rows.of(other)).all())

    __hash__ = None  # type: ignore[assignment]


def fractions(values: list[Q]) -> tuple[Integers, Integers]:
    """Numerators and denominators. Many values may be one object, which is then read once."""
    places: Indices | slice = slice(None)
    if len(values) > _MANY_VALUES:
        identities = np.fromiter(map(id, values), np.uint64, len(values))
        _, firsts, places = np.unique(identities, return_index=True, return_inverse=True)
        values = [values[first] for first in firsts.tolist()]
    above = integers([value.numerator for value in values])
    return above[places], integers([value.denominator for value in values])[places]


def added(*tables: Rows) -> Rows:
    """The sum, row by row."""
    total, *rest = [table for table in tables if len(table.symbols)] or tables[:1]
    return sum(rest, total)


class Matches(NamedTuple):
    first: Indices
    """For each row, the earliest that it matches. A collision of hashes can only hide a match."""
    hashes: NDArray[np.uint64]
    """The same for matching rows in any table, and rarely for others."""


def equal_rows(rows: Rows) -> Matches:
    """Group the equal ones among rows that are in lowest terms."""
    mixed = (rows.numerators % _PRIME).astype(np.uint64) * _MIXERS[0]
    mixed += rows.symbols.astype(np.uint64)
    for mixer in _MIXERS[1:]:
        mixed *= mixer
        mixed ^= mixed >> np.uint64(29)
    hashes = reduce_runs(np.add, mixed, rows.starts, 0)
    hashes += (rows.denominators % _PRIME).astype(np.uint64)

    order = np.argsort(hashes)
    is_new = np.ones(len(rows) + 1, bool)
    is_new[1:-1] = np.diff(hashes[order]) != 0
    runs = np.flatnonzero(is_new)
    first = np.empty(len(rows), np.int64)
    first[order] = np.repeat(reduce_runs(np.minimum, order, runs, 0), np.diff(runs))
    if len(later := np.flatnonzero(first != np.arange(len(rows)))):
        mistaken = later[~rows.take(later).equal(rows.take(first[later]))]
        first[mistaken] = mistaken
    return Matches(first, hashes)
