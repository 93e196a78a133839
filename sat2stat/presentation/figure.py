"""A picture of a function near its point, and its subdifferentials. Floats draw it."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.spatial import ConvexHull, QhullError

from sat2stat.plots import tidy
from sat2stat.presentation.formulas import Names
from sat2stat.presentation.notation import Notation
from sat2stat.presentation.problems import one_line
from sat2stat.presentation.section import GridValues, Plane, Sampler, plane_for, unit
from solvers.kernel.array_types import Floats
from solvers.kernel.deadline import NEVER, OutOfTime
from solvers.kernel.errors import InputError
from solvers.kernel.forms import sparse
from solvers.kernel.rational import approximate, rational
from stationarity.exact.check.constrained import has_constraints
from stationarity.exact.decide import decide
from stationarity.exact.sets import subdifferential
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict

_SMALL = 8  # variables; with more, a projection onto a plane says little about a set
_RESOLVED = 1e-4  # a window narrower than this share of the point's size is labelled by steps
_DESCENT = "tab:green"
_INFEASIBLE: dict[str, Any] = {"color": "0.55", "alpha": 0.75, "label": "infeasible"}
_TEXT: dict[str, Any] = {"parse_math": False}  # a name may hold dollar signs
_NOTIONS = {"frechet": "Fréchet", "limiting": "Limiting", "clarke": "Clarke"}
_COLOUR = "tab:blue"


def problem_figure(problem: Problem, timeout: float) -> Figure:
    """`timeout` bounds the search for descent, and again that for the subdifferentials."""
    if not problem.dimension:
        raise InputError("a function without variables cannot be drawn")
    sampler, spelling = Sampler(problem), Names(problem, Notation("glance"))
    result = decide(problem, timeout=timeout)
    plane = plane_for(problem.local_model(), result.direction)
    descent = None
    if result.direction is not None:
        descent = plane.units @ unit(sparse(map(rational, result.direction)), problem.dimension)
    samples = sampler.sample(plane, descent)
    is_line, is_constrained = problem.dimension == 1, has_constraints(problem)
    heights = [4 if is_line else 5.6]
    if problem.dimension <= _SMALL and not is_constrained:
        heights.append(1.6 if is_line else 3.2)
    figure = Figure(figsize=(8, sum(heights)), layout="constrained")
    top, *bottom = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    axes = top.subplots()
    names, centre = _label(axes, spelling, plane, samples)
    (_draw_curve if is_line else _draw_surface)(axes, samples, centre, descent)
    axes.set_title(_title(spelling, result.verdict, is_constrained), fontsize=11, **_TEXT)
    top.legend(loc="outside lower center", ncols=3, frameon=False)
    for part in bottom:
        panels = [tidy(panel) for panel in part.subplots(1, 3, sharey=True)]
        _draw_sets(panels, problem, plane, timeout)
        projected = ", projected onto the plane" if problem.dimension > 2 else ""
        part.suptitle(f"The subdifferentials{projected} (+ marks 0)", fontsize=11)
        for panel in panels:
            panel.set_xlabel(f"slope in {names[0]}", **_TEXT)
        if not is_line:
            panels[0].set_ylabel(f"slope in {names[1]}", **_TEXT)
    return figure


def _title(names: Names, verdict: Verdict, is_constrained: bool) -> str:
    found = "a" if verdict == Verdict.NOT_STATIONARY else "no"
    finding = f"The point has {found} {'feasible ' * is_constrained}descent direction"
    if verdict == Verdict.UNKNOWN:
        finding = (
            f"No descent direction was {'proved feasible' if is_constrained else 'found in time'}"
        )
    formula = one_line(names, NEVER)
    return f"{names.letter('F')} = {formula}\n{finding}" if formula else finding


def _label(
    axes: Any, spelling: Names, plane: Plane, samples: GridValues
) -> tuple[list[str], Floats]:
    """Name the axes. Gives their short names, and the point's place on them."""
    problem, coordinates = spelling.problem, spelling.coordinates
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
        if samples.ticks[-1] > _RESOLVED * abs(point).max():
            centre = point
        else:
            labels = [f"change in {name}" for name in names]
    for setter, label in zip((axes.set_xlabel, axes.set_ylabel), labels, strict=False):
        setter(label, **_TEXT)
    return names, centre


def _kink_label(samples: GridValues) -> str:
    return "kinks" if samples.has_all_kinks else "some of the kinks"


