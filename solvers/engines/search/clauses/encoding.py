"""Turn peeled goals into proven clauses.

A goal that needs all its children implies each of them, and one that needs any implies their
disjunction. A flat goal often gives a clause over the signs of its switches. On the paper's
instances, those are the clauses of the formula. Each clause is a lemma with its multipliers, so a
missed one costs only time.

Facts, which hold wherever the root does, need no Boolean in the SAT solver. Their sign clauses are
read in arrays, and a lemma for one is proved only once a refutation has used it. Every other goal
gets a Boolean and its lemmas as soon as a parent needs it.
"""

from itertools import islice, product
from typing import NamedTuple

import numpy as np

from solvers.engines.ledger import Ledger, term_rows
from solvers.engines.normalise import lines
from solvers.engines.search.clauses.peel import NO_NODE, ROOT, Goals
from solvers.engines.search.clauses.terms import TermBounds
from solvers.exact.linalg import Span, express, ratio
from solvers.exact.simplex import cone_membership
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, plus
from solvers.kernel.integers import Indices, reduce_runs
from solvers.kernel.lists import Lists, compact, gather, owners_of
from solvers.kernel.model import Model
from solvers.kernel.proof import GOAL, Row, Weights
from solvers.kernel.rational import ONE, ZERO, Q
from solvers.kernel.rows import Rows

_STRIDE = 3  # depths from one fact with an atom to the next: atoms near the root are long
_MOST_PAIRS = 400  # of leaves that face each other across one line; LPs find any others
_WIDEST_ABSORPTION = 16  # alternatives; each costs an exact LP over the others
_WIDEST_DENSE_CLAUSE = 64  # switches; beyond this, sparse elimination beats an echelon form


