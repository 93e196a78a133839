"""Recover the and/or structure of the goal "output < 0" from bare forms.

Take the goal A + b t < 0 at a node t. For b > 0 it holds when A + b arm < 0 for every arm of t,
and for b < 0 when it holds for one. Those are its children. Peeling the topmost node again and
again undoes the maxima of which a function was built, even where they are spelled with absolute
values, because the terms of the other arm then cancel. All goals of one depth are peeled in one
wave of array operations. Where nothing cancels, peeling would only double the goals, and stops.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from solvers.engines.normalise import lines
from solvers.engines.search.clauses.terms import (
    MOST_FAILURES,
    TermSum,
    multiple_of,
    nonnegative_terms,
)
from solvers.kernel.array_types import Mask
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form
from solvers.kernel.integers import Indices, Integers, reduce_runs
from solvers.kernel.lists import gather, owners_of, starts_of
from solvers.kernel.model import Model
from solvers.kernel.rational import ONE, Q
from solvers.kernel.rows import Rows

ROOT = 0
NO_NODE = -1
_FEW_NODES = 3  # this many may be peeled although nothing cancels
_GROWTH = 16  # all goals together hold at most this many times the model's nonzeros


@dataclass(frozen=True, eq=False)
class Goals:
    """The claims forms[g] < 0. Equal ones, up to scale, are mostly one goal.

    A peeled goal has one edge for each arm of its node, from edge_starts[g] on. A goal is a *fact*
    if it follows from the root through goals that need all their children; `reason` is then the
    edge that leads to it.
    """

    forms: Rows
    is_flat: Mask
    """Whether the goal holds no nested node."""
    node: Indices
    needs_all: Mask
    is_fact: Mask
    reason: Indices
    depth: Indices
    edge_starts: Indices
    child: Indices
    leads: tuple[Integers, Integers]
    """For each edge, the first coefficient of A + b arm, as a fraction."""
    terms: TermSum | None
    """If the root is a sum that does not peel: its bounded terms, which are the next goals."""
    _made: dict[int, Form] = field(default_factory=dict)

    def form(self, goal: int) -> Form:
        if goal not in self._made:
            self._made[goal] = self.forms[goal]
        return self._made[goal]

    def edges(self, goal: int) -> range:
        return range(self.edge_starts.item(goal), self.edge_starts.item(goal + 1))

    def parent(self, edge: int) -> int:
        return bisect_right(self.edge_starts.data, edge) - 1

    def factor(self, edge: int) -> Q:
        """A + b arm is this factor times the child's form."""
        if not (lead := self.leads[0].item(edge)):
            return ONE
        child, forms = self.child.item(edge), self.forms
        above = lead * forms.denominators.item(child)
        return Q(above, self.leads[1].item(edge) * forms.numerators.item(forms.starts.item(child)))

    def weight(self, goal: int) -> Q:
        """The b of a peeled goal."""
        forms, ends = self.forms, (self.forms.starts.item(goal), self.forms.starts.item(goal + 1))
        entry = bisect_left(forms.symbols.data, self.node.item(goal), *ends)
        return Q(forms.numerators.item(entry), forms.denominators.item(goal))


class _Split(NamedTuple):
    """What one wave makes of its goals."""

    is_flat: Mask
    node: Indices
    needs_all: Mask
    arms: Indices
    children: Rows


def peel(model: Model, deadline: Deadline) -> Goals:
    goals = _peel(model, None, deadline)
    is_stuck = goals.node[ROOT] == NO_NODE and not goals.is_flat[ROOT]
    if not is_stuck or (terms := nonnegative_terms(model, deadline)) is None:
        return goals
    goals = _peel(model, terms, deadline)
    shares = [_share(goals, goal, terms.rest) for goal in range(1, len(terms.terms) + 1)]
    if min(shares) == 1:
        return goals
    weighed = [term._replace(share=s) for term, s in zip(terms.terms, shares, strict=True)]
    return _peel(model, terms._replace(terms=weighed), deadline)


