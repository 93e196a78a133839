"""Check a proof by cuts, which `docs/rules/cuts.md` describes."""

import re

from gmpy2 import mpz

from solvers.kernel.cuts import Case, WholeRow, above
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, dot, negated
from solvers.kernel.model import Model, arms
from solvers.kernel.proof import Cut, Cuts
from solvers.kernel.rational import ONE
from stationarity.exact.check import require

_PAIR = "[0-9]{1,9} [1-9][0-9]*+"
_LEAF = re.compile(f"{_PAIR}(?: {_PAIR})*+")


def check(model: Model, part: Cuts, deadline: Deadline) -> None:
    variables = set(model.variables())
    for line in part.lines:
        deadline.check()
        require(line.keys() <= variables, "a line is not a vector of the goal")
        require(_is_constant_along(model, line), "the goal is not constant along a line")
    pivots = {max(s for s in line if line[s]) for line in part.lines}
    require(len(pivots) == len(part.lines), "two lines have the same pivot")
    require(len(part.scales) == len(variables), "the scales do not match the variables")
    require(all(scale > 0 for scale in part.scales), "a variable's scale is not positive")
    forms = [*part.gauges, *(entry.form for entry in part.tree if isinstance(entry, Cut))]
    symbols = variables.union(model.nodes)
    require(all(form.keys() <= symbols for form in forms), "a gauge or cut has an unknown symbol")
    _check_tree(Case(model, pivots, part.scales, part.gauges), part, deadline)


def _is_constant_along(model: Model, line: Form) -> bool:
    values = model.values(line)
    ties = (dot(arm, values) == values[t] for t, node in model.nodes.items() for arm in arms(node))
    return any(line.values()) and all(ties) and not dot(model.output, values)


def _check_tree(case: Case, part: Cuts, deadline: Deadline) -> None:
    splits: dict[int | None, list[WholeRow]] = {
        t: [case.whole(negated(row)) for row in rows] for t, rows in case.floors.items()
    }
    splits[None] = [case.whole(above(gauge, ONE)) for gauge in case.gauges]
    pending: list[tuple[int, list[WholeRow]]] = [(len(case.rows), [])]  # rows to keep, and to add
    for entry in part.tree:
        deadline.check()
        require(bool(pending), "the tree of cuts goes on after its last case")
        kept, case.rows[kept:] = pending.pop()
        if isinstance(entry, str):
            _check_leaf(case, entry)
            continue
        if isinstance(entry, Cut):
            row = above(*entry)
            rows = [case.whole(row), case.whole(negated(row))]
        else:
            require(entry in splits, "the tree splits on an unknown node")
            rows = splits[entry]
        pending += [(len(case.rows), [row]) for row in reversed(rows)]
    require(not pending, "the tree of cuts does not cover every case")


def _check_leaf(case: Case, leaf: str) -> None:
    require(bool(_LEAF.fullmatch(leaf)), "a leaf is not a list of rows and positive multipliers")
    words = leaf.split()
    cited = list(map(int, words[::2]))
    require(max(cited) < len(case.rows), "a leaf cites a row that its case does not have")
    multipliers = [int(mpz(word)) for word in words[1::2]]  # int() alone limits the digits
    require(case.is_refuted(cited, multipliers), "a leaf's rows do not sum to a contradiction")
