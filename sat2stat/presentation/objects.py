"""How each public object shows itself. `solvers.display` calls `written`."""

import html
from dataclasses import replace
from functools import singledispatch

import numpy as np

from reductions.sources.cnf import Clause, Cnf
from sat2stat.presentation.formulas import (
    MOST_TERMS,
    Formulas,
    Names,
    SmoothGraph,
    excerpt,
    is_short,
)
from sat2stat.presentation.pages import NotebookPage, Page, ShortPage, counted
from sat2stat.presentation.problems import problem_line, write_problem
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


@singledispatch
def written(value: object, style: Style) -> str | None:
    from sat2stat.presentation.results import summary_of  # loads the solvers, unlike the rest

    if (summary := summary_of(value)) is None or style == "latex":
        return None
    title, rows = summary
    if style == "line":
        return title
    if style == "text":
        return "\n".join([title, *(f"  {label}: {text}" for label, text in rows)])
    cell = '<td style="text-align: left">{}</td>'.format
    body = "".join(f"<tr>{cell(label)}{cell(html.escape(text))}</tr>" for label, text in rows)
    # The classes keep MathJax from reading a dollar sign in a file's name as a formula.
    opening = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<b>{html.escape(title)}</b><table>{body}</table></div>"


def _page(style: Style) -> Page:
    return NotebookPage() if style == "latex" else ShortPage()


@written.register
def _problem(problem: Problem, style: Style) -> str | None:
    if style == "html":
        return None
    return problem_line(problem) if style == "line" else write_problem(_page(style), problem)


@written.register
def _expression(expression: Expression, style: Style) -> str | None:
    if style == "html":
        return None
    page, shape = _page(style), expression.shape
    dimension = expression.variables.size
    title = f"expression of shape {shape} in {counted(dimension, 'variable')}"
    try:
        lowering = Lowering(dimension, [expression.node], _MOST_WORK)
    except InputError:  # too large, or without an exact form
        if style == "line":
            return title
        nodes = [node for node in ancestry([expression.node]) if node.arguments]
        names = dict.fromkeys(n.name for n in nodes if not isinstance(n.operation, Linear))
        operations = ", ".join(names).replace("_", " ")
        page.say(f"An {title}, built with {operations}." if names else f"An {title}.")
        return page.finish()
    graph = SmoothGraph(dimension, lowering.builder.nodes, {}, lowering.operations)
    forms = list(lowering.cells[expression.node].flat[:_MOST_ENTRIES])
    entries, definitions = _entries(page, graph, forms)
    rest = int(np.prod(shape)) - len(entries)
    if style == "line":
        formula = ", ".join(entries)
        if definitions or rest or len(shape) > 1 or len(formula) > _LINE:
            return title
        return f"expression [{formula}]" if shape else f"expression {formula}"
    if shape:
        page.say(f"An {title}" + (":" if entries else "."))
        places = (", ".join(map(str, np.unravel_index(i, shape))) for i in range(len(entries)))
        words = page.notation.words
        lines = [words(f"[{place}] ") + entry for place, entry in zip(places, entries, strict=True)]
        page.display([*lines, words(f"and {rest:,} more")] if rest else lines)
    else:
        page.say(page.math(entries[0]))
    page.define(definitions)
    return page.finish()


def _entries(page: Page, model: SmoothGraph, forms: list[Form]) -> tuple[list[str], list[str]]:
    """Some forms as formulas, and the definitions that these need."""
    names = Names(Graph(model.dimension, [], 0), page.notation)
    coordinates = names.coordinates()
    if sum(map(len, forms)) <= MOST_TERMS:
        used = model.with_output({s: value for form in forms for s, value in form.items()})
        used = replace(model, nodes=used.nodes, output=used.output)
        if is_short(used):
            formulas = Formulas(used, coordinates, names, as_written=True)
            return [*map(formulas.form, forms)], formulas.definitions()
    return [excerpt(model, coordinates, form) for form in forms], []


@written.register
def _cnf(formula: Cnf, style: Style) -> str | None:
    if style == "html":
        return None
    page, count = _page(style), len(formula.lists)
    either, both, negation, variable = (" | ", " & ", "~", "x{}")
    if style == "latex":
        either, both, negation, variable = (r" \lor ", r" \land ", r"\lnot ", "x_{{{}}}")
    dots = [page.notation.ellipsis]

    def spelled(clause: Clause) -> str:
        shown = [negation * (x < 0) + variable.format(abs(x)) for x in clause[:_MOST_LITERALS]]
        inside = either.join(shown + dots * (len(shown) < len(clause)))
        return f"({inside or page.notation.words('false')})"

    clauses = [spelled(formula.lists[i]) for i in range(min(count, _MOST_CLAUSES))]
    clauses += dots * (len(clauses) < count)
    title = f"formula of {counted(count, 'clause')} in {counted(formula.variables, 'variable')}"
    text = both.join(clauses) or page.notation.words("true")
    if style == "line":
        return f"{title}: {text}" if len(text) <= _LINE else title
    page.say(f"A {title}:")
    page.display([both.join(map(page.math, clauses)) if style == "text" and count else text])
    return page.finish()