def _share(goals: Goals, goal: int, rest: Form) -> Q:
    """The share of -rest at which the term of a goal levels off; 1 if it is not light.

    On a piece where the term is -s rest, the goal rest + term < 0 peels to (1 - s) rest < 0.
    """
    shares, pending, seen = [], [(goal, ONE)], {goal}
    for parent, scale in pending:
        for edge in goals.edges(parent):
            child, factor = goals.child.item(edge), scale * goals.factor(edge)
            if (multiple := multiple_of(goals.form(child), rest)) is not None:
                shares.append(1 - factor * multiple)
            elif child not in seen:
                seen.add(child)
                pending.append((child, factor))
    share = max(shares, default=ONE)
    return share if share * MOST_FAILURES >= 1 and share < 1 else ONE


def _peel(model: Model, terms: TermSum | None, deadline: Deadline) -> Goals:
    given = [] if terms is None else terms.goals()
    peeler = _Peeler(model, given)
    is_fact = np.array([True, *(term.share == 1 for term in (terms.terms if terms else ()))])
    reason = np.full(len(is_fact), -1)
    columns, edges = [], 0
    while len(wave := peeler.waves[-1]):
        deadline.check()
        split = peeler.split(wave)
        children = split.children
        child, fresh = peeler.number(children)
        leads = np.append(children.numerators, 0)[children.starts[:-1]] * (children.lengths > 0)
        columns.append((*split[:4], is_fact, reason, child, leads, children.denominators))
        is_fact = np.repeat(is_fact & split.needs_all, split.arms)[fresh]
        reason, edges = edges + fresh, edges + len(children)
    is_flat, node, needs_all, arms, is_fact, reason, child, *fractions = (
        np.concatenate(column) for column in zip(*columns, strict=True)
    )
    return Goals(
        forms=Rows.stack(*peeler.waves),
        is_flat=is_flat,
        node=node,
        needs_all=needs_all,
        is_fact=is_fact,
        reason=reason,
        depth=np.repeat(np.arange(len(peeler.waves)), list(map(len, peeler.waves))),
        edge_starts=starts_of(arms),
        child=child,
        leads=(fractions[0], fractions[1]),
        terms=terms,
    )


