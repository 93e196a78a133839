"""Check a proof that a model has no descent. Nothing here is shared with the engines' search.

Merges replace abs(c z) by abs(c) abs(z), which keeps the function. It is then written as a sum of
goals, and has no descent if no goal is ever negative. So suppose that a goal is negative at some
point. That point gives every node a value and every Boolean a truth value. A lemma's clause is true
there: if all its literals were false, its rows would all hold, yet positive multiples of them sum
to 0 < 0. A step's clause follows from earlier ones by unit propagation, so it is true as well. But
the last clause is empty, and so false: there is no such point. `certificate` lists the other parts.
"""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib import import_module
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, combination
from solvers.kernel.integers import Indices, reduce_runs, times
from solvers.kernel.lists import (
    Lists,
    chunks,
    compact,
    gather,
    joined,
    owners_of,
    positions_in,
    starts_of,
)
from solvers.kernel.model import Model, NodeTable
from solvers.kernel.proof import (
    Clause,
    Lemma,
    Merge,
    Merges,
    Proof,
    Refutation,
    Row,
    Step,
    Steps,
    Weights,
)
from solvers.kernel.rational import ONE, ZERO, Q
from solvers.kernel.rows import Rows, fractions
from stationarity.exact.check import Invalid, require
from stationarity.exact.check.certificate import KINDS

_BATCH_TERMS = 1 << 15  # that wait in lists
_CHUNK_NONZEROS = 1 << 17  # between looks at the deadline
_MERGED_NONZEROS = 1 << 21  # the same for merges, which cost less
_FEW_HINTS = 500  # below this, sets beat the fixed cost of arrays
_CHUNK_HINTS, _CHUNK_LITERALS = 1 << 17, 1 << 16  # so that the temporaries stay in the cache
_MOST_LITERALS = 1 << 24  # at once; a longer step is left to the rule, which needs no memory
_TABLE_CELLS = 1 << 24  # of steps by variables; a larger table gives way to sorting


def check_proof(model: Model, proof: Proof, deadline: Deadline) -> None:
    model = apply_merges(model, proof.merges, deadline)
    whole = combination((ONE, part.goal) for part in proof.parts)
    require(whole == model.output, "the proof is for another function")
    if refutations := [part for part in proof.parts if isinstance(part, Refutation)]:
        _check_refutations(model, refutations, deadline)
    for part in proof.parts:
        if not isinstance(part, Refutation):
            names = [name for name, kind in KINDS.items() if type(part) is kind]
            require(bool(names), f"a {type(part).__name__} is not a kind of part")
            rule = import_module(f"stationarity.exact.check.{names[0]}")
            rule.check(summand(model, part.goal, deadline), part, deadline)


def summand(model: Model, goal: Form, deadline: Deadline) -> Model:
    deadline.check()
    known = all(0 <= s < model.dimension or s in model.nodes for s in goal)
    require(known, "a goal uses an unknown symbol")
    return model.with_output(goal)


def apply_merges(model: Model, merges: Sequence[Merge], deadline: Deadline) -> Model:
    """The same function without the merged nodes: if z = c w, then abs(z) = abs(c) abs(w).

    All merged nodes are replaced at once, and the claims compared afterwards. That is no circle: a
    claim is about a node and an earlier one, whose forms hold only earlier nodes still, and so the
    claims hold by induction on the node.
    """
    if not merges:
        return model
    if not isinstance(merges, Merges):
        named = chain.from_iterable((m.node, m.into) if m.factor else (m.node,) for m in merges)
        require(all(0 <= node < 2**63 for node in named), "a merge names a node that cannot exist")
    table, held = model.table, Merges.of(merges)
    order = np.argsort(held.nodes, kind="stable")
    nodes, targets = held.nodes[order], held.targets.take(order)
    real = table.symbols[:-1]  # the last is the output
    merged, kept = positions_in(real, nodes), positions_in(real, targets.symbols)
    require(bool((merged >= 0).all()), "a merge names a node that does not exist")
    counts, is_switch = np.bincount(merged, minlength=len(real)), table.sizes[:-1] == 1
    require(bool(counts.max() == 1), "a node is merged twice")
    require(bool(is_switch[merged].all()), "a merged node is a maximum")
    is_earlier = (kept >= 0).all() and (targets.symbols < nodes[targets.owners]).all()
    usable = is_earlier and is_switch[kept].all() and not counts[kept].any()
    require(bool(usable), "a node is not merged into an earlier absolute value that remains")

    replacements, pieces = targets.with_numerators(np.abs(targets.numerators)), []
    for span in chunks(table.rows.starts, max(_MERGED_NONZEROS, len(nodes))):
        deadline.check()
        pieces.append(table.rows.between(*span).substituted(nodes, replacements))
    rows = Rows.stack(*pieces)
    deadline.check()
    holds = rows.take(table.starts[merged]).equal(targets.with_symbols(table.starts[kept]) @ rows)
    require(bool(holds.all()), f"the merge of node {nodes[holds.argmin()]} does not hold")
    left = np.delete(np.arange(len(table)), merged)
    return Model.from_table(
        model.dimension, NodeTable(table.symbols, table.starts, rows).take(left)
    )


