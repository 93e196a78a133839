"""How each public object shows itself. `solvers.display` calls `written`."""

import numpy as np

from reductions.sources.cnf import Clause, Cnf
from sat2stat.presentation.formulas import MOST_TERMS, Formulas, Names, excerpt, is_short
from sat2stat.presentation.functions import Function
from sat2stat.presentation.notation import Latex
from sat2stat.presentation.pages import NotebookPage, Page, counted
from sat2stat.presentation.problems import and_more, problem_line, write_problem
from sat2stat.presentation.results import summarised
from solvers.display import Style
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form
from stationarity.functions.expression import Expression
from stationarity.functions.lowering import Lowering
from stationarity.functions.node import ancestry
from stationarity.functions.operations import Linear
from stationarity.problems import Graph, Problem

_MOST_ENTRIES, _MOST_CLAUSES, _MOST_LITERALS = 8, 12, 8
_MOST_WORK = 1_000_000  # terms to expand for a formula, which takes about half a second
_LINE = 70  # characters of a formula that is worth giving in one line


def written(value: object, style: Style) -> str | None:
    if not isinstance(value, Problem | Expression | Cnf):
        return summarised(value, style)
    if style == "html":
        return None
    page = (NotebookPage if style == "latex" else Page)("glance")
    if isinstance(value, Problem):
        return problem_line(value) if style == "line" else write_problem(page, value)
    line = _write_cnf(page, value) if isinstance(value, Cnf) else _write_expression(page, value)
    return line if style == "line" else page.finish()


def _write_expression(page: Page, expression: Expression) -> str:
    """Also gives it in one line."""
    shape, dimension = expression.shape, expression.variables.size
    title = f"expression of shape {shape} in {counted(dimension, 'variable')}"
    try:
        lowering = Lowering(dimension, [expression.node], _MOST_WORK)
    except InputError:  # too large, or without an exact form
        nodes = [node for node in ancestry([expression.node]) if node.arguments]
        names = dict.fromkeys(n.name for n in nodes if not isinstance(n.operation, Linear))
        operations = ", ".join(names).replace("_", " ")
        page.say(f"An {title}, built with {operations}." if names else f"An {title}.")
        return title
    function = Function(lowering.builder.model({}), operations=lowering.operations)
    cells = lowering.cells[expression.node]
    entries, definitions = _entries(page, function, list(cells.flat[:_MOST_ENTRIES]))
    if shape:
        page.say(f"An {title}" + (":" if entries else "."))
        places = (", ".join(map(str, place)) for place in np.ndindex(shape))
        lines = [page.notation.words(f"[{next(places)}] ") + entry for entry in entries]
        if lines:
            page.display(and_more(page.notation, lines, cells.size))
    else:
        page.say(f"${entries[0]}$")
    page.present("where", definitions)
    formula = ", ".join(entries)
    if definitions or len(entries) < cells.size or len(shape) > 1 or len(formula) > _LINE:
        return title
    return f"expression [{formula}]" if shape else f"expression {formula}"


def _entries(page: Page, function: Function, forms: list[Form]) -> tuple[list[str], list[str]]:
    """Some forms as formulas, and the definitions that these need."""
    names = Names(Graph(function.graph.dimension, [], 0), page.notation)
    if sum(map(len, forms)) <= MOST_TERMS:
        symbols = {symbol: value for form in forms for symbol, value in form.items()}
        used = function._replace(graph=function.graph.with_output(symbols))
        if is_short(used, page.notation):
            formulas = Formulas(used, names.coordinates, names)
            return [*map(formulas.form, forms)], formulas.definitions()
    return [excerpt(function, names.coordinates, form) for form in forms], []


def _write_cnf(page: Page, formula: Cnf) -> str:
    """Also gives it in one line."""
    count, words = len(formula.lists), page.notation.words
    either, both, negation, variable = (" | ", " & ", "~", "x{}")
    if is_latex := isinstance(page.notation, Latex):
        either, both, negation, variable = (r" \lor ", r" \land ", r"\lnot ", "x_{{{}}}")

    def spelled(clause: Clause) -> str:
        shown = [negation * (x < 0) + variable.format(abs(x)) for x in clause[:_MOST_LITERALS]]
        return f"({either.join(shown + ['...'] * (len(shown) < len(clause))) or words('false')})"

    clauses = [spelled(formula.lists[i]) for i in range(min(count, _MOST_CLAUSES))]
    clauses += ["..."] * (len(clauses) < count)
    title = f"formula of {counted(count, 'clause')} in {counted(formula.variables, 'variable')}"
    text = both.join(clauses) or words("true")
    unbroken = both.join(map(page.inline, clauses)) if count and not is_latex else text
    page.present(f"A {title}:", [unbroken])
    return f"{title}: {text}" if len(text) <= _LINE else title
