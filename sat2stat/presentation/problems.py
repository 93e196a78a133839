"""`show`: a problem's function, its point, and the kinks there as equations that hold."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from sat2stat.presentation.formulas import (
    Coordinates,
    Formulas,
    Names,
    SmoothGraph,
    WrittenFunction,
    constrained,
    counted_nodes,
    excerpt,
    function_of,
    is_short,
    relation_of,
)
from sat2stat.presentation.notation import Latex, Rounding
from sat2stat.presentation.pages import Page, ShortLatexPage, ShortPage, counted, joined
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, dot, negated, sparse
from solvers.kernel.model import Model, Node
from solvers.kernel.rational import ONE, ZERO, rational
from stationarity.files.files import PathLike
from stationarity.problems import Nnt, Problem, Program, TwoLayer
from stationarity.problems.base import PiecewiseLinear
from stationarity.problems.problem_file import as_problem

_PATIENCE = 2.0  # seconds to find the kinks; nobody waits longer for a print
_LINE_PATIENCE = 0.1  # the same for one line, of which a list holds many
_LINE = 60  # characters of a formula that is worth giving in one line
_MOST_KINKS, _MOST_EXCERPTS = 12, 4
_MOST_ARMS = 6


def show(problem: Problem | PathLike, *, latex: bool = False) -> str:
    """Write a problem's function as a formula, with its point and the kinks there.

    Of a large function only the first terms and kinks are given. `print(problem)` prints the
    same text.

    Parameters
    ----------
    problem : Problem or path
        The function and the point, or a problem file.
    latex : bool, default False
        Whether to write a LaTeX document instead of plain text.

    Returns
    -------
    str
        The text. Plain text has no newline at its end.

    Raises
    ------
    InputError
        If the problem cannot be read.

    Examples
    --------
    >>> import sat2stat
    >>> print(show(sat2stat.AbsLinear(a=[1, 0], b=[-2], Z=[[1, -1]])))
    F(x_1, x_2) = x_1 - 2*|x_1 - x_2|
    The point is (0, 0), where F = 0.
    It lies on 1 kink:
        x_1 - x_2 = 0
    """
    return write_problem(ShortLatexPage() if latex else ShortPage(), as_problem(problem))


def write_problem(page: Page, problem: Problem) -> str:
    deadline = Deadline(_PATIENCE)
    try:
        _write(page, problem, deadline)
    except OutOfTime:
        size = counted(problem.dimension, "variable")
        page.say(f"This {problem.kind} problem in {size} is too large to show more of.")
    return page.finish()


def problem_line(problem: Problem) -> str:
    line = f"{problem.kind} problem in {counted(problem.dimension, 'variable')}"
    if isinstance(problem, Program) and problem.constraints:
        return f"{line}, with {counted(len(problem.constraints), 'constraint')}"
    notation = Rounding()
    coordinates = Coordinates(notation, problem.dimension, problem.variable_name)
    with suppress(OutOfTime):
        if coordinates.is_listed:
            _whole_model(problem, Deadline(_LINE_PATIENCE))
            function = function_of(problem, Names(problem, notation))
            if function and not function.definitions and len(function.formula) <= _LINE:
                line += f": {function.formula} at {coordinates.vector(sparse(problem.point))}"
    return line


def _whole_model(problem: Problem, deadline: Deadline) -> Model | None:
    return problem.model(deadline) if isinstance(problem, PiecewiseLinear) else None


def _write(page: Page, problem: Problem, deadline: Deadline) -> None:
    notation, names = page.notation, Names(problem, page.notation)
    coordinates = names.coordinates()
    whole, label = _whole_model(problem, deadline), names.letter("F")
    function, remark = function_of(problem, names), ""
    if function is None:
        function, remark = _outline(page, problem, whole, coordinates)
    page.say(page.math(f"{label}{coordinates.variables()} = {function.formula}"))
    page.define(function.constraints, "subject to")
    page.define(function.definitions)
    if remark:
        page.say(f"This {problem.kind} problem has {remark}.")
    if isinstance(problem, Program):
        _write_linearisation(page, names, problem)
    else:
        _write_point(page, names, whole, function, deadline)
    notion, eps = problem.question()
    if notion == "sharp":
        page.say("It asks whether the point is a sharp minimum.")
    elif notion != "frechet" or eps:
        bound = page.math(notation.number(rational(eps)))
        page.say(f"It asks whether the {notion.label} subdifferential comes within {bound} of 0.")


def _write_linearisation(page: Page, names: Names, problem: Program) -> None:
    notation, model, value = page.notation, problem.linearised().model, ""
    active, steps = problem.linearised().constraints, names.steps()
    with suppress(InputError):  # it may be irrational
        level = notation.number(rational(problem.value()))
        value = f", where {page.math(names.letter('F') + ' = ' + level)}"
    page.say(f"The point is {page.math(names.coordinates().vector(sparse(problem.point)))}{value}.")
    kinks = counted(len(model.nodes), "kink")
    count = f", with {counted(len(active), 'active constraint')}" if problem.constraints else ""
    page.say(f"It lies on {kinks if model.nodes else 'no kink'}{count}.")
    if slopes := constrained(model, active, steps, names):
        page.say(f"Its derivative in the direction {page.math(steps.variables())} is")
        page.display([slopes.formula])
        page.define(slopes.constraints, "To first order, the active constraints ask that")
        page.define(slopes.definitions)


def _write_point(
    page: Page, names: Names, whole: Model | None, function: WrittenFunction, deadline: Deadline
) -> None:
    problem, notation, label = names.problem, page.notation, names.letter("F")
    point, coordinates = sparse(problem.point), names.coordinates()
    local = whole.localised(point, deadline) if whole else problem.local_model(deadline)
    value = notation.number(whole(point) if whole else rational(problem.value()))
    place = page.math(coordinates.vector(point))
    page.say(f"The point is {place}, where {page.math(f'{label} = {value}')}.")
    fresh = Names(problem, notation)  # so that long nodes are numbered as in the function
    _write_kinks(page, fresh, whole, local, function.definitions)
    if local != whole and is_short(local := local.with_output(local.output)):
        _write_derivative(page, names, local)


def _write_derivative(page: Page, names: Names, local: Model) -> None:
    steps = names.steps()
    formulas = Formulas(local, steps, names, as_written=True)
    formula = formulas.form(local.output)
    if not formulas.definitions():
        page.say(f"Its derivative in the direction {page.math(steps.variables())} is")
        page.display([formula])


def _outline(
    page: Page, problem: Problem, whole: Model | None, coordinates: Coordinates
) -> tuple[WrittenFunction, str]:
    """What stands for a function that is too long, and its size in words."""
    is_latex, size = isinstance(page.notation, Latex), counted(problem.dimension, "variable")
    if whole is not None:
        formula = excerpt(whole, coordinates, whole.output)
        return WrittenFunction(formula), f"{size} and {counted_nodes(whole)}"
    if isinstance(problem, Program):
        write, rest = (
            partial(excerpt, graph := SmoothGraph.of(problem), coordinates),
            problem.constraints,
        )
        rows = [
            relation_of(page.notation, c.relation, c.form, write) for c in rest[:_MOST_EXCERPTS]
        ]
        rows += [page.notation.words(f"and {len(rest) - len(rows):,} more")] * (
            len(rows) < len(rest)
        )
        size += f", {counted(len(graph.nodes), 'node')} and {counted(len(rest), 'constraint')}"
        return WrittenFunction(write(graph.output), (), rows), size
    if isinstance(problem, Nnt):
        formula = "max over groups G of the sum over j in G of u_j*relu(Y_j . w)"
        if is_latex:
            formula = r"\max_G \sum_{j \in G} u_j \operatorname{relu}(Y_j \cdot w)"
        parts = counted(len(problem.groups), "group"), counted(len(problem.u), "neuron")
    elif isinstance(problem, TwoLayer):
        formula = "sum over i of (sum over k of u_k*relu(W_k . X_i) - y_i)^2/2"
        if is_latex:
            formula = r"\tfrac{1}{2} \sum_i (\sum_k u_k \operatorname{relu}(W_k \cdot X_i) - y_i)^2"
        parts = counted(len(problem.y), "sample"), counted(len(problem.u), "neuron")
    else:
        return WrittenFunction(page.notation.ellipsis), size
    return WrittenFunction(formula), f"{size}, {parts[0]} and {parts[1]}"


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


def _write_kinks(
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
    page.define([each for each in needed if each.rsplit(" = ", 1)[0] not in known])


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
