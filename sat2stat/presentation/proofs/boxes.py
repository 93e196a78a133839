"""A proof by boxes in full: every case, with the bounds that the checker finds in it."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from sat2stat.presentation.formulas import Formulas
from sat2stat.presentation.proofs.subject import Subject
from solvers.kernel.boxes import GRID, HINT_GRID, NO_HINT, BoxBounds, RoundedGoal, numbered_forms
from solvers.kernel.model import Model, abs_normal
from solvers.kernel.proof import Boxes
from solvers.kernel.rational import ONE, Q
from stationarity.exact.check.boxes import leaves_of, tables_of
from stationarity.problems.base import Name

_BATCH = 64


class _Enclosure(NamedTuple):
    """A symbol in one case, in the integers of `docs/rules/boxes.md`."""

    low: int
    high: int
    below: int
    above: int
    lift: int
    sign: int
    hint: int


def write_boxes(part: Boxes, subject: Subject) -> None:
    page, notation, label = subject.page, subject.page.notation, subject.label
    m, model = page.math, subject.model.with_output(part.goal)
    normal, variables = abs_normal(model), model.variables()
    switches = {node: subject.names.numbered("z") for node in normal.nodes}
    stem = subject.names.free("a")
    sizes = {node: Name(stem, (index,)) for index, node in enumerate(normal.nodes, 1)}
    formulas = Formulas(normal, subject.coordinates, subject.names, sizes, as_written=True)
    page.say(f"Write {m(label)} with absolute values alone:")
    page.display(
        [
            f"{switches[node]} = {formulas.form(inside)}{notation.words(' and ')}"
            f"{formulas.symbol(node)} = {notation.absolute(switches[node])}"
            for node, (inside,) in normal.nodes.items()
        ]
        + [f"{label} = {formulas.form(normal.output)}"]
    )
    page.say(
        f"As {m(label)} is positively homogeneous, it is enough to show that it is not negative on "
        "the surface of a box around the origin. The cases below cover that surface.",
        "In each, the argument of an absolute value stays in an interval, on which the absolute "
        "value lies between two lines.",
        "Each bound follows from the lines above it: go through the absolute values from last to "
        "first, and put in the lower line where the coefficient is positive and the upper one "
        "where it is negative. An affine function is left, which is least at a corner of the case.",
        "The bounds are rounded outwards.",
    )
    names = [*map(subject.coordinates.variable, variables), *switches.values()]
    for number, (enclosures, bound) in enumerate(_cases(model, part), 1):
        page.say(f"Case {number}.")
        page.display(_lines(subject, names, len(variables), part.scales, enclosures, bound))
    page.say(f"No case has a negative value, so {m(label)} is nowhere negative.")


def _cases(model: Model, part: Boxes) -> Iterator[tuple[list[_Enclosure], int]]:
    """Each leaf's symbols in the rule's order, and its bound on the goal."""
    exact = RoundedGoal.of(numbered_forms(model), len(model.variables()), part.scales)
    fast, leaves = exact.in_doubles(), leaves_of(part.tree, exact.dimension, exact.size)
    order = exact.numbers.argsort()
    while batch := list(islice(leaves, _BATCH)):
        *tables, hints = tables_of(batch, exact)
        together = BoxBounds(fast, *tables)
        bounds = together.goal_bound(hints)[0]
        for leaf in range(len(batch)):
            case, column, bound = together, leaf, bounds[leaf]
            if not together.is_exact[leaf]:
                case, column = BoxBounds(exact, *(table[:, [leaf]] for table in tables)), 0
                bound = case.goal_bound(hints[:, [leaf]])[0][0]
            found = case.low, case.high, case.below, case.above, case.lift, case.signs
            columns = [*(table[order, column] for table in found), hints[order, leaf]]
            yield [_Enclosure(*map(int, row)) for row in zip(*columns, strict=True)], int(bound)


def _lines(
    subject: Subject,
    names: list[str],
    dimension: int,
    scales: tuple[Q, ...],
    enclosures: list[_Enclosure],
    bound: int,
) -> Iterator[str]:
    notation = subject.page.notation
    number, words, at_most = notation.number, notation.words, f" {notation.at_most} "
    relations = {1: notation.at_least, -1: notation.at_most}
    for name, symbol in zip(names, enclosures, strict=True):
        if symbol.sign:
            yield f"{words('given ')}{name} {relations[symbol.sign]} 0"
    pushes, last_lines = [], []
    for index, (name, scale, symbol) in enumerate(zip(names, scales, enclosures, strict=False)):
        unit, size = scale / GRID, notation.absolute(name)
        interval = at_most.join([number(symbol.low * unit), name, number(symbol.high * unit)])
        if index < dimension:
            yield words("given ") + interval
            continue
        if symbol.low > symbol.high:
            yield interval + words(", so this case is empty")
            return
        below = notation.sum([(Q(symbol.below, GRID), name)])
        above = notation.sum([(Q(symbol.above, GRID), name), (symbol.lift * unit, "")])
        yield interval + words(", so ") + at_most.join([below, size, above])
        if symbol.sign and symbol.hint > 0:
            pushes.append((-Q(symbol.sign * symbol.hint, HINT_GRID) * scales[-1] / scale, name))
        elif not symbol.sign and symbol.hint != NO_HINT:
            slope = Q(max(-HINT_GRID, min(symbol.hint, HINT_GRID)), HINT_GRID)
            last_lines.append(notation.sum([(slope, name)]) + at_most + size)
    yield from (words("for the last bound, take ") + line for line in last_lines)
    lowered = [notation.sum([(ONE, subject.label), *pushes])] if pushes else []
    least = number(bound * scales[-1] / GRID)
    yield f" {notation.at_least} ".join([subject.label, *lowered, least])