def _check_refutations(model: Model, parts: list[Refutation], deadline: Deadline) -> None:
    forms = [f for part in parts for f in (part.goal, *part.booleans) if isinstance(f, dict)]
    sums = _Sums(NodeTable.of(model.nodes), forms, deadline)
    for part in parts:
        rules = _Rules(sums, part)
        for number, lemma in enumerate(part.lemmas, 1):
            deadline.check()
            try:
                rules.check(number, lemma)
            except Invalid as error:
                raise Invalid(f"lemma {number}: {error}") from None
            if len(sums.weights) >= _BATCH_TERMS:
                sums.settle()
    sums.settle()
    for part in parts:
        check_steps([lemma.clause for lemma in part.lemmas], part.steps, deadline)


class _Rules:
    """Checks lemmas in order, but for their sums, which go to `sums`.

    A lemma with one literal is a fact that later ones may use.
    """

    def __init__(self, sums: "_Sums", part: Refutation) -> None:
        self._sums = sums
        self._goal = sums.places[id(part.goal)]
        self._facts: set[int] = set()
        self._atoms: dict[int, int] = {}
        self._switches: dict[int, int] = {}
        self._meanings: dict[Row, tuple[array[int], bool, int | None]] = {}
        for number, meaning in enumerate(part.booleans, 1):
            if isinstance(meaning, dict):
                self._atoms[number] = sums.places[id(meaning)]
            else:
                # With a third arm, the larger of the first two need not be the node's value.
                require(self._arm_count(meaning) == 2, f"Boolean {number} needs a two-armed node")
                self._switches[meaning] = number

    def check(self, number: int, lemma: Lemma) -> None:
        clause, cases, split = lemma
        count = 1 if split is None else self._arm_count(split)
        require(len(cases) == count, "it does not cover every case")
        false = set(clause)
        for case, weights in enumerate(cases):
            terms = self._terms(weights, false, ("ceiling", split, case))
            self._sums.claim_zero(number, terms, weights.values())
        if len(clause) == 1:
            self._facts.add(clause[0])

    def _terms(self, weights: Weights, false: set[int], granted: object) -> "array[int]":
        """`granted` is the row by which this case of a split takes an arm for the node's value."""
        terms, any_strict, meanings = array("q"), False, self._meanings
        for row, weight in weights.items():
            if weight <= ZERO:
                raise Invalid("a multiplier is not positive")
            if (meaning := meanings.get(row)) is None:
                pairs, strict, needs = self._meaning(row)
                meaning = meanings[row] = array("q", pairs), strict, needs
            term, strict, needs = meaning
            holds = needs is None or (needs and (-needs in false or needs in self._facts))
            if not holds and row != granted:
                raise Invalid(f"the row {row[0]} {row[1]} is used without its literal")
            terms += term
            any_strict |= strict
        require(any_strict, "the rows do not sum to 0 < 0")
        return terms

    def _meaning(self, row: Row) -> tuple[tuple[int, int, int, int], bool, int | None]:
        """A row as two places with their signs, whether it is strictly below 0, and its literal.

        The literal is None if the row always holds, and 0, never true, if its node has no Boolean.
        """
        kind, index, arm = row
        if kind == "goal":
            return (self._goal, 1, self._goal, 0), True, None
        if kind == "atom":
            require(abs(index) in self._atoms, "a row names an unknown atom")
            atom = self._atoms[abs(index)]
            return (atom, 1 if index > 0 else -1, atom, 0), index > 0, index
        switch = self._switches.get(index, 0)
        if kind == "sign":
            second, sign = self._arm(index, 1)
            return (*self._arm(index, 0), second, -sign), True, -switch
        (place, sign), (value, _) = self._arm(index, arm), self._sums.node(index)
        if kind == "floor":
            return (place, sign, value, -1), False, None
        require(kind == "ceiling", "a row has an unknown kind")
        return (place, -sign, value, 1), False, -switch if arm else switch

    def _arm_count(self, node: int) -> int:
        forms = len(self._sums.node(node)[1])
        require(forms > 0, "it names a node that does not exist")
        return max(2, forms)

    def _arm(self, node: int, arm: int) -> tuple[int, int]:
        """Its place and its sign."""
        require(0 <= arm < self._arm_count(node), "it names an arm that does not exist")
        _, forms = self._sums.node(node)
        return (forms[arm], 1) if len(forms) > 1 else (forms[0], -1 if arm else 1)


