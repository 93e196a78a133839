"""`show`: a problem's function, its point, and the kinks there as equations that hold."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from sat2stat.presentation import formulas
from sat2stat.presentation.formulas import (
    MOST_TERMS,
    Formulas,
    Names,
    Statement,
    excerpt,
    is_short,
    stated,
)
from sat2stat.presentation.functions import Function, function_of
from sat2stat.presentation.notation import Latex, Notation
from sat2stat.presentation.pages import LatexPage, Page, counted, joined
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, dot, negated, sparse
from solvers.kernel.model import Model, Node
from solvers.kernel.rational import ONE, ZERO
from stationarity.files.files import PathLike
from stationarity.problems import Nnt, Problem, Program, TwoLayer
from stationarity.problems.base import PiecewiseLinear
from stationarity.problems.problem_file import as_problem

_PATIENCE = 2.0  # seconds to find the kinks; nobody waits longer for a print
_LINE_PATIENCE = 0.1  # the same for one line, of which a list holds many
_LINE = 60  # characters of a formula that is worth giving in one line
_MOST_KINKS, _MOST_EXCERPTS, _MOST_ARMS = 12, 4, 6
_POOLED = (  # in text and in LaTeX
    "max over groups G of the sum over j in G of u_j*relu(Y_j . w)",
    r"\max_G \sum_{j \in G} u_j \operatorname{relu}(Y_j . w)",
)
_SQUARED_LOSS = (
    "sum over i of (sum over k of u_k*relu(W_k . X_i) - y_i)^2/2",
    r"\tfrac{1}{2} \sum_i (\sum_k u_k \operatorname{relu}(W_k . X_i) - y_i)^2",
)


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
    return write_problem((LatexPage if latex else Page)("glance"), as_problem(problem))


def write_problem(page: Page, problem: Problem) -> str:
    try:
        _write(page, Names(problem, page.notation), Deadline(_PATIENCE))
    except OutOfTime:
        size = counted(problem.dimension, "variable")
        page.say(f"This {problem.kind} problem in {size} is too large to show more of.")
    return page.finish()


def problem_line(problem: Problem) -> str:
    line = f"{problem.kind} problem in {counted(problem.dimension, 'variable')}"
    if isinstance(problem, Program) and problem.constraints:
        return f"{line}, with {counted(len(problem.constraints), 'constraint')}"
    names = Names(problem, Notation("glance"))
    with suppress(OutOfTime):
        if names.coordinates.is_listed and (formula := one_line(names, Deadline(_LINE_PATIENCE))):
            line += f": {formula} at {names.coordinates.vector(sparse(problem.point))}"
    return line


def one_line(names: Names, deadline: Deadline) -> str | None:
    """The function's formula, if it is that short."""
    found = stated(names, function_of(names.problem, MOST_TERMS, deadline))
    is_line = found and not found.definitions and len(found.formula) <= _LINE
    return found.formula if found and is_line else None


def _write(page: Page, names: Names, deadline: Deadline) -> None:
    problem, notation, label = names.problem, page.notation, names.letter("F")
    function, point = function_of(problem, MOST_TERMS, deadline), sparse(problem.point)
    statement, size = stated(names, function), ""
    if statement is None:
        statement, size = _outline(names, function)
    page.say(f"${label}{names.coordinates.variables()} = {statement.formula}$")
    statement.write_conditions(page)
    if size:
        page.say(f"This {problem.kind} problem has {counted(problem.dimension, 'variable')}{size}.")
    whole = function if isinstance(problem, PiecewiseLinear) else None
    local = whole.graph.localised(point, deadline) if whole else problem.local_model(deadline)
    level = ""
    with suppress(InputError):  # it may be irrational
        value = whole.graph(point) if whole else problem.value()
        level = f", where ${label} = {notation.number(value)}$"
    page.say(f"The point is ${names.coordinates.vector(point)}${level}.")
    slopes = None
    if isinstance(problem, Program):
        slopes = Function(problem.linearised().model, problem.linearised().constraints)
        kinks = counted(len(slopes.graph.nodes), "kink") if slopes.graph.nodes else "no kink"
        active = f", with {counted(len(slopes.constraints), 'active constraint')}"
        page.say(f"It lies on {kinks}{active if problem.constraints else ''}.")
    else:
        _write_kinks(page, problem, whole, local, statement.definitions)
        if whole is None or local != whole.graph:
            slopes = Function(local.with_output(local.output))
    if slopes and is_short(slopes, notation):
        lead = f"Its derivative in the direction ${names.steps.variables()}$ is"
        formulas.write_slopes(page, names, slopes, lead)
    notion, eps = problem.question()
    if notion == "sharp":
        page.say("It asks whether the point is a sharp minimum.")
    elif notion != "frechet" or eps:
        bound = notation.number(eps)
        page.say(f"It asks whether the {notion.label} subdifferential comes within ${bound}$ of 0.")


