"""Check that weighted sums of forms vanish, many at a time, as one product of exact arrays."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import compress, pairwise

import numpy as np

from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, add_into
from solvers.kernel.integers import Indices, Integers, integers, times
from solvers.kernel.lists import chunks, compact, starts_of
from solvers.kernel.model import Model
from solvers.kernel.node_table import NodeTable
from solvers.kernel.rational import ONE, Q
from solvers.kernel.rows import Rows
from stationarity.exact.check.outcome import Invalid, require

_STORED, _SYMBOL, _FORM = range(3)  # a source is 3 * index + kind
_FEW_TERMS = 200  # below this, dictionaries beat the fixed cost of arrays
_BATCH_TERMS = 1 << 15  # that wait in lists
_CHUNK_NONZEROS = 1 << 17  # between looks at the deadline


class Sums:
    """Names forms by numbers, their sources, so that those of a large model stay in its arrays."""

    def __init__(self, model: Model, deadline: Deadline) -> None:
        self._nodes, self._deadline = model.nodes, deadline
        self._forms: list[Form] = []
        self._sources: dict[int, range] = {}
        self._definitions = array("q")  # four numbers for each term
        self._clear()

    def _clear(self) -> None:
        self._terms: list[int] = []
        self._weights: list[Q] = []
        self._starts = [0]
        self._lemmas: list[int] = []

    def form(self, form: Form) -> int:
        self._forms.append(form)
        return 3 * len(self._forms) - 3 + _FORM

    @staticmethod
    def symbol(symbol: int) -> int:
        return 3 * symbol + _SYMBOL

    def node(self, symbol: int) -> range:
        """The sources of a node's forms; none if there is no such node."""
        if symbol not in self._sources:
            first = stop = 0
            if isinstance(nodes := self._nodes, NodeTable):
                place = bisect_left(nodes.symbols.data, symbol)
                if place < len(nodes.symbols) and nodes.symbols.item(place) == symbol:
                    first, stop = 3 * nodes.starts.item(place), 3 * nodes.starts.item(place + 1)
            else:
                first = 3 * len(self._forms) + _FORM
                self._forms.extend(nodes.get(symbol, ()))
                stop = 3 * len(self._forms)
            self._sources[symbol] = range(first, stop, 3)
        return self._sources[symbol]

    def term(self, first: int, first_sign: int, second: int, second_sign: int) -> int:
        """A number for the signed sum of two sources. The sign 0 leaves one out."""
        self._definitions.extend((first, first_sign, second, second_sign))
        return len(self._definitions) // 4 - 1

    def claim_zero(self, lemma: int, terms: list[int], weights: Iterable[Q]) -> None:
        """Note a sum. It is not checked before `settle`."""
        self._terms += terms
        self._weights += weights
        self._starts.append(len(self._terms))
        self._lemmas.append(lemma)

    @property
    def is_full(self) -> bool:
        return len(self._terms) >= _BATCH_TERMS

    def settle(self) -> None:
        """Check the sums that were noted."""
        sizes = self._sizes_in_arrays() if len(self._terms) > _FEW_TERMS else self._sizes_in_forms()
        for lemma in compress(self._lemmas, sizes):
            raise Invalid(f"lemma {lemma}: the rows do not sum to 0 < 0")
        self._clear()

    def _sizes_in_forms(self) -> Iterator[int]:
        """How many symbols are left in each sum."""
        for first, stop in pairwise(self._starts):
            self._deadline.check()
            total: Form = {}
            for term, weight in zip(
                self._terms[first:stop], self._weights[first:stop], strict=True
            ):
                for place in (4 * term, 4 * term + 2):
                    source, sign = self._definitions[place : place + 2]
                    if sign:
                        add_into(total, weight if sign > 0 else -weight, self._form_of(source))
            yield len(total)

    def _form_of(self, source: int) -> Form:
        index, kind = divmod(source, 3)
        if kind == _STORED and isinstance(self._nodes, NodeTable):
            return self._nodes.rows[index]
        return self._forms[index] if kind == _FORM else {index: ONE}

    def _sizes_in_arrays(self) -> Iterator[int]:
        terms = np.frombuffer(self._definitions, np.int64).reshape(-1, 4)[self._terms].ravel()
        sources, places = compact(terms[::2])
        forms = self._rows_of(sources)
        above, below = _fractions(self._weights)
        weights = Rows.from_fractions(
            2 * np.array(self._starts), places, times(above.repeat(2), terms[1::2]), below.repeat(2)
        )
        nonzeros_before = starts_of(forms.lengths[weights.symbols])[weights.starts]
        for span in chunks(nonzeros_before, _CHUNK_NONZEROS):
            self._deadline.check()
            yield from (weights.between(*span) @ forms).lengths.tolist()

    def _rows_of(self, sources: Indices) -> Rows:
        indices, kinds = np.divmod(sources, 3)
        forms = [self._forms[index] for index in indices[kinds == _FORM].tolist()]
        symbols = set[int]().union(*forms)
        fits = min(symbols, default=0) >= 0 and max(symbols, default=0) < 2**63
        require(fits, "a form has a symbol that cannot exist")
        parts = [Rows.units(indices[kinds == _SYMBOL]), Rows.of(forms)]
        if isinstance(self._nodes, NodeTable):
            parts.insert(0, self._nodes.rows.take(indices[kinds == _STORED]))
        return Rows.stack(*parts).take(np.argsort(np.argsort(kinds, kind="stable")))


def _fractions(values: list[Q]) -> tuple[Integers, Integers]:
    """Numerators and denominators. Lemmas share their numbers, so each object is read once."""
    identities = np.fromiter(map(id, values), np.uint64, len(values))
    _, firsts, places = np.unique(identities, return_index=True, return_inverse=True)
    distinct = [values[first] for first in firsts.tolist()]
    above = integers([value.numerator for value in distinct])
    return above[places], integers([value.denominator for value in distinct])[places]