class _Peeler:
    def __init__(self, model: Model, given: list[Form]) -> None:
        self._table = table = model.table
        self._dimension = model.dimension
        self._is_nested = ~table.flat(model.dimension)
        self._is_nested[-1] = False  # a variable has the position -1
        self._weights = np.diff(table.rows.starts[table.starts])
        self._budget = _GROWTH * (len(table.rows.symbols) + sum(map(len, given)))
        # The rest shifts a bounded term, which then gives no clause over its switches' signs.
        self._peels_to_linear = bool(given)
        root = table.rows.between(len(table.rows) - 1, len(table.rows))
        self.waves = [Rows.stack(root, Rows.of(given)) if given else root]
        self._firsts = [0, 1 + len(given)]  # the first goal of each wave, and of the next
        self._known: dict[int, int] = {}  # goals by the hash of their line

    def split(self, goals: Rows) -> _Split:
        positions = self._table.positions(goals.symbols)
        is_nested = self._is_nested[positions]
        is_flat = goals.tally(is_nested) == 0
        # Neighbouring clauses can collapse their maximum to a plain convex switch.
        is_open = (positions >= 0) & ((goals.numerators > 0) | self._peels_to_linear)
        is_candidate = is_nested | (is_open & np.repeat(is_flat, goals.lengths))
        candidates = goals.tally(is_candidate)
        chosen = np.flatnonzero((candidates > 0) & (~is_flat | (candidates <= _FEW_NODES)))
        entries = np.flatnonzero(is_candidate)[np.cumsum(candidates)[chosen] - 1]
        sizes = self._table.starts[positions[entries] + 1] - self._table.starts[positions[entries]]
        arms = np.maximum(2, sizes)

        costs = arms * (goals.lengths[chosen] - 1) + self._weights[positions[entries]]
        fits = costs <= self._budget
        fits &= np.cumsum(costs * fits) <= self._budget
        chosen, entries, arms = chosen[fits], entries[fits], arms[fits]
        children, rests = self._children(goals, chosen, entries, positions[entries], arms)
        is_worthwhile = candidates[chosen] <= _FEW_NODES
        if not is_worthwhile.all():
            is_worthwhile |= self._terms_cancel(children, rests, arms)
        if not is_worthwhile.all():
            children = children.take(np.flatnonzero(np.repeat(is_worthwhile, arms)))
            chosen, entries, arms = (a[is_worthwhile] for a in (chosen, entries, arms))
        self._budget -= len(children.symbols)

        node, needs_all = np.full(len(goals), NO_NODE), np.zeros(len(goals), bool)
        all_arms = np.zeros(len(goals), np.int64)
        node[chosen], all_arms[chosen] = goals.symbols[entries], arms
        needs_all[chosen] = goals.numerators[entries] > 0
        return _Split(is_flat, node, needs_all, all_arms, children)

    def _children(
        self, goals: Rows, chosen: Indices, entries: Indices, nodes: Indices, arms: Indices
    ) -> tuple[Rows, Rows]:
        """A + b arm for each arm of each chosen goal; and each goal's A."""
        if not len(chosen):
            return goals.between(0, 0), goals.between(0, 0)
        is_kept = np.ones(len(goals.symbols), bool)
        is_kept[entries] = False
        rests = goals.where(is_kept).take(chosen)
        starts, places = gather(self._table.starts, nodes)
        own = self._table.rows.take(places)
        parents = owners_of(starts_of(arms))
        arm = np.arange(len(parents)) - starts_of(arms)[parents]
        is_negated = arm >= np.diff(starts)[parents]  # the second arm of an absolute value
        factors = goals.numerators[entries][parents] * np.where(is_negated, -1, 1)
        below = rests.denominators[parents]
        if not len(rests.symbols) and not is_negated.any():
            return own.scaled(factors, below), rests
        picks = np.column_stack([parents, len(rests) + starts[parents] + arm - is_negated])
        numerators = np.column_stack([below, factors])
        weights = Rows(2 * np.arange(len(parents) + 1), picks.ravel(), numerators.ravel(), below)
        return weights @ Rows.stack(rests, own), rests

    def _terms_cancel(self, children: Rows, rests: Rows, arms: Indices) -> Mask:
        """Whether at most one child holds a nested node, or each that does has lost a term."""
        starts = starts_of(arms)
        is_unfinished = children.tally(self._is_nested[self._table.positions(children.symbols)]) > 0
        parents = owners_of(starts)
        has_lost = children.lengths < rests.lengths[parents]
        if len(unsure := np.flatnonzero(is_unfinished & ~has_lost)):
            before, after = rests.take(parents[unsure]), children.take(unsure)
            has_lost[unsure] = before.tally(after.find(before.owners, before.symbols) < 0) > 0
        unfinished = reduce_runs(np.add, is_unfinished.astype(np.int64), starts, 0)
        stuck = reduce_runs(np.logical_or, is_unfinished & ~has_lost, starts, False)
        return np.asarray((unfinished <= 1) | ~stuck)

    def number(self, children: Rows) -> tuple[Indices, Indices]:
        """The goal of each child, and the children that are new goals and form the next wave.

        Only goals that have children of their own or get a Boolean are worth finding again: those
        that end in a nested node, and those with no node at all.
        """
        ends = np.append(children.symbols, -1)[children.starts[1:] - 1]
        is_sought = self._is_nested[self._table.positions(ends)] | (ends < self._dimension)
        sought = np.flatnonzero(is_sought & (children.lengths > 0))
        same, goal = np.arange(len(children)), np.full(len(children), -1)
        distinct, keys = sought, list[int]()
        if len(sought):
            rows = children if len(sought) == len(children) else children.take(sought)
            first, hashes = lines(rows, any_sign=False)
            same[sought] = sought[first]
            is_first = first == np.arange(len(first))
            distinct, keys = sought[is_first], hashes[is_first].tolist()
        for place in np.flatnonzero(list(map(self._known.__contains__, keys))).tolist():
            earlier = self._known[keys[place]]
            if (multiple_of(children[distinct[place]], self._form(earlier)) or 0) > 0:
                goal[distinct[place]] = earlier
        fresh = np.flatnonzero((same == np.arange(len(children))) & (goal < 0))
        goal[fresh] = self._firsts[-1] + np.arange(len(fresh))
        self._known.update(zip(keys, goal[distinct].tolist(), strict=True))
        self.waves.append(children if len(fresh) == len(children) else children.take(fresh))
        self._firsts.append(self._firsts[-1] + len(fresh))
        return goal[same], fresh

    def _form(self, goal: int) -> Form:
        wave = bisect_right(self._firsts, goal) - 1
        return self.waves[wave][goal - self._firsts[wave]]