class Encoding:
    """The clauses of some goals: `sign_clauses`, and the lemmas that it puts into the ledger."""

    def __init__(self, ledger: Ledger, goals: Goals, deadline: Deadline) -> None:
        self._ledger, self._model, self._deadline = ledger, ledger.model, deadline
        self.goals = goals
        self.literals: dict[int, int] = {ROOT: 0}
        self._options: dict[int, list[int]] = {}
        self._pending: list[int] = []
        self._open_leaves: list[int] = []
        is_leaf = goals.node == NO_NODE
        self.fact_leaves = np.flatnonzero(goals.is_fact & is_leaf)

        booleans = self._number_switches(np.flatnonzero(is_leaf | goals.is_flat))
        if goals.terms is not None:
            bounds = TermBounds(ledger, goals.terms, deadline)
            self.literals.update(enumerate(bounds.atoms, ROOT + 1))
            self._pending += [goal for goal in self.literals if not goals.is_fact[goal]]
        flat_facts = np.flatnonzero(goals.is_fact & goals.is_flat & is_leaf)
        self._read = sign_clauses(self._model, goals.forms.take(flat_facts))
        self._clause_goals = flat_facts[self._read.goals]
        nodes = self._read.clauses.items
        literals = np.sign(nodes) * booleans[np.abs(nodes) - 1]
        self.sign_clauses = Lists(self._read.clauses.starts, literals)
        for goal in flat_facts[self._read.unread].tolist():
            self._derive_clause(goal)

        # The search for a direction starts at the facts that leave a choice.
        self._starts = np.flatnonzero(goals.is_fact & ~is_leaf & ~goals.needs_all).tolist()
        for goal in self._starts:
            self._require_one(goal)
        is_forced = (goals.is_fact & goals.needs_all)[owners_of(goals.edge_starts)]
        for edge in np.flatnonzero(is_forced & ~goals.is_fact[goals.child]).tolist():
            self._require_arm(edge)
            self._starts.append(goals.child.item(edge))
        while self._pending:
            self._encode(self._pending.pop())
        if goals.terms is None:
            linear = self.linear_among(np.append(self.fact_leaves, self._open_leaves).astype(int))
            self._exclude_opposites(linear.tolist(), {}, GOAL)
        else:
            self._exclude_opposites(self.leaves, goals.terms.rest, bounds.rest)

    @property
    def leaves(self) -> list[int]:
        return self.fact_leaves.tolist() + self._open_leaves

    def chosen_leaves(self, true: set[int]) -> list[int]:
        """Leaves that are true in an assignment, and with `fact_leaves` imply the root."""
        pending = list(dict.fromkeys(self._starts))
        reached, leaves = set(pending), []
        for goal in pending:
            if goal not in self._options:
                leaves.append(goal)
                continue
            options = self._options[goal]
            if not self.goals.needs_all[goal]:
                options = [next(child for child in options if self.literals[child] in true)]
            for child in options:
                if child not in reached and not self.goals.is_fact[child]:
                    reached.add(child)
                    pending.append(child)
        return leaves

    def premise(self, goal: int) -> Row:
        return GOAL if goal == ROOT else ("atom", self._literal(goal), 0)

    def prove_sign_clause(self, index: int) -> int:
        """The lemma for one of `sign_clauses`. It may leave out literals that facts refute."""
        return self._prove_by_terms(self._clause_goals.item(index), self._read.slopes[index])

    def _number_switches(self, goals: Indices) -> Indices:
        """Give the goals' switches Booleans, in the order of their variables as in a formula.

        Returns each node's Boolean, by its position.
        """
        table = self._model.table
        is_used = np.zeros(len(table), bool)
        is_used[table.positions(self.goals.forms.take(goals).symbols)] = True
        used = np.flatnonzero((is_used & table.flat(self._model.dimension))[:-1])
        variables = np.append(table.rows.symbols, 0)[table.rows.starts[table.starts[used]]]
        used = used[np.argsort(variables, kind="stable")]
        self._ledger.add_switches(table.symbols[used].tolist())
        self.switch_positions = used
        booleans = np.zeros(len(table), np.int64)
        booleans[used] = np.arange(1, len(used) + 1)
        return booleans

    def _literal(self, goal: int) -> int:
        """The Boolean of a goal. A new one is proved if it is a fact, and else awaits encoding."""
        goals, missing = self.goals, list[int]()
        while goal not in self.literals and goals.is_fact[goal]:
            if not missing or goals.depth.item(goal) % _STRIDE == 0:
                missing.append(goal)
            goal = goals.parent(goals.reason.item(goal))
        for goal in reversed(missing):
            rows = self._rows_for(goal)
            self.literals[goal] = self._ledger.atom(goals.form(goal))
            self._ledger.prove(rows | {self._denied(goal): ONE})
        if goal not in self.literals:
            self.literals[goal] = self._ledger.atom(goals.form(goal))
            self._pending.append(goal)
        return self.literals[goal]

    def _rows_for(self, goal: int) -> Weights:
        """Rows that sum to a goal's form. A fact without a Boolean takes an ancestor's."""
        goals, rows, scale = self.goals, Weights(), ONE
        while goal not in self.literals and goals.is_fact[goal]:
            edge = goals.reason.item(goal)
            goal, scale = goals.parent(edge), scale / goals.factor(edge)
            arm = edge - goals.edge_starts.item(goal)
            rows["floor", goals.node.item(goal), arm] = scale * goals.weight(goal)
            if goals.depth.item(goal) % _STRIDE == 0:
                break
        return {self.premise(goal): scale} | dict(reversed(rows.items()))

    def _denied(self, goal: int) -> Row:
        return ("atom", -self._literal(goal), 0)

    def _encode(self, goal: int) -> None:
        goals = self.goals
        if goals.is_flat[goal]:
            self._derive_clause(goal)
        if goals.node[goal] == NO_NODE:
            self._open_leaves.append(goal)
        elif goals.needs_all[goal]:
            self._options[goal] = [self._require_arm(edge) for edge in goals.edges(goal)]
        else:
            self._require_one(goal)

    def _require_arm(self, edge: int) -> int:
        """Prove that a goal implies the child at the end of an edge, and return that child."""
        self._deadline.check()
        goals = self.goals
        goal, child = goals.parent(edge), goals.child.item(edge)
        node, arm = goals.node.item(goal), edge - goals.edge_starts.item(goal)
        rows: Weights = {self.premise(goal): ONE, ("floor", node, arm): goals.weight(goal)}
        rows[self._denied(child)] = goals.factor(edge)
        self._ledger.prove(rows)
        return child

    def _require_one(self, goal: int) -> None:
        self._deadline.check()
        goals, node = self.goals, self.goals.node.item(goal)
        children = [goals.child.item(edge) for edge in goals.edges(goal)]
        recipes = self._absorb(list(dict.fromkeys(children)))
        cases = []
        for arm, (edge, child) in enumerate(zip(goals.edges(goal), children, strict=True)):
            rows: Weights = {self.premise(goal): ONE}
            rows["ceiling", node, arm] = -goals.weight(goal)
            for other, share in recipes[child]:
                rows[self._denied(other)] = goals.factor(edge) * share
            cases.append(rows)
        self._ledger.prove(*cases, split=node)
        self._options[goal] = list(dict.fromkeys(o for c in children for o, _ in recipes[c]))

    def _absorb(self, children: list[int]) -> dict[int, list[tuple[int, Q]]]:
        """Write each alternative in terms of those that must stay.

        A nonnegative combination of alternatives is negative only if one of them is, so it adds
        nothing. This turns the minimum over subsets of a clause back into the clause.
        """
        form = self.goals.form
        recipes = {child: [(child, ONE)] if form(child) else [] for child in children}
        kept = [child for child in children if form(child)]
        if not 2 < len(kept) <= _WIDEST_ABSORPTION:
            return recipes
        dropped = []
        for child in sorted(kept, key=lambda goal: -len(form(goal))):
            others = [other for other in kept if other != child]
            forms = list(map(form, others))
            if form(child).keys() <= set[int]().union(*forms):
                shares, _ = cone_membership(forms, form(child), self._deadline)
                if shares is not None:
                    kept = others
                    dropped.append((child, [(others[i], share) for i, share in shares.items()]))
        for child, recipe in reversed(dropped):
            totals: dict[int, Q] = {}
            for other, share in recipe:
                for basic, part in recipes[other]:
                    totals[basic] = totals.get(basic, ZERO) + share * part
            recipes[child] = list(totals.items())
        return recipes

    def _derive_clause(self, goal: int) -> None:
        """Write a flat goal as a sum of terms c z + b abs(z); one of them must be negative."""
        self._deadline.check()
        form, nodes = self.goals.form(goal), self._model.nodes
        switches = [symbol for symbol in form if symbol >= self._model.dimension]
        linear = self._model.linear_part(form)
        # Each concave term needs a slope, and elimination gives no more slopes than the rank.
        variables = set[int]().union(*(nodes[node][0] for node in switches))
        if sum(form[node] < 0 for node in switches) > len(variables):
            return
        forms = [nodes[node][0] for node in switches]
        is_wide = len(forms) > _WIDEST_DENSE_CLAUSE
        found = express(linear, forms, self._deadline) if is_wide else Span(forms).express(linear)
        if found is None:
            return
        slopes = {switches[index]: slope for index, slope in found.items()}
        # A term that is negative on both sides of its switch leaves nothing to say.
        if all(form[node] >= -abs(slopes.get(node, ZERO)) for node in switches):
            self._prove_by_terms(goal, slopes)

    def _prove_by_terms(self, goal: int, slopes: Form) -> int:
        rows = self._rows_for(goal)
        for symbol, weight in self.goals.form(goal).items():
            if symbol >= self._model.dimension:
                rows |= term_rows(symbol, slopes.get(symbol, ZERO), weight)
        return self._ledger.prove(rows)

    def linear_among(self, leaves: Indices) -> Indices:
        """Those that hold variables alone, and at least one."""
        forms = self.goals.forms
        leaves = leaves[forms.starts[leaves + 1] > forms.starts[leaves]]
        return leaves[forms.symbols[forms.starts[leaves + 1] - 1] < self._model.dimension]

    def _exclude_opposites(self, leaves: list[int], rest: Form, premise: Row) -> None:
        """Exclude pairs of leaves that are opposite but for a multiple of the negative `rest`.

        Where t > 0, the leaves x > t/2 and -x > t/3 are such a pair.
        """
        form, pivot = self.goals.form, min(rest, default=NO_NODE)
        shares = {
            leaf: form(leaf).get(pivot, ZERO) / rest.get(pivot, ONE)
            for leaf in leaves
            if leaf != ROOT
        }
        others = {leaf: plus(form(leaf), -share, rest) for leaf, share in shares.items()}
        for leaf, share in shares.items():
            if not others[leaf]:
                del others[leaf]
                if share < 0:
                    self._ledger.prove({self.premise(leaf): ONE, premise: -share})
        if not others:
            return
        leaves = list(others)
        sides: dict[int, tuple[dict[int, Q], dict[int, Q]]] = {}
        firsts = lines(Rows.of(others.values()), any_sign=True).first.tolist()
        for leaf, first in zip(leaves, firsts, strict=True):
            factor = ratio(others[leaves[first]], others[leaf])
            sides.setdefault(first, ({}, {}))[factor < 0][leaf] = abs(factor)
        for along, against in sides.values():
            self._deadline.check()
            for pair in islice(product(along.items(), against.items()), _MOST_PAIRS):
                if (excess := sum((shares[leaf] * w for leaf, w in pair), ZERO)) <= 0:
                    rows = {self.premise(leaf): weight for leaf, weight in pair}
                    self._ledger.prove(rows | ({premise: -excess} if excess else {}))