def _outline(names: Names, function: Function | None) -> tuple[Statement, str]:
    """What stands for a function that is too long, and what it has besides variables."""
    problem, notation = names.problem, names.notation
    if isinstance(problem, Nnt | TwoLayer):
        formula, parts = (
            (_POOLED, counted(len(problem.groups), "group"))
            if isinstance(problem, Nnt)
            else (_SQUARED_LOSS, counted(len(problem.y), "sample"))
        )
        neurons = counted(len(problem.u), "neuron")
        return Statement(formula[isinstance(notation, Latex)]), f", {parts} and {neurons}"
    if function is None:
        return Statement("..."), ""
    write = partial(excerpt, function, names.coordinates)
    graph, constraints = function.graph, function.constraints
    shown = constraints[:_MOST_EXCERPTS]
    rows = [formulas.constraint(notation, c.relation, c.form, write) for c in shown]
    size = f" and {formulas.counted_nodes(graph)}"
    if isinstance(problem, Program):
        size = (
            f", {counted(len(graph.nodes), 'node')} and {counted(len(constraints), 'constraint')}"
        )
    return Statement(write(graph.output), and_more(notation, rows, len(constraints))), size


def and_more(notation: Notation, lines: list[str], count: int) -> list[str]:
    """The first of so many lines, and how many are left out."""
    rest = count - len(lines)
    return [*lines, notation.words(f"and {rest:,} more")] if rest else lines


def active_kinks(local: Model, whole: Model | None = None) -> list[int]:
    """The nodes of a directional derivative that it depends on, and whose arms differ.

    Of absolute values whose arguments are multiples of one another, only the first counts. The
    rest may still cancel, as in abs(x) - max(x, -x).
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
    page: Page, problem: Problem, whole: Function | None, local: Model, defined: Sequence[str]
) -> None:
    """`whole` is the function, if it is one model, and `local` its directional derivative."""
    # A network's kinks are linear and pass through 0, so its derivative has the same equations.
    function = whole or Function(local)
    if not (kinks := active_kinks(local, whole.graph if whole else None)):
        page.say("There is no kink at the point.")
        return
    notation = page.notation
    names = Names(problem, notation)  # afresh, so that long nodes are numbered as in the function
    spelled = Formulas(function, names.coordinates, names) if is_short(function, notation) else None
    write: Callable[[Form], str] = partial(excerpt, function, names.coordinates)
    values = function.graph.values(sparse(problem.point) if whole else {})
    equations = []
    for symbol in kinks[: _MOST_KINKS if spelled else _MOST_EXCERPTS]:
        node = function.graph.nodes[symbol]
        if isinstance(problem, Nnt) and len(node) > 1:
            equations.append(notation.words(_tied_groups(problem)))
            continue
        tied = _tied(node, values, symbol)
        sides = [*map(spelled.form if spelled else write, tied[:_MOST_ARMS])]
        equations.append(" = ".join(sides + ["..."] * (len(tied) > _MOST_ARMS)))
    page.present(
        f"It lies on {counted(len(kinks), 'kink')}:", and_more(notation, equations, len(kinks))
    )
    known = {definition.rsplit(" = ", 1)[0] for definition in defined}
    needed = spelled.definitions() if spelled else []
    page.present("where", [each for each in needed if each.rsplit(" = ", 1)[0] not in known])


def _tied(node: Node, values: Form, symbol: int) -> Node:
    """The sides of a kink's equation, with few minus signs."""
    if len(node) > 1:
        tied = tuple(arm for arm in node if dot(arm, values) == values[symbol])
        return tuple(map(negated, tied)) if formulas.excess_of_minus_signs(tied) > 0 else tied
    (form,) = node
    first = min(form, key=formulas.constant_last)
    if len(form) == 1:
        return {first: ONE}, {}
    return form if form[first] > 0 else negated(form), {}


def _tied_groups(problem: Nnt) -> str:
    w = sparse(problem.w)
    terms = [u * max(dot(row, w), ZERO) for u, row in zip(problem.u, problem.Y.rows, strict=True)]
    sums = [sum((terms[j] for j in group), ZERO) for group in problem.groups]
    largest = max(sums)
    tied = [str(number) for number, value in enumerate(sums, 1) if value == largest]
    if len(tied) > _MOST_ARMS:
        return f"{len(tied):,} arguments of the maximum tie"
    return f"arguments {joined(tied)} of the maximum tie"
