"""The figure of a problem: its function near the point, and its subdifferentials."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sat2stat.pictures.plane import Plane, plane_for, unit
from sat2stat.pictures.section import change_of
from sat2stat.pictures.sets import draw_sets
from sat2stat.pictures.survey import Survey, Surveyor, grid_side
from sat2stat.plots import tidy
from sat2stat.writing.cards import Rounding
from sat2stat.writing.model_formulas import Coordinates
from sat2stat.writing.problem_formulas import function_of, names_of
from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError
from solvers.kernel.forms import sparse
from solvers.kernel.rational import approximate, rational
from stationarity.exact.decide import decide
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict

_SMALL = 8  # variables; with more, a projection onto a plane says little about a set
_RESOLVED = 1e-4  # a window narrower than this share of the point's size is labelled by steps
_DESCENT = "tab:green"
_TEXT: dict[str, Any] = {"parse_math": False}  # a name may hold dollar signs
_FINDINGS = {
    Verdict.NOT_STATIONARY: "The point has a descent direction",
    Verdict.STATIONARY: "The point has no descent direction",
    Verdict.UNKNOWN: "No descent direction was found in time",
}


def problem_figure(problem: Problem, timeout: float) -> Figure:
    """`timeout` bounds the search for descent, and again that for the subdifferentials."""
    if not problem.dimension:
        raise InputError("a function without variables cannot be drawn")
    change, arrays = change_of(problem)
    side = grid_side(arrays)
    result = decide(problem, timeout=timeout)
    plane = plane_for(problem.local_model(), result.direction)
    descent = None
    if result.direction is not None:
        descent = plane.units @ unit(sparse(map(rational, result.direction)), problem.dimension)
    survey = Surveyor(change, side, plane).survey(descent)
    is_line, is_small = problem.dimension == 1, problem.dimension <= _SMALL
    heights = [4 if is_line else 5.6]
    if is_small:
        heights.append(1.6 if is_line else 3.2)
    figure = Figure(figsize=(8, sum(heights)), layout="constrained")
    top, *bottom = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    axes = top.subplots()
    names, centre = _label(axes, problem, plane, survey)
    (_draw_curve if is_line else _draw_surface)(axes, survey, centre, descent)
    axes.set_title(f"{_formula(problem)}{_FINDINGS[result.verdict]}", fontsize=11, **_TEXT)
    top.legend(loc="outside lower center", ncols=3, frameon=False)
    for part in bottom:
        panels = [tidy(panel) for panel in part.subplots(1, 3, sharey=True)]
        draw_sets(panels, problem, plane, timeout)
        projected = ", projected onto the plane" if problem.dimension > 2 else ""
        part.suptitle(f"The subdifferentials{projected} (+ marks 0)", fontsize=11)
        for panel in panels:
            panel.set_xlabel(f"slope in {names[0]}", **_TEXT)
        if not is_line:
            panels[0].set_ylabel(f"slope in {names[1]}", **_TEXT)
    return figure


def _formula(problem: Problem) -> str:
    names = names_of(problem, Rounding())
    function = function_of(problem, names)
    if function is None or function.definitions or len(function.formula) > 60:
        return ""
    return f"{names.letter('F')} = {function.formula}\n"


def _label(axes: Any, problem: Problem, plane: Plane, survey: Survey) -> tuple[list[str], Floats]:
    """Name the axes. Gives their short names, and the point's place on them."""
    coordinates = Coordinates(Rounding(), problem.dimension, problem.variable_name)
    centre = np.zeros(len(plane.units))
    if problem.dimension > 2:
        names = ["s", "t"]
        labels = [
            textwrap.shorten(
                f"{name}: distance along {coordinates.vector(d)}", 60, placeholder=" …"
            )
            for name, d in zip(names, plane.directions, strict=True)
        ]
    else:
        names = labels = [*map(coordinates.variable, range(problem.dimension))]
        point = np.array([*map(approximate, problem.point)])
        if survey.ticks[-1] > _RESOLVED * abs(point).max():
            centre = point
        else:
            labels = [f"change in {name}" for name in names]
    for setter, label in zip((axes.set_xlabel, axes.set_ylabel), labels, strict=False):
        setter(label, **_TEXT)
    return names, centre


def _kink_label(survey: Survey) -> str:
    return "kinks" if survey.has_all_kinks else "some of the kinks"


def _draw_curve(axes: Any, survey: Survey, centre: Floats, descent: Floats | None) -> None:
    tidy(axes).set_ylabel("change in the function")
    axes.plot(centre + survey.ticks, survey.changes, linewidth=2)
    if len(survey.kinks):
        heights = np.interp(survey.kinks, survey.ticks, survey.changes)
        axes.plot(centre + survey.kinks, heights, "kD", markersize=5, label=_kink_label(survey))
    _draw_point(axes, [centre[0], 0])
    if descent is not None:
        _draw_arrow(axes, [centre[0], 0], [centre[0] + descent[0] * survey.ticks[-1] / 3, 0])


def _draw_surface(axes: Any, survey: Survey, centre: Floats, descent: Floats | None) -> None:
    x, y = centre[:, None] + survey.ticks
    reach = abs(survey.changes).max() or 1
    # No level is 0: rounding would make a flat region flicker between two colours.
    levels = np.linspace(-reach, reach, 24)
    colours = {"cmap": "RdBu_r", "norm": CenteredNorm(halfrange=1.3 * reach)}
    filled = axes.contourf(x, y, survey.changes, levels, **colours)
    bar = axes.inset_axes([1.04, 0, 0.04, 1])
    axes.figure.colorbar(filled, bar, ticks=MaxNLocator(7), label="change in the function")
    if len(survey.kinks):
        style: dict[str, Any] = {"colors": "black", "linewidths": 1.1, "capstyle": "round"}
        lines = LineCollection(list(survey.kinks + centre), label=_kink_label(survey), **style)
        axes.add_collection(lines)
    if not survey.changes.any():
        note = "The function is constant on this plane."
        axes.text(0.5, 0.75, note, ha="center", transform=axes.transAxes)
    axes.set_aspect("equal")
    axes.locator_params(nbins=6)
    _draw_point(axes, centre)
    if descent is not None:
        _draw_arrow(axes, centre, centre + descent * survey.ticks[-1] / 3)


def _draw_point(axes: Any, place: Any) -> None:
    axes.plot(*place, "o", color="black", mfc="gold", markersize=9, zorder=5, label="the point")


def _draw_arrow(axes: Any, start: Any, end: Any) -> None:
    style = {"arrowstyle": "-|>", "color": _DESCENT, "lw": 3, "mutation_scale": 20}
    axes.annotate("", end, start, arrowprops=style, zorder=4)
    axes.plot([], [], color=_DESCENT, linewidth=3, label="descent direction")