# Read flat goals as clauses over the signs of their switches, many at a time.
#
# Suppose a goal is a sum of terms b (s z + abs(z)), each with s = 1, 0 or -1. Such a term is never
# negative if b > 0. If b < 0 and s is not 0, it is negative only where s z > 0. The goal needs one
# negative term, so one of those signs must hold: a clause. The s are guessed, and one exact product
# then confirms that they account for the goal's whole linear part.

_WIDEST_GUESS = 12  # switches in a goal whose slopes are guessed by least squares
_SPARE = 2  # random equations beyond the unknowns, which keep those systems well conditioned
_RIDGE = 1e-12  # so that dependent switches give a wrong guess, and not an error


class SignClauses(NamedTuple):
    goals: Indices
    """The goals, by their row, that have a clause."""
    clauses: Lists
    """For each, its nodes: positive if the switch is to be positive, and counted from 1."""
    slopes: Rows
    """For each, b s by node."""
    unread: Indices
    """The goals whose terms are of some other shape."""


def sign_clauses(model: Model, goals: Rows) -> SignClauses:
    table = model.table
    is_kink = goals.symbols >= model.dimension
    kinks, linear = goals.where(is_kink), goals.where(~is_kink)
    used, places = compact(table.positions(kinks.symbols))
    switches = table.rows.take(table.starts[used])
    guess = _by_lookup if (switches.lengths == 1).all() else _by_least_squares
    signs = guess(kinks.with_symbols(places), linear, switches)

    slopes = kinks.with_numerators(kinks.numerators * signs)
    is_read = (slopes.with_symbols(places) @ switches).equal(linear)
    is_concave = kinks.numerators < 0
    is_clause = is_read & (kinks.tally(is_concave & (signs == 0)) == 0)
    literals = kinks.with_symbols(signs * (used[places] + 1)).where(is_concave)
    clauses, slopes = Lists(literals.starts, literals.symbols), slopes.where(signs != 0)
    chosen = np.flatnonzero(is_clause)
    if len(chosen) < len(goals):
        clauses, slopes = clauses.take(chosen), slopes.take(chosen)
    return SignClauses(chosen, clauses, slopes, np.flatnonzero(~is_read))