def _draw_curve(axes: Any, samples: GridValues, centre: Floats, descent: Floats | None) -> None:
    tidy(axes).set_ylabel("change in the function")
    axes.plot(centre + samples.ticks, samples.changes, linewidth=2)
    if len(samples.kinks):
        heights = np.interp(samples.kinks, samples.ticks, samples.changes)
        axes.plot(centre + samples.kinks, heights, "kD", markersize=5, label=_kink_label(samples))
    if samples.infeasible.any():
        style: dict[str, Any] = {"transform": axes.get_xaxis_transform(), **_INFEASIBLE}
        axes.fill_between(centre + samples.ticks, 0, 1, where=samples.infeasible, **style)
    _draw_point(axes, [centre[0], 0])
    if descent is not None:
        _draw_arrow(axes, [centre[0], 0], [centre[0] + descent[0] * samples.ticks[-1] / 3, 0])


def _draw_surface(axes: Any, samples: GridValues, centre: Floats, descent: Floats | None) -> None:
    x, y = centre[:, None] + samples.ticks
    reach = abs(samples.changes).max() or 1
    # No level is 0: rounding would make a flat region flicker between two colours.
    levels = np.linspace(-reach, reach, 24)
    colours = {"cmap": "RdBu_r", "norm": CenteredNorm(halfrange=1.3 * reach)}
    filled = axes.contourf(x, y, samples.changes, levels, **colours)
    bar = axes.inset_axes([1.04, 0, 0.04, 1])
    axes.figure.colorbar(filled, bar, ticks=MaxNLocator(7), label="change in the function")
    if samples.infeasible.any():
        veil = {"colors": _INFEASIBLE["color"], "alpha": _INFEASIBLE["alpha"]}
        axes.contourf(x, y, samples.infeasible, [0.5, 1.5], **veil)
        axes.fill([], [], **_INFEASIBLE)
    if len(samples.kinks):
        style: dict[str, Any] = {"colors": "black", "linewidths": 1.1, "capstyle": "round"}
        lines = LineCollection(list(samples.kinks + centre), label=_kink_label(samples), **style)
        axes.add_collection(lines)
    if not samples.changes.any():
        note = "The function is constant on this plane."
        axes.text(0.5, 0.75, note, ha="center", transform=axes.transAxes)
    axes.set_aspect("equal")
    axes.locator_params(nbins=6)
    _draw_point(axes, centre)
    if descent is not None:
        _draw_arrow(axes, centre, centre + descent * samples.ticks[-1] / 3)


def _draw_point(axes: Any, place: Any) -> None:
    axes.plot(*place, "o", color="black", mfc="gold", markersize=9, zorder=5, label="the point")


def _draw_arrow(axes: Any, start: Any, end: Any) -> None:
    style = {"arrowstyle": "-|>", "color": _DESCENT, "lw": 3, "mutation_scale": 20}
    axes.annotate("", end, start, arrowprops=style, zorder=4)
    axes.plot([], [], color=_DESCENT, linewidth=3, label="descent direction")


def _draw_sets(panels: Any, problem: Problem, plane: Plane, timeout: float) -> None:
    """Each panel gets a set, projected onto the plane, or the reason why it has none."""
    reach = 0.0
    for axes, (notion, title) in zip(panels, _NOTIONS.items(), strict=True):
        projections, status = _projections(problem, notion, plane, timeout / len(_NOTIONS))
        axes.set_title(f"{title}: {status}", fontsize=10)
        for projection in projections:
            x, y = _outline(projection).T
            axes.fill(x, y, color=_COLOUR, alpha=0.3, linewidth=0)
            axes.plot([*x, x[0]], [*y, y[0]], "o-", color=_COLOUR, linewidth=2)
            reach = max(reach, abs(projection).max())
        axes.plot(0, 0, "+", color="black", markersize=10)
    limits = np.array([-1.2, 1.2]) * (reach or 1)
    for axes in panels:
        axes.set(xlim=limits, ylim=limits)
        axes.locator_params(nbins=5)
        if len(plane.units) == 1:
            axes.set_yticks([])


def _projections(
    problem: Problem, notion: str, plane: Plane, timeout: float
) -> tuple[list[Floats], str]:
    if notion not in problem.notions:
        return [], f"not known for {problem.kind}"
    if notion != "frechet" and not problem._has_same_subdifferentials(NEVER):
        return [], "not known"
    try:
        found = subdifferential(problem, notion, timeout=timeout)
    except OutOfTime:
        return [], "not found in time"
    except InputError:
        return [], "too large to list"
    if not found.polytopes:
        return [], "empty"
    projections = []
    for polytope in found.polytopes:
        vertices = [[approximate(rational(x)) for x in vertex] for vertex in polytope.vertices]
        if not np.isfinite(vertices).all():
            return [], "too large to draw"
        projections.append(np.pad(vertices @ plane.units.T, [(0, 0), (0, 2 - len(plane.units))]))
    return projections, "contains 0" if [0] * problem.dimension in found else "does not contain 0"


def _outline(points: Floats) -> Floats:
    try:
        return np.asarray(points[ConvexHull(points).vertices])
    except QhullError:  # a point or a segment
        along = points[:, np.ptp(points, axis=0).argmax()]
        return points[[along.argmin(), along.argmax()]]
