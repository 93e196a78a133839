"""The plots of a report. They are laid out by hand, in inches, as there may be hundreds."""

import io
import itertools
import math
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from matplotlib import colormaps, font_manager, rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline
from matplotlib.ticker import MaxNLocator, NullLocator
from PIL import Image

from sat2stat import plots
from sat2stat.bench.results import Outcome
from sat2stat.bench.scores import Scores

OVERVIEW_PANELS = 12
_FASTEST = 1e-4  # seconds; a logarithmic axis has no zero
_MOST_PAIRS = 10
_FONT = "DejaVu Sans"
_SETTINGS: Any = {
    "font.family": _FONT,
    "pdf.compression": 1,
    "font.size": 8,
    "text.usetex": False,
    "text.parse_math": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
_LINE_LETTERS, _MOST_LINES = 26, 3  # of a name
_LINE_INCHES = 0.14
_LEGEND_ROWS = 20
_WIDE_NUMBER = 10_000  # five such labels would touch
_GRID = 70  # points of a scatter plot closer than one such part of an axis are drawn once
_LIMIT = {"color": "grey", "linestyle": "--", "linewidth": 0.8}


@dataclass(frozen=True)
class Plot:
    name: str
    panels: list[Callable[[Any], None]]
    size: tuple[float, float]
    """Of one panel's axes."""
    has_legend: bool


class Plots:
    """The three `overviews`, and each of their panels among the `singles`."""

    def __init__(self, scores: Scores) -> None:
        self._scores = scores
        self._times: dict[str, dict[str, float]] = {name: {} for name in scores.testers}
        self._sizes: dict[str, dict[str, dict[int, list[float]]]] = {}
        self._failed = 2 * scores.timeout
        for run in scores.runs:
            is_solved = run.outcome == Outcome.CORRECT
            seconds = max(run.seconds, _FASTEST) if is_solved else self._failed
            self._times[run.tester][run.instance] = seconds
            own = self._sizes.setdefault(run.family, {}).setdefault(run.tester, {})
            own.setdefault(run.size, []).append(seconds)
        self._names = _short_names(scores.testers)
        self._families = _short_names(sorted(self._sizes))
        names = [*self._names.values(), *self._families.values()]
        self._note = " (incomplete campaign)" if scores.incomplete else ""
        self._name_inches = _LINE_INCHES * (1 + max(name.count("\n") for name in names))
        ranked = [str(row[0]) for row in sorted(scores.table, key=lambda row: row[-1])]
        ranked = [name for name in ranked if self._times[name]]
        pairs = list(itertools.combinations(ranked, 2))
        pairs = pairs if len(pairs) <= _MOST_PAIRS else pairs[: len(ranked) - 1]
        scatter = [
            Plot(f"scatter {a} vs {b}", [partial(self._scatter, a, b)], (2.2, 2.2), False)
            for a, b in pairs
        ]
        scaling = [
            Plot(f"scaling {family}", [partial(self._scaling, family)], (2.4, 1.8), True)
            for family in self._families
        ]
        self.singles = scatter + scaling
        self.overviews = [Plot("cactus", [self._cactus], (4.6, 3.2), True)]
        for name, own_plots in (("scatter", scatter), ("scaling", scaling)):
            if own_plots:
                panels = [plot.panels[0] for plot in own_plots[:OVERVIEW_PANELS]]
                self.overviews.append(Plot(name, panels, own_plots[0].size, name == "scaling"))

    def save(self, plot: Plot, path: Path) -> Figure:
        with rc_context(_SETTINGS):
            figure = self._figure(plot)
            plots.save(figure, path, {"Subject": signature(path)})
        return figure

    def _figure(self, plot: Plot) -> Figure:
        columns = min(3, len(plot.panels))
        rows = math.ceil(len(plot.panels) / columns)
        left = 0.7 + (0 if plot.has_legend else self._name_inches)
        below = 0.5 + (0 if plot.has_legend else self._name_inches)
        above = 0.15 + (self._name_inches if plot.name.startswith("scaling") else 0)
        cell = (left + plot.size[0] + 0.3, below + plot.size[1] + above)
        width, height = columns * cell[0], rows * cell[1]
        figure = Figure()
        FigureCanvasAgg(figure)
        if plot.has_legend:
            box = self._legend(figure).get_window_extent()
            width += box.width / figure.dpi + 0.1
            height = max(height, box.height / figure.dpi + 0.2)
        figure.set_size_inches(width, height)
        for index, draw in enumerate(plot.panels):
            row, column = divmod(index, columns)
            x, y = column * cell[0] + left, height - (row + 1) * cell[1] + below
            place = (x / width, y / height, plot.size[0] / width, plot.size[1] / height)
            axes = plots.tidy(figure.add_axes(place))
            # With fixed places, matplotlib need not measure every tick's label.
            axes.xaxis.set_label_coords(0.5, -0.26 / plot.size[1])
            axes.yaxis.set_label_coords(-0.54 / plot.size[0], 0.5)
            draw(axes)
        return figure

    def _styles(self) -> Iterator[tuple[str, dict[str, Any]]]:
        markers = itertools.cycle("osD^vP*X<>p")
        for index, tester in enumerate(sorted(self._times)):
            color = colormaps["tab10"](index % 10)
            dashes = ("-", ":", "-.")[index // 10 % 3]  # the colours repeat after ten
            yield (
                tester,
                {"color": color, "marker": next(markers), "markersize": 3, "lw": 1, "ls": dashes},
            )

    def _legend(self, figure: Figure) -> Any:
        styles = dict(self._styles())
        labels = [
            self._names[str(name)] + (f" ({wrong} wrong)" if wrong else "")
            for name, wrong, *_ in self._scores.table
        ]
        lines = [Line2D([], [], **styles[name]) for name in self._scores.testers]
        columns = math.ceil(len(lines) / _LEGEND_ROWS)
        legend = figure.legend(
            lines,
            ["x"] * len(lines),
            loc="upper right",
            ncols=columns,
            frameon=False,
            labelspacing=0.8,
        )
        # Set afterwards, since matplotlib may drop a label that starts with an underscore.
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)
        return legend

    def _cactus(self, axes: Any) -> None:
        for tester, style in self._styles():
            times = sorted(t for t in self._times[tester].values() if t != self._failed)
            if times:
                counts = range(1, len(times) + 1)
                axes.plot(counts, np.log10(times), markevery=1 + len(times) // 40, **style)
        if not axes.lines:
            axes.text(0.5, 0.5, "no instance was solved", ha="center", transform=axes.transAxes)
        count = self._scores.instances
        axes.set(xlabel=f"instances solved correctly, of {count}{self._note}", xlim=(0, count + 1))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        self._time_axis(axes, "seconds")

    def _scatter(self, first: str, second: str, axes: Any) -> None:
        across, up = self._times[first], self._times[second]
        shared = [(seconds, up[name]) for name, seconds in across.items() if name in up]
        points = np.log10(shared).reshape(-1, 2)
        limit = math.log10(self._scores.timeout)
        ends = (points.min(initial=limit - 1) - 0.3, math.log10(self._failed) + 0.3)
        cells = np.round(points * _GRID / (ends[1] - ends[0])) @ [1, 1j]  # one number for each
        points = points[np.unique(cells, return_index=True)[1]]
        axes.plot(ends, ends, color="grey", linewidth=0.8)
        axes.axhline(limit, **_LIMIT)
        axes.axvline(limit, **_LIMIT)
        axes.add_artist(_dots(points))
        if self._note:
            axes.set_title(self._note.strip(), fontsize=7, y=1, pad=2)
        axes.set(xlim=ends, xlabel=f"{self._names[first]} (s)")
        axes.set(ylim=ends, ylabel=f"{self._names[second]} (s)")
        _decades(axes.xaxis, *ends)
        _decades(axes.yaxis, *ends)

    def _scaling(self, family: str, axes: Any) -> None:
        for tester, style in self._styles():
            by_size = sorted(self._sizes[family].get(tester, {}).items())
            medians = np.log10([median(own) for _, own in by_size])
            axes.plot([size for size, _ in by_size], medians, **style)
        gaps = 4 if axes.dataLim.xmax < _WIDE_NUMBER else 3
        axes.xaxis.set_major_locator(MaxNLocator(gaps, integer=True, min_n_ticks=1))
        axes.set_xlabel(f"size{self._note}")
        axes.set_title(self._families[family], fontsize=9, y=1)
        self._time_axis(axes, "median seconds")

    def _time_axis(self, axes: Any, label: str) -> None:
        limit = math.log10(self._scores.timeout)
        ends = (min(axes.dataLim.intervaly[0], limit - 1) - 0.3, math.log10(self._failed) + 0.2)
        axes.axhline(limit, **_LIMIT)
        axes.set(ylim=ends, ylabel=label)
        _decades(axes.yaxis, *ends)


def signature(path: Path) -> str:
    """Marks a PDF as ours. It holds the name, so that a renamed copy counts as the user's."""
    return f"sat2stat report: {path.name}"


def _dots(points: Any) -> PathPatch:
    """Very short round strokes in one path, which a PDF takes far faster than as many markers."""
    ends = np.hstack([points, np.add(points, [1e-3, 0])]).reshape(-1, 2)
    outline = Outline(ends, [Outline.MOVETO, Outline.LINETO] * len(points))
    outline.should_simplify = False
    return PathPatch(
        outline, fill=False, color="C0", lw=2.4, capstyle="round", snap=False, zorder=1.8
    )


def _decades(axis: Any, low: float, high: float) -> None:
    """Label an axis of logarithms with at most five powers of ten."""
    powers = range(math.floor(high), math.ceil(low) - 1, -1)
    powers = powers[:: math.ceil(len(powers) / 5)]
    axis.set_ticks(powers, [f"{10.0**power:g}" for power in powers])
    axis.set_minor_locator(NullLocator())


def _short_names(names: list[str]) -> dict[str, str]:
    """Names wrapped to a few lines, in letters that the font has, and still all different."""
    glyphs = font_manager.get_font(font_manager.findfont(_FONT)).get_charmap()
    half = (_MOST_LINES - 1) * _LINE_LETTERS // 2
    short: dict[str, str] = {}
    for number, name in enumerate(names, 1):
        text = "".join(c if ord(c) in glyphs else f"[U+{ord(c):04X}]" for c in name)
        if len(textwrap.wrap(text, _LINE_LETTERS)) > _MOST_LINES:
            text = f"{text[:half]}…{text[-half:]}"
        text = textwrap.fill(text, _LINE_LETTERS)
        short[name] = f"{text} #{number}" if text in short.values() else text
    return short


def png(figure: Figure) -> bytes:
    """A picture with a palette, whose size hardly depends on the number of runs."""
    with rc_context(_SETTINGS):
        figure.set_dpi(min(160, 1500 / max(figure.get_size_inches())))
        pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    picture = Image.frombytes("RGBA", size, pixels).convert("RGB")
    stream = io.BytesIO()
    picture.quantize(128, Image.Quantize.FASTOCTREE).save(stream, "png")
    return stream.getvalue()