def _by_lookup(kinks: Rows, linear: Rows, switches: Rows) -> Indices:
    """Where each switch is one variable, that variable's coefficient gives s."""
    variables = switches.symbols[kinks.symbols]
    coefficients = np.append(linear.numerators, 0)[linear.find(kinks.owners, variables)]
    signs = np.sign(coefficients) * np.sign(kinks.numerators)
    return np.asarray(signs * np.sign(switches.numerators)[kinks.symbols], np.int64)


def _by_least_squares(kinks: Rows, linear: Rows, switches: Rows) -> Indices:
    """Project all forms onto a few random directions, and solve the small systems in batches."""
    signs = np.zeros(len(kinks.symbols), np.int64)
    widths = np.unique(kinks.lengths)
    widths = widths[(widths > 0) & (widths <= _WIDEST_GUESS)]
    arrays = [a for rows in (kinks, switches) for a in (rows.numerators, rows.denominators)]
    if not len(widths) or any(array.dtype == object for array in arrays):
        return signs
    variables, places = compact(np.append(switches.symbols, linear.symbols))
    directions = np.random.default_rng(0).normal(size=(widths[-1] + _SPARE, len(variables)))
    switch_images = _projected(switches, places[: len(switches.symbols)], directions)
    # A goal's two parts have one denominator, which therefore cancels.
    goal_images = _projected(linear, places[len(switches.symbols) :], directions)
    switch_images /= switches.denominators[:, None]
    for width in widths.tolist():
        chosen = np.flatnonzero(kinks.lengths == width)
        entries = gather(kinks.starts, chosen)[1].reshape(-1, width)
        terms = switch_images[kinks.symbols[entries]] * kinks.numerators[entries][:, :, None]
        gram = terms @ terms.transpose(0, 2, 1)
        gram *= 1 + _RIDGE * np.eye(width)
        try:
            found = np.linalg.solve(gram, terms @ goal_images[chosen][:, :, None])[:, :, 0]
        except np.linalg.LinAlgError:
            continue
        signs[entries] = np.clip(np.round(np.nan_to_num(found)), -1, 1)
    return signs


def _projected(rows: Rows, places: Indices, directions: np.ndarray) -> np.ndarray:
    """The numerators' products with each direction, in floating point."""
    numerators = rows.numerators.astype(float)
    return np.column_stack(
        [reduce_runs(np.add, numerators * own[places], rows.starts, 0) for own in directions]
    )
