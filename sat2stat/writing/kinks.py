"""The kinks at a problem's point, as equations that hold there."""

from collections.abc import Callable, Sequence
from functools import partial

from sat2stat.writing.excerpts import excerpt
from sat2stat.writing.model_formulas import Formulas, Names, is_short
from sat2stat.writing.page import Page, counted, joined
from solvers.kernel.forms import Form, dot, negated, sparse
from solvers.kernel.model import Model, Node
from solvers.kernel.rational import ONE, ZERO
from stationarity.problems import Nnt

_MOST_KINKS, _MOST_EXCERPTS = 12, 4
_MOST_ARMS = 6


def active_kinks(local: Model, whole: Model | None = None) -> list[int]:
    """The nodes of a directional derivative that it depends on, and whose arms differ.

    Of absolute values whose arguments are multiples of one another, only the first counts.
    """
    local = Model(local.dimension, dict(local.nodes.items()), local.output)  # all forms at once
    kinks: dict[object, int] = {}
    for symbol in local.support([local.output]):
        node = local.nodes[symbol]
        if len(node) == 1 and node[0]:
            form = (whole or local).nodes[symbol][0]
            lead = form[max(form)]
            kinks.setdefault(frozenset((s, value / lead) for s, value in form.items()), symbol)
        elif any(node[arm] != node[0] for arm in range(1, len(node))):
            kinks[symbol] = symbol
    return list(kinks.values())


def write_kinks(
    page: Page, names: Names, whole: Model | None, local: Model, defined: Sequence[str]
) -> None:
    """`whole` is the function, if it is one model, and `local` its directional derivative."""
    problem, notation = names.problem, page.notation
    if not (kinks := active_kinks(local, whole)):
        page.say("There is no kink at the point.")
        return
    coordinates = names.coordinates()
    # A network's kinks are linear and pass through 0, so its derivative has the same equations.
    model = whole or local
    write: Callable[[Form], str] = partial(excerpt, model, coordinates)
    formulas = None
    if is_short(model):
        formulas = Formulas(model, coordinates, names, names.nodes(), as_written=True)
        write = formulas.form
    shown = kinks[: _MOST_KINKS if formulas else _MOST_EXCERPTS]
    values = model.values(sparse(problem.point) if whole else {})
    equations = []
    for symbol in shown:
        node = model.nodes[symbol]
        if isinstance(problem, Nnt) and len(node) > 1:
            equations.append(notation.words(_tied_groups(problem)))
            continue
        tied = (_plain(node[0]), {}) if len(node) == 1 else _tied(node, values, symbol)
        sides = [*map(write, tied[:_MOST_ARMS])]
        if len(tied) > _MOST_ARMS:
            sides.append(notation.ellipsis)
        equations.append(" = ".join(sides))
    page.say(f"It lies on {counted(len(kinks), 'kink')}:")
    if len(shown) < len(kinks):
        equations.append(notation.words(f"and {len(kinks) - len(shown):,} more"))
    page.display(equations)
    known = {definition.rsplit(" = ", 1)[0] for definition in defined}
    needed = formulas.definitions() if formulas else []
    if needed := [each for each in needed if each.rsplit(" = ", 1)[0] not in known]:
        page.say("where")
        page.display(needed)


def _plain(form: Form) -> Form:
    """A multiple of a form whose first term is positive."""
    first = min(form, key=lambda symbol: (symbol < 0, symbol))
    if len(form) == 1:
        return {first: ONE}
    return form if form[first] > 0 else negated(form)


def _tied(node: Node, values: Form, symbol: int) -> Node:
    tied = tuple(arm for arm in node if dot(arm, values) == values[symbol])
    is_minimum = sum(1 if value < 0 else -1 for arm in tied for value in arm.values()) > 0
    return tuple(map(negated, tied)) if is_minimum else tied


def _tied_groups(problem: Nnt) -> str:
    w = sparse(problem.w)
    terms = [u * max(dot(row, w), ZERO) for u, row in zip(problem.u, problem.Y.rows, strict=True)]
    sums = [sum((terms[j] for j in group), ZERO) for group in problem.groups]
    largest = max(sums)
    tied = [str(number) for number, value in enumerate(sums, 1) if value == largest]
    if len(tied) > _MOST_ARMS:
        return f"{len(tied):,} arguments of the maximum tie"
    return f"arguments {joined(tied)} of the maximum tie"
