"""The three subdifferentials, side by side."""

from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from sat2stat.pictures.plane import Plane
from sat2stat.subdifferentials import subdifferential
from solvers.kernel.array_types import Floats
from solvers.kernel.deadline import OutOfTime
from solvers.kernel.errors import InputError
from solvers.kernel.rational import approximate, rational
from stationarity.problems import Problem

_NOTIONS = {"frechet": "Fréchet", "limiting": "Limiting", "clarke": "Clarke"}
_COLOUR = "tab:blue"


def draw_sets(panels: Any, problem: Problem, plane: Plane, timeout: float) -> None:
    """Each panel gets a set, projected onto the plane, or the reason why it has none."""
    reach = 0.0
    for axes, (notion, title) in zip(panels, _NOTIONS.items(), strict=True):
        shadows, status = _shadows(problem, notion, plane, timeout / len(_NOTIONS))
        axes.set_title(f"{title}: {status}", fontsize=10)
        for shadow in shadows:
            x, y = _outline(shadow).T
            axes.fill(x, y, color=_COLOUR, alpha=0.3, linewidth=0)
            axes.plot([*x, x[0]], [*y, y[0]], "o-", color=_COLOUR, linewidth=2)
            reach = max(reach, abs(shadow).max())
        axes.plot(0, 0, "+", color="black", markersize=10)
    limits = np.array([-1.2, 1.2]) * (reach or 1)
    for axes in panels:
        axes.set(xlim=limits, ylim=limits)
        axes.locator_params(nbins=5)
        if len(plane.units) == 1:
            axes.set_yticks([])


def _shadows(
    problem: Problem, notion: str, plane: Plane, timeout: float
) -> tuple[list[Floats], str]:
    if notion not in problem.notions:
        return [], f"not known for {problem.kind}"
    try:
        found = subdifferential(problem, notion, timeout=timeout)
    except OutOfTime:
        return [], "not found in time"
    except InputError:
        return [], "too large to list"
    if not found.polytopes:
        return [], "empty"
    shadows = []
    for polytope in found.polytopes:
        vertices = [[approximate(rational(x)) for x in vertex] for vertex in polytope.vertices]
        if not np.isfinite(vertices).all():
            return [], "too large to draw"
        shadows.append(np.pad(vertices @ plane.units.T, [(0, 0), (0, 2 - len(plane.units))]))
    return shadows, "contains 0" if [0] * problem.dimension in found else "does not contain 0"


def _outline(points: Floats) -> Floats:
    try:
        return np.asarray(points[ConvexHull(points).vertices])
    except QhullError:  # a point or a segment
        along = points[:, np.ptp(points, axis=0).argmax()]
        return points[[along.argmin(), along.argmax()]]
