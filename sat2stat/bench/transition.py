"""The campaign across the phase transition, with its table and plots. Needs matplotlib."""

from pathlib import Path
from typing import Any

from reductions.sources.sat import PER_RATIO, VARIABLES
from reductions.validation.campaign import FRECHET, Campaign, Transition, phase_transition
from sat2stat import plots
from sat2stat.bench.tables import csv_text
from stationarity.files import output


def plot_transition(
    campaign: Campaign, per_ratio: int = PER_RATIO, variables: int = VARIABLES
) -> tuple[Transition, Path]:
    """What was found, and the picture of it."""
    table, *pictures = (campaign.folder / f"transition.{end}" for end in ("csv", "png", "pdf"))
    output.require_side_file(table, b"ratio,PySAT,")
    for picture in pictures:
        output.require_side_file(picture, plots.MARK)
    found = phase_transition(campaign, per_ratio, variables)
    title = f"Random 3-SAT, {variables} variables, {per_ratio} formulas a ratio"
    figure = _figure(found.shares, title)
    with output.together([table, *pictures]):
        output.write_text(table, csv_text(["ratio", "PySAT", *FRECHET], found.shares))
        for picture in pictures:
            plots.save(figure, picture)
    return found, pictures[0]


def _figure(shares: list[list[float]], title: str) -> Any:
    axes = plots.new_axes("clauses per variable", "fraction of the formulas")
    ratios, unsatisfiable, *stationary = zip(*shares, strict=True)
    axes.plot(ratios, unsatisfiable, color="lightgrey", linewidth=7, label="UNSAT (PySAT)")
    for index, (name, own) in enumerate(zip(FRECHET, stationary, strict=True)):
        style = {"markersize": 14 - 1.8 * index, "fillstyle": "none"}
        axes.plot(ratios, own, "o", label=f"stationary ({name})", **style)
    axes.set_title(title, fontsize=10)
    axes.legend(fontsize=9, labelspacing=0.8)
    return axes.figure
