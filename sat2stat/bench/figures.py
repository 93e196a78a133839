"""The plots of a report. They are laid out by hand, in inches, as there may be hundreds."""

import io
import itertools
import math
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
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
from sat2stat.bench.censored import FASTEST
from sat2stat.bench.scores import Row, Scores, Setting, flat, value_order

_OVERVIEW_PANELS = 12
_MOST_PAIRS = 10
_UNSET = "(unset)"
_FONT = "STIXGeneral"  # comes with matplotlib, and embeds three times as fast as its default
_SETTINGS: Any = {
    "font.family": _FONT,
    "pdf.compression": 1,
    "font.size": 9.5,
    "text.usetex": False,
    "text.parse_math": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
_LINE_LETTERS, _MOST_LINES = 26, 3  # of a name
_LINE_INCHES = 0.16
_LEGEND_ROWS = 20
_WIDE_NUMBER = 10_000  # five such labels would touch
_GRID = 70  # points of a scatter plot closer than one such part of an axis are drawn once
_HOLLOW: Any = {"ls": "None", "markerfacecolor": "none", "markersize": 4, "markeredgewidth": 0.7}
_LIMIT: Any = {"color": "grey", "linestyle": "--", "linewidth": 0.8}


_Curves = dict[str, list[tuple[float, Row]]]
"""For each tester, its places along the axis, each with a row of `Scores.medians`."""


@dataclass(frozen=True, eq=False)
class Plot:
    name: str
    panels: list[Callable[[Any], None]]
    size: tuple[float, float]
    """Of one panel's axes."""
    has_legend: bool
    title_lines: int = 0
    left_out: int = 0
    """Panels that did not fit."""


class Plots:
    """The `overviews`, and each panel of those that have several among the `singles`."""

    def __init__(self, scores: Scores) -> None:
        self._scores = scores
        self._times: dict[str, dict[str, float]] = {name: {} for name in scores.testers}
        self._failed = 2 * scores.timeout
        for run in scores.runs:
            seconds = max(scores.seconds(run), FASTEST) if run else math.inf
            self._times[run.tester][run.instance] = seconds
        self._names = _short_names(scores.testers)
        self._note = " (incomplete campaign)" if scores.incomplete else ""
        self._pooled = "options pooled" if scores.pooled else ""
        self._name_inches = _LINE_INCHES * max(1 + n.count("\n") for n in self._names.values())
        firsts = [row["q1"] for row in flat(scores.medians) if row["q1"] is not None]
        self._lowest = math.log10(max(FASTEST, min([scores.timeout, *firsts])))  # of all panels
        ranked = [row[0] for row in sorted(scores.table, key=lambda row: row[-1])]
        ranked = [name for name in ranked if self._times[name]]
        pairs = list(itertools.combinations(ranked, 2))
        pairs = pairs if len(pairs) <= _MOST_PAIRS else pairs[: len(ranked) - 1]
        scatter = [
            Plot(f"scatter {a} vs {b}", [partial(self._scatter, a, b)], (2.2, 2.2), False)
            for a, b in pairs
        ]
        kinds = {
            "by": self._titled("by", self._option_panels(scores.by)) if scores.by else [],
            "scaling": self._titled("scaling", self._size_panels()),
            "scatter": scatter,
        }
        self.singles = [plot for own in kinds.values() for plot in own]
        self.overviews = [
            Plot("cactus", [self._cactus], (4.6, 3.2), True),
            Plot("profile", [self._profile], (4.6, 3.2), True),
        ]
        for name, own in kinds.items():
            if own:
                panels = [plot.panels[0] for plot in own[:_OVERVIEW_PANELS]]
                lines, rest = max(plot.title_lines for plot in own), len(own) - len(panels)
                self.overviews.append(
                    replace(own[0], name=name, panels=panels, title_lines=lines, left_out=rest)
                )

    @staticmethod
    def _titled(kind: str, panels: dict[str, Callable[[Any], None]]) -> list[Plot]:
        def draw(name: str, axes: Any) -> None:
            axes.set_title(titles[name], fontsize=10, y=1)
            panels[name](axes)

        titles = _short_names(list(panels))
        return [
            Plot(f"{kind} {name}", [partial(draw, name)], (2.4, 1.8), True, 1 + title.count("\n"))
            for name, title in titles.items()
        ]

    def _size_panels(self) -> dict[str, Callable[[Any], None]]:
        panels: dict[str, Callable[[Any], None]] = {}
        for setting, rows in self._scores.medians.items():
            curves: _Curves = defaultdict(list)
            for row in rows:
                curves[row["tester"]].append((row["size"], row))
            if curves:
                panels[str(setting)] = partial(self._scaling, curves)
        return panels

    def _option_panels(self, option: str) -> dict[str, Callable[[Any], None]]:
        """For each choice of the other options: the answers, then the times at each size."""
        sweeps: dict[Setting, dict[str, Setting]] = defaultdict(dict)
        for setting in self._scores.settings:
            sweeps[setting.without(option)][dict(setting.options).get(option, _UNSET)] = setting
        panels: dict[str, Callable[[Any], None]] = {}
        for rest, settings in sweeps.items():
            if set(settings) == {_UNSET}:
                continue
            values = sorted(settings, key=value_order)
            numbers = [value_order(value)[0] for value in values]
            is_numeric = math.inf not in numbers
            places = dict(zip(values, numbers if is_numeric else range(len(values)), strict=True))
            times: dict[int, _Curves] = defaultdict(lambda: defaultdict(list))
            shares = defaultdict(list)
            for value, place in places.items():
                for row in self._scores.medians[settings[value]]:
                    times[row["size"]][row["tester"]].append((place, row))
                for row in self._scores.answers[settings[value]]:
                    shares[row["size"]].append((place, row))
            drawers = {f"{rest}: answers": partial(_shares, shares)}
            for size in sorted(times):
                drawers[f"{rest}, size {size}"] = partial(
                    self._medians, times[size], is_joined=is_numeric
                )
            for name, draw in drawers.items():
                panels[name] = partial(self._against, option, [] if is_numeric else values, draw)
        return panels

    def _against(
        self, option: str, words: list[str], draw: Callable[[Any], None], axes: Any
    ) -> None:
        draw(axes)
        axes.set_xlabel(_short_names([option])[option] + self._note)
        if words:
            letters = max(3, 36 // len(words))
            names = _short_names(words).values()
            labels = [name if len(name) <= letters else f"{name[: letters - 1]}…" for name in names]
            axes.set_xticks(range(len(words)), labels)
            axes.set_xlim(-0.5, len(words) - 0.5)
        else:
            axes.xaxis.set_major_locator(MaxNLocator(5))

    def save(self, plot: Plot, path: Path) -> Figure:
        with rc_context(_SETTINGS):
            figure = self._figure(plot)
            plots.save(figure, path, {"Subject": signature(path)})
        return figure

    def _figure(self, plot: Plot) -> Figure:
        columns = 2 if len(plot.panels) == 4 else min(3, len(plot.panels))
        rows = math.ceil(len(plot.panels) / columns)
        left = 0.76 + (0 if plot.has_legend else self._name_inches)
        below = 0.5 + (0 if plot.has_legend else self._name_inches)
        above = 0.2 + _LINE_INCHES * plot.title_lines
        cell = (left + plot.size[0] + 0.3, below + plot.size[1] + above)
        width, height = columns * cell[0], rows * cell[1]
        figure = Figure()
        FigureCanvasAgg(figure)
        if plot.has_legend:
            box = self._legend(figure, plot).get_window_extent()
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

    def _legend(self, figure: Figure, plot: Plot) -> Any:
        styles = dict(self._styles())
        labels = [
            self._names[str(name)] + (f" ({wrong} wrong)" if wrong else "")
            for name, wrong, *_ in self._scores.table
        ]
        lines = [Line2D([], [], **styles[name]) for name in self._scores.testers]
        if plot.name != "profile":
            lines.append(Line2D([], [], **_LIMIT))
            labels.append("limit of elapsed time" if self._scores.cpu else "time limit")
        if plot.title_lines:
            lines.append(Line2D([], [], color="grey", marker="o", **_HOLLOW))
            labels.append("no median:\ntoo many unsolved")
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
            times = sorted(t for t in self._times[tester].values() if t < math.inf)
            if times:
                counts = range(1, len(times) + 1)
                axes.plot(counts, np.log10(times), markevery=1 + len(times) // 40, **style)
        if not axes.lines:
            axes.text(0.5, 0.5, "no instance was solved", ha="center", transform=axes.transAxes)
        count = self._scores.instances
        axes.set(xlabel=f"instances solved correctly, of {count}{self._note}", xlim=(0, count + 1))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set_title(self._pooled, fontsize=8, y=1, pad=2)
        self._time_axis(axes, self._scores.unit)

    def _profile(self, axes: Any) -> None:
        """Dolan and Moré's. An unsolved instance is within no factor of the best."""
        solved, count = self._scores.solved, self._scores.instances
        best = {name: max(min(own.values()), FASTEST) for name, own in solved.items() if own}
        ratios = {
            tester: np.sort([t / best[name] for name, t in own.items() if t < math.inf])
            for tester, own in self._times.items()
        }
        end = max(2, *(own.max(initial=1) for own in ratios.values())) ** 1.05
        for tester, style in self._styles():
            factors = np.unique([1, *ratios[tester], end])
            shares = np.searchsorted(ratios[tester], factors, side="right") / count
            axes.step(
                np.log2(factors), shares, where="post", markevery=1 + len(factors) // 12, **style
            )
        powers = range(0, math.floor(math.log2(end)) + 1, math.ceil(math.log2(end) / 7))
        axes.set_xticks(powers, [str(2**power) for power in powers])
        axes.set(xlim=(0, math.log2(end)), ylim=(-0.02, 1.02), ylabel="share of instances solved")
        axes.set_xlabel(
            f"within this factor of the fastest tester's {self._scores.unit}{self._note}"
        )
        axes.set_title(self._pooled, fontsize=8, y=1, pad=2)

    def _scatter(self, first: str, second: str, axes: Any) -> None:
        across, up = self._times[first], self._times[second]
        shared = [(seconds, up[name]) for name, seconds in across.items() if name in up]
        points = np.log10(np.minimum(shared, self._failed)).reshape(-1, 2)
        limit = math.log10(self._scores.timeout)
        ends = (points.min(initial=limit - 1) - 0.3, math.log10(self._failed) + 0.3)
        cells = np.round(points * _GRID / (ends[1] - ends[0])) @ [1, 1j]  # one number for each
        points = points[np.unique(cells, return_index=True)[1]]
        axes.plot(ends, ends, color="grey", linewidth=0.8)
        axes.axhline(limit, **_LIMIT)
        axes.axvline(limit, **_LIMIT)
        axes.add_artist(_dots(points))
        axes.set_title((self._pooled + self._note).strip(), fontsize=8, y=1, pad=2)
        unit = "CPU s" if self._scores.cpu else "s"
        axes.set(xlim=ends, xlabel=f"{self._names[first]} ({unit})")
        axes.set(ylim=ends, ylabel=f"{self._names[second]} ({unit})")
        _decades(axes.xaxis, *ends)
        _decades(axes.yaxis, *ends)

    def _scaling(self, curves: _Curves, axes: Any) -> None:
        self._medians(curves, axes)
        gaps = 4 if axes.dataLim.xmax < _WIDE_NUMBER else 3
        axes.xaxis.set_major_locator(MaxNLocator(gaps, integer=True, min_n_ticks=1))
        axes.set_xlabel(f"size{self._note}")

    def _medians(self, curves: _Curves, axes: Any, is_joined: bool = True) -> None:
        """A curve breaks where its median was not measured."""
        limit = math.log10(self._scores.timeout)
        drawn = [(curves[name], style) for name, style in self._styles() if name in curves]
        step = max(1, limit - self._lowest) * min(0.05, 0.2 / len(drawn))
        for rank, (own, style) in enumerate(drawn, 1):
            places = np.array([place for place, _ in own], dtype=float)
            seconds = np.array([[row["q1"], row["median"], row["q3"]] for _, row in own], float)
            low, median, high = np.log10(np.maximum(seconds, FASTEST)).T
            axes.plot(places, median, **style | ({} if is_joined else {"ls": "None"}))
            bar = {"color": style["color"], "alpha": 0.6}
            axes.add_artist(_bars(places, low, np.fmax(high, median), lw=1, **bar))
            if (is_open := np.isnan(high) & ~np.isnan(median)).any():
                tops = np.full(is_open.sum(), limit)
                axes.add_artist(_bars(places[is_open], median[is_open], tops, ls=":", **bar))
            if len(unmeasured := places[np.isnan(median)]):
                axes.plot(unmeasured, [limit + rank * step] * len(unmeasured), **style | _HOLLOW)
        axes.update_datalim([(places[0], self._lowest)])
        self._time_axis(axes, f"median {self._scores.unit}", step * (len(drawn) + 1))

    def _time_axis(self, axes: Any, label: str, headroom: float = 0.3) -> None:
        limit = math.log10(self._scores.timeout)
        low, high = axes.dataLim.intervaly
        ends = (min(low, limit - 1) - 0.3, max(high + 0.1, limit + headroom))
        axes.axhline(limit, **_LIMIT)
        axes.set(ylim=ends, ylabel=label)
        _decades(axes.yaxis, *ends)


def _shares(sizes: dict[int, list[tuple[float, Row]]], axes: Any) -> None:
    colors = colormaps["copper_r"](np.linspace(0.1, 1, len(sizes)))
    for index, (size, color) in enumerate(zip(sorted(sizes), colors, strict=True)):
        columns = ("share", "stationary", "unknown", "instances")
        rows = [[place, *map(row.get, columns)] for place, row in sizes[size]]
        places, shares, yes, unknown, count = np.array(rows, dtype=float).T
        is_named = (len(sizes) - 1 - index) % math.ceil(len(sizes) / 5) == 0
        axes.plot(places, shares, ".-", color=color, lw=1, label=f"size {size}" * is_named)
        axes.add_artist(_bars(places, yes / count, (yes + unknown) / count, color=color))
    axes.set(ylim=(-0.04, 1.04), ylabel="share that is stationary")
    axes.legend(frameon=False, fontsize=8)


def _bars(places: Any, lows: Any, highs: Any, **style: Any) -> PathPatch:
    ends = np.column_stack([places, lows, places, highs])[highs > lows].reshape(-1, 2)
    outline = Outline(ends, [Outline.MOVETO, Outline.LINETO] * (len(ends) // 2) or None)
    return PathPatch(outline, fill=False, **style)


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
