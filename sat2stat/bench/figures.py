"""The plots of a report."""

import itertools
from statistics import median
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sat2stat.bench.results import Outcome
from sat2stat.bench.scores import Scores
from sat2stat.plots import new_axes, tidy

_FASTEST = 1e-4  # seconds; a logarithmic axis has no zero
_MOST_PANELS = 30


def _styles(scores: Scores) -> dict[str, dict[str, Any]]:
    markers = itertools.cycle("osD^vP*X<>p")
    return {
        tester: {
            "color": colormaps["tab10"](index % 10),
            "marker": next(markers),
            "markersize": 3.5,
        }
        for index, tester in enumerate(sorted(scores.testers))
    }


def _legend(figure: Any, scores: Scores, **placing: Any) -> None:
    styles = _styles(scores)
    labels = [f"{name} ({wrong} wrong)" if wrong else str(name) for name, wrong, *_ in scores.table]
    legend = figure.legend(
        [Line2D([], [], **styles[name]) for name in scores.testers], labels, **placing
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def _solved(scores: Scores, tester: str) -> dict[str, float]:
    own = (run for run in scores.runs if run.tester == tester and run.outcome == Outcome.CORRECT)
    return {run.instance: max(run.seconds, _FASTEST) for run in own}


def _panels(count: int, height: float) -> tuple[Any, list[Any]]:
    columns = min(4, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(6.4, 2.9 * columns), height * rows + 0.9), layout="constrained")
    return figure, [tidy(figure.add_subplot(rows, columns, index + 1)) for index in range(count)]


def cactus(scores: Scores) -> Any:
    axes = new_axes(f"instances solved correctly, of {scores.instances}", "seconds", (8, 4.2))
    for tester, style in _styles(scores).items():
        times = sorted(_solved(scores, tester).values())
        axes.plot(range(1, len(times) + 1), times, markevery=1 + len(times) // 150, **style)
    axes.axhline(scores.timeout, color="grey", linestyle="--")
    axes.set(yscale="log", xlim=(0, scores.instances + 1))
    _legend(axes.figure, scores, loc="outside right upper")
    return axes.figure


def scatter(scores: Scores) -> Any | None:
    """Every pair of testers; with many, the best one against each of the others."""
    ranked = [str(row[0]) for row in sorted(scores.table, key=lambda row: row[-1])]
    pairs = list(itertools.combinations(ranked, 2))
    pairs = pairs if len(pairs) <= 10 else pairs[: min(len(ranked) - 1, _MOST_PANELS)]
    if not pairs:
        return None
    figure, panels = _panels(len(pairs), 2.8)
    instances, failed = sorted({run.instance for run in scores.runs}), 2 * scores.timeout
    for axes, pair in zip(panels, pairs, strict=True):
        solved = [_solved(scores, tester) for tester in pair]
        times = [[own.get(instance, failed) for instance in instances] for own in solved]
        ends = (min(map(min, times)) / 2, 2 * failed)
        axes.plot(ends, ends, color="grey", linewidth=0.8)
        axes.axhline(scores.timeout, color="grey", linestyle="--", linewidth=0.8)
        axes.axvline(scores.timeout, color="grey", linestyle="--", linewidth=0.8)
        axes.scatter(*times, s=12, alpha=0.6)
        axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends, box_aspect=1)
        axes.set_xlabel(f"{pair[0]} (s)", parse_math=False)
        axes.set_ylabel(f"{pair[1]} (s)", parse_math=False)
    return figure


def scaling(scores: Scores) -> Any:
    families = sorted({run.family for run in scores.runs})[:_MOST_PANELS]
    figure, panels = _panels(len(families), 2.1)
    times: dict[tuple[str, str], dict[int, list[float]]] = {}
    for run in scores.runs:
        seconds = (
            max(run.seconds, _FASTEST) if run.outcome == Outcome.CORRECT else 2 * scores.timeout
        )
        times.setdefault((run.family, run.tester), {}).setdefault(run.size, []).append(seconds)
    for axes, family in zip(panels, families, strict=True):
        for tester, style in _styles(scores).items():
            by_size = sorted(times.get((family, tester), {}).items())
            axes.plot([size for size, _ in by_size], [median(own) for _, own in by_size], **style)
        axes.axhline(scores.timeout, color="grey", linestyle="--", linewidth=0.8)
        axes.set_yscale("log")
        axes.locator_params(axis="x", integer=True, nbins=5)
        axes.set_title(family, fontsize=10, parse_math=False)
    figure.supxlabel("size")
    figure.supylabel("median seconds")
    _legend(figure, scores, loc="outside upper center", ncols=3)
    return figure