class _Sums:
    """Checks that weighted sums of forms vanish, many at a time, as one product of exact arrays.

    Forms are named by their places in one table: the nodes' forms, their values, and the proof's.
    """

    def __init__(self, nodes: NodeTable, forms: list[Form], deadline: Deadline) -> None:
        symbols = set[int]().union(*forms)
        fits = min(symbols, default=0) >= 0 and max(symbols, default=0) < 2**63
        require(fits, "a form has a symbol that cannot exist")
        self._table = Rows.stack(nodes.rows, Rows.units(nodes.symbols), Rows.of(forms))
        self._nodes, self._deadline = nodes, deadline
        self._found: dict[int, tuple[int, range]] = {}
        self.places = {id(f): place for place, f in enumerate(forms, len(self._table) - len(forms))}
        self._clear()

    def _clear(self) -> None:
        self._terms, self.weights = array("q"), list[Q]()
        self._starts, self._lemmas = [0], list[int]()

    def node(self, symbol: int) -> tuple[int, range]:
        """The places of a node's value and of its forms, which are none if it does not exist."""
        if symbol not in self._found:
            symbols, starts = self._nodes.symbols.data, self._nodes.starts.data
            position = bisect_left(symbols, symbol)
            exists = position < len(symbols) and symbols[position] == symbol
            forms = range(starts[position], starts[position + 1]) if exists else range(0)
            self._found[symbol] = starts[-1] + position, forms
        return self._found[symbol]

    def claim_zero(self, lemma: int, terms: "array[int]", weights: Iterable[Q]) -> None:
        """Note a sum for `settle`. A weight has four numbers: two places, each with its sign."""
        self._terms += terms
        self.weights += weights
        self._starts.append(len(self.weights))
        self._lemmas.append(lemma)

    def settle(self) -> None:
        places, signs = np.array(self._terms, np.int64).reshape(-1, 2).T
        above, below = (part.repeat(2) for part in fractions(self.weights))
        sums = Rows.from_fractions(2 * np.array(self._starts), places, times(above, signs), below)
        sizes = self._table.starts[sums.symbols + 1] - self._table.starts[sums.symbols]
        for first, stop in chunks(starts_of(sizes)[sums.starts], _CHUNK_NONZEROS):
            self._deadline.check()
            for wrong in np.flatnonzero((sums.between(first, stop) @ self._table).lengths):
                raise Invalid(f"lemma {self._lemmas[first + wrong]}: the rows do not sum to 0 < 0")
        self._clear()


def check_steps(lemmas: list[Clause], steps: Sequence[Step], deadline: Deadline) -> None:
    """Reverse unit propagation with hints, as in LRAT. Clauses count from 1, lemmas first.

    `_check_step` is the rule. A SAT solver writes millions of hints, all of one regular shape, so
    `_Screen` passes such steps in arrays, and leaves the others to the rule.
    """
    try:
        held = Steps.of(steps)
        clauses = joined([Lists.of([(), *lemmas]), held.clauses])
    except OverflowError:
        raise Invalid("a literal or a hint is beyond 64 bits") from None
    places: Iterable[int] = range(len(held))
    if len(held.hints.items) > _FEW_HINTS:
        places = _Screen(clauses, held.hints).doubtful(deadline)
    literals_of = cache(lambda number: frozenset(clauses[number]))
    for place in places:
        deadline.check()
        _check_step(literals_of, len(lemmas) + 1 + place, held.hints[place])
    require(len(clauses) > 1 and not clauses[-1], "the proof does not end in the empty clause")


def _check_step(literals_of: Callable[[int], frozenset[int]], number: int, hints: Clause) -> None:
    if not hints or min(hints) < 1 or max(hints) >= number:
        raise Invalid(f"step {number}: a hint names no earlier clause")
    false = set(literals_of(number))
    for hint in hints:
        undecided = literals_of(hint) - false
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
            (keys, own), table = np.split(places, [len(keys)]), np.empty(len(distinct), bool)
        is_positive = self._is_positive.take(positions)
        table[keys] = is_positive
        table[own] = ~self._is_positive[self._starts[first] : self._starts[stop]]
        trues = np.flatnonzero(table.take(keys) == is_positive)
        wanted = np.ones(len(hints.items), np.int64)
        wanted[bounds[1:][hints.lengths > 0]] = 0
        is_right = np.diff(trues.searchsorted(starts)) == wanted
        return reduce_runs(np.logical_and, is_right[::-1], hints.starts, False)
