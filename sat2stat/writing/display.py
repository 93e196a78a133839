"""A problem at a glance: its function, its point, and the kinks there."""

from contextlib import suppress

from sat2stat.checking import refuse_near
from sat2stat.writing.cards import Card, LatexCard, Rounding
from sat2stat.writing.excerpts import excerpt
from sat2stat.writing.kinks import write_kinks
from sat2stat.writing.model_formulas import Coordinates, Formulas, Names, is_short
from sat2stat.writing.notation import Latex
from sat2stat.writing.page import Page, counted
from sat2stat.writing.problem_formulas import Function, function_of, names_of
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.forms import sparse
from solvers.kernel.model import Model
from solvers.kernel.rational import rational
from stationarity.files.files import PathLike
from stationarity.problems import Nnt, Problem, TwoLayer
from stationarity.problems.base import PiecewiseLinear
from stationarity.problems.problem_file import as_problem

_PATIENCE = 2.0  # seconds to find the kinks; nobody waits longer for a print
_LINE_PATIENCE = 0.1  # the same for one line, of which a list holds many
_LINE = 60  # characters of a formula that is worth giving in one line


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
    refuse_near(problem)
    return write_problem(LatexCard() if latex else Card(), as_problem(problem))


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
    notation = Rounding()
    coordinates = Coordinates(notation, problem.dimension, problem.variable_name)
    with suppress(OutOfTime):
        if coordinates.is_listed:
            _whole_model(problem, Deadline(_LINE_PATIENCE))
            function = function_of(problem, names_of(problem, notation))
            if function and not function.definitions and len(function.formula) <= _LINE:
                line += f": {function.formula} at {coordinates.vector(sparse(problem.point))}"
    return line


def _whole_model(problem: Problem, deadline: Deadline) -> Model | None:
    return problem.model(deadline) if isinstance(problem, PiecewiseLinear) else None


def _write(page: Page, problem: Problem, deadline: Deadline) -> None:
    notation, names = page.notation, names_of(problem, page.notation)
    coordinates = names.coordinates()
    whole, label = _whole_model(problem, deadline), names.letter("F")
    function, remark = function_of(problem, names), ""
    if function is None:
        function, remark = _outline(page, problem, whole, coordinates)
    page.say(page.math(f"{label}{coordinates.variables()} = {function.formula}"))
    if function.definitions:
        page.say("where")
        page.display(function.definitions)
    if remark:
        page.say(f"This {problem.kind} problem has {remark}.")
    point = sparse(problem.point)
    local = whole.localised(point, deadline) if whole else problem.local_model(deadline)
    value = notation.number(whole(point) if whole else rational(problem.value()))
    place = page.math(coordinates.vector(point))
    page.say(f"The point is {place}, where {page.math(f'{label} = {value}')}.")
    fresh = names_of(problem, notation)  # so that long nodes are numbered as in the function
    write_kinks(page, fresh, whole, local, function.definitions)
    if local != whole and is_short(local := local.with_output(local.output)):
        _write_derivative(page, names, local)
    notion, eps = problem.question()
    if notion != "frechet" or eps:
        bound = page.math(notation.number(rational(eps)))
        page.say(f"It asks whether the {notion.label} subdifferential comes within {bound} of 0.")


def _write_derivative(page: Page, names: Names, local: Model) -> None:
    steps = names.steps()
    formulas = Formulas(local, steps, names, as_written=True)
    formula = formulas.form(local.output)
    if not formulas.definitions():
        page.say(f"Its derivative in the direction {page.math(steps.variables())} is")
        page.display([formula])


def _outline(
    page: Page, problem: Problem, whole: Model | None, coordinates: Coordinates
) -> tuple[Function, str]:
    """What stands for a function that is too long, and its size in words."""
    is_latex, size = isinstance(page.notation, Latex), counted(problem.dimension, "variable")
    if whole is not None:
        nodes = counted(len(whole.nodes), "absolute value or maximum", "absolute values and maxima")
        return Function(excerpt(whole, coordinates, whole.output)), f"{size} and {nodes}"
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
        return Function(page.notation.ellipsis), size
    return Function(formula), f"{size}, {parts[0]} and {parts[1]}"
