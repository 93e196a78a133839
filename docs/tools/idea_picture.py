"""Draw the README's picture: `python docs/tools/idea_picture.py`.

The surfaces, verdicts, direction and assignment all come from sat2stat itself.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import colormaps
from mpl_toolkits.mplot3d.proj3d import proj_transform

import sat2stat

PICTURE = Path(__file__).parents[1] / "images" / "idea.png"
FORMULAS = ([[1, 2], [-1]], [[1, 2], [-1], [-2]])
NAMES = {1: "x", 2: "y"}
RED, GREEN, GREY = "#c0392b", "#1b7a43", "#555555"
LEFT, MIDDLE, RIGHT = 0.115, 0.48, 0.865  # the columns' centres, as parts of the width


def clause_text(clause):
    return "(" + " or ".join("not " * (v < 0) + NAMES[abs(v)] for v in clause) + ")"


def draw_function(axes, problem, direction, colour):
    x, y = np.meshgrid(*[np.linspace(-1, 1, 41)] * 2)
    f = np.vectorize(lambda *point: float(problem.value(point)))(x, y)
    shades = colormaps["Blues"](0.15 - 0.7 * f)
    axes.plot_surface(x, y, f, facecolors=shades, shade=False, rstride=1, cstride=1, zorder=1)
    axes.plot_wireframe(x, y, f, rstride=5, cstride=5, color="#5b7fa3", linewidth=0.5, zorder=2)
    axes.scatter(0, 0, 0, color=colour, s=70, zorder=4)
    axes.text(0, 0, 0.17, "origin", ha="center", color=colour, weight="bold", zorder=5)
    for x_at, y_at, label in (
        (0.55, 1.3, "x > 0"),
        (-0.5, 1.3, "x < 0"),
        (-1.3, -0.55, "y < 0"),
        (-1.3, 0.5, "y > 0"),
    ):
        height = float(problem.value(np.clip([x_at, y_at], -1, 1)))
        axes.text(x_at, y_at, height - 0.12, label, ha="center", color=GREY, size=10)
    axes.set(xlim=(-1, 1), ylim=(-1, 1), zlim=(-1, 0.1))
    axes.set_box_aspect((1, 1, 0.42), zoom=1.35)
    axes.view_init(elev=27, azim=122)
    axes.set_axis_off()
    if direction is not None:
        step = 0.8 * np.array([*direction, problem.slope(direction)], dtype=float)
        tail, head = (proj_transform(*end, axes.get_proj())[:2] for end in (0 * step, step))
        arrow = {"facecolor": colour, "edgecolor": "white", "width": 4, "headwidth": 14}
        axes.annotate("", head, tail, arrowprops=arrow, annotation_clip=False)


def draw_row(figure, clauses, height):
    instance = sat2stat.reduce(clauses, "plt")
    result = sat2stat.test(instance.problem, certificate=True)
    assert sat2stat.check_certificate(instance.problem, result.certificate)
    if result.direction is None:
        colour, kind, verdict = GREEN, "unsatisfiable", "stationary"
        reason = "There is no way down,\nand a checked proof\nsays so."
    else:
        colour, kind, verdict = RED, "satisfiable", "not stationary"
        values = (f"{NAMES[abs(v)]} = {v > 0}".lower() for v in instance.decode(result.direction))
        reason = "There is a way down.\nIts signs are a solution:\n" + ", ".join(values)
    formula = "\nand ".join(map(clause_text, clauses))
    for column, head, body in ((LEFT, kind, formula), (RIGHT, verdict, reason)):
        figure.text(column, height + 0.07, head, ha="center", color=colour, size=15, weight="bold")
        figure.text(column, height + 0.04, body, ha="center", va="top", linespacing=1.5)
    for column in (0.245, 0.715):
        figure.text(column, height, "→", ha="center", va="center", size=28, color=GREY)
    function = str(instance.problem).splitlines()[0].replace("x_1", "x").replace("x_2", "y")
    figure.text(MIDDLE, height + 0.165, function, ha="center", size=11)
    box = (MIDDLE - 0.22, height - 0.24, 0.44, 0.42)
    axes = figure.add_axes(box, projection="3d", computed_zorder=False, facecolor="none")
    draw_function(axes, instance.problem, result.direction, colour)
    for artist in axes.get_children():
        artist.set_clip_on(False)


def main():
    plt.rc("font", size=12)
    figure = plt.figure(figsize=(10, 5.4))
    heads = {LEFT: "A formula", MIDDLE: "becomes a function", RIGHT: "whose origin is"}
    for column, head in heads.items():
        figure.text(column, 0.95, head, ha="center", size=15)
    for line in (0.92, 0.41):
        figure.add_artist(plt.Line2D((0.02, 0.98), (line, line), color="#dddddd", linewidth=1))
    for clauses, height in zip(FORMULAS, (0.70, 0.19), strict=True):
        draw_row(figure, clauses, height)
    figure.savefig(PICTURE, dpi=130)


if __name__ == "__main__":
    main()
