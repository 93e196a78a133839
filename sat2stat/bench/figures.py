"""The plots of a report.

There may be hundreds, so they are laid out by hand, in inches, and their axes hold logarithms:
matplotlib's own layout and logarithmic scale would take most of a report's time.
"""

import io
import itertools
import math
import textwrap
from collections.abc import Callable, Iterable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib import colormaps, font_manager, rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from PIL import Image

from sat2stat import plots
from sat2stat.bench.censored import FASTEST
from sat2stat.bench.results import Outcome
from sat2stat.bench.scores import Row, Scores, grouped, value_order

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
_AXES_INCHES = {"cactus": (2.9, 2.2), "profile": (2.9, 2.2), "scatter": (2.2, 2.2)}
_TITLED_INCHES = (2.4, 1.8)  # of the other kinds, whose panels bear their names
_LINE_LETTERS, _MOST_LINES, _LINE_INCHES = 26, 3, 0.16  # of a name
_AXIS_LETTERS = 32  # about what fits along a panel
_GRID = 70  # points of a scatter plot closer than one such part of an axis are drawn once
_HOLLOW: Any = {"ls": "None", "markerfacecolor": "none", "markersize": 4, "markeredgewidth": 0.7}
_LIMIT: Any = {"color": "grey", "linestyle": "--", "linewidth": 0.8}

_Panels = dict[str, Callable[[Any], None]]


class Plots:
    """`panels` has, for each kind of plot, named functions that draw on axes."""

    def __init__(self, scores: Scores) -> None:
        self._scores, self._limit = scores, math.log10(scores.timeout)
        self._times: dict[str, dict[str, float]] = {name: {} for name in scores.testers}
        for run in scores.runs:
            seconds = max(scores.seconds(run), FASTEST) if run else math.inf
            self._times[run.tester][run.instance] = seconds
        slowest = math.log10(max([FASTEST, *map(scores.seconds, filter(None, scores.runs))]))
        is_reached = not any(scores.runs) or Outcome.TIMEOUT in {r.outcome for r in scores.runs}
        self._top = max(slowest, min(self._limit, math.inf if is_reached else math.ceil(slowest)))
        self._names = _short_names(scores.testers)
        self._styles = {tester: _style(i) for i, tester in enumerate(sorted(scores.testers))}
        self._note = " (incomplete campaign)" if scores.incomplete else ""
        self._pooled = "options pooled" if scores.pooled else ""
        firsts = [row["q1"] for row in scores.medians if row["q1"] is not None]
        self._lowest = math.log10(max(FASTEST, min([10**self._top, *firsts])))  # of all panels
        ranked = [row["tester"] for row in sorted(scores.summary, key=itemgetter("PAR-2"))]
        ranked = [name for name in ranked if self._times.get(name)]
        pairs = list(itertools.combinations(ranked, 2))
        pairs = pairs if len(pairs) <= _MOST_PAIRS else pairs[: len(ranked) - 1]
        settings = grouped(scores.medians, itemgetter("family"))
        self.panels: dict[str, _Panels] = {
            "cactus": {"": self._cactus},
            "profile": {"": self._profile},
            "by": self._option_panels(scores.by) if scores.by else {},
            "scaling": {str(s): partial(self._scaling, rows) for s, rows in settings.items()},
            "scatter": {f"{a} vs {b}": partial(self._scatter, a, b) for a, b in pairs},
        }
        self._titles = {kind: _short_names(self.panels[kind]) for kind in ("by", "scaling")}

    def _option_panels(self, option: str) -> _Panels:
        """For each choice of the other options: the answers, then the times at each size."""

        def sweeps(table: list[Row]) -> dict[Any, list[Row]]:
            rows = [r | {"value": dict(r["family"].options).get(option, _UNSET)} for r in table]
            rows.sort(key=lambda row: value_order(row["value"]))
            return grouped(rows, lambda row: row["family"].without(option))

        panels: _Panels = {}
        medians = sweeps(self._scores.medians)
        for rest, answers in sorted(sweeps(self._scores.answers).items()):
            values = list(dict.fromkeys(row["value"] for row in answers))
            if values != [_UNSET]:
                against = partial(self._against, option, values)
                panels[f"{rest}: answers"] = partial(against, _shares, answers)
                for size, rows in sorted(grouped(medians[rest], itemgetter("size")).items()):
                    panels[f"{rest}, size {size}"] = partial(against, self._medians, rows)
        return panels

    @rc_context(_SETTINGS)
    def figure(self, kind: str, names: list[str]) -> Figure:
        """The panels of these names, in a grid."""
        across, up = _AXES_INCHES.get(kind, _TITLED_INCHES)
        titles = {name: self._titles[kind][name] for name in names if kind in self._titles}
        labels = _height(self._names.values()) if kind == "scatter" else 0
        left, below, above = 0.76 + labels, 0.5 + labels, 0.2 + _height(titles.values())
        cell = (left + across + 0.3, below + up + above)
        columns = 2 if len(names) == 4 else min(3, len(names))
        width, height = columns * cell[0], math.ceil(len(names) / columns) * cell[1]
        figure = FigureCanvasAgg(Figure()).figure
        if kind != "scatter":
            box = self._legend(figure, kind, 2 * columns).get_window_extent()
            width = max(width, box.width / figure.dpi + 0.1)
            height += box.height / figure.dpi + 0.05
        figure.set_size_inches(width, height)
        for index, name in enumerate(names):
            row, column = divmod(index, columns)
            x, y = column * cell[0] + left, height - (row + 1) * cell[1] + below
            axes = plots.tidy(figure.add_axes((x / width, y / height, across / width, up / height)))
            # With fixed places, matplotlib need not measure every tick's label.
            axes.xaxis.set_label_coords(0.5, -0.26 / up)
            axes.yaxis.set_label_coords(-0.54 / across, 0.5)
            if titles:
                axes.set_title(titles[name], fontsize=10, y=1)
            else:
                axes.set_title((self._pooled + self._note).strip(), fontsize=8, y=1, pad=2)
            self.panels[kind][name](axes)
        return figure

    def _legend(self, figure: Figure, kind: str, columns: int) -> Any:
        items = [
            (self._names[name] + (f" ({wrong} wrong)" if wrong else ""), self._styles[name])
            for name, wrong, *_ in self._scores.table
        ]
        if kind != "profile" and self._limit <= self._top:
            items.append(("limit of elapsed time" if self._scores.cpu else "time limit", _LIMIT))
        if kind in self._titles and any(row["median"] is None for row in self._scores.medians):
            hollow = _HOLLOW | {"color": "grey", "marker": "o"}
            items.append(("too few solved", hollow))
        lines = [Line2D([], [], **style, label="x") for _, style in items]
        legend = figure.legend(handles=lines, loc="lower center", ncols=columns, frameon=False)
        # Set afterwards, since matplotlib may drop a label that starts with an underscore.
        for text, (label, _) in zip(legend.get_texts(), items, strict=True):
            text.set_text(label)
        return legend

    def _cactus(self, axes: Any) -> None:
        for tester, style in self._styles.items():
            if times := sorted(t for t in self._times[tester].values() if t < math.inf):
                counts = range(1, len(times) + 1)
                axes.plot(counts, np.log10(times), markevery=1 + len(times) // 40, **style)
        if not axes.lines:
            axes.text(0.5, 0.5, "no instance was solved", ha="center", transform=axes.transAxes)
        count = self._scores.instances
        axes.set(xlabel=f"instances solved correctly, of {count}", xlim=(0, count + 1))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        self._time_axis(axes, self._scores.unit)

    def _profile(self, axes: Any) -> None:
        """Dolan and Moré's. An unsolved instance is within no factor of the best."""
        scores = self._scores
        best = {name: max(min(own.values()), FASTEST) for name, own in scores.solved.items() if own}
        ratios = {
            tester: np.sort([t / best[name] for name, t in own.items() if t < math.inf])
            for tester, own in self._times.items()
        }
        end = max(2, *(own.max(initial=1) for own in ratios.values())) ** 1.05
        for tester, style in self._styles.items():
            factors = np.unique([1, *ratios[tester], end])
            shares = np.searchsorted(ratios[tester], factors, side="right") / scores.instances
            every = 1 + len(factors) // 12
            axes.step(np.log2(factors), shares, where="post", markevery=every, **style)
        powers = range(0, math.floor(math.log2(end)) + 1, math.ceil(math.log2(end) / 7))
        axes.set_xticks(powers, [str(2**power) for power in powers])
        axes.set(xlim=(0, math.log2(end)), ylim=(-0.02, 1.02), ylabel="share of instances solved")
        axes.set_xlabel(f"within this factor of the fastest tester's {scores.unit}")

    def _scatter(self, first: str, second: str, axes: Any) -> None:
        across, up = self._times[first], self._times[second]
        shared = [name for name in across if name in up]
        points = np.log10([(across[name], up[name]) for name in shared]).reshape(-1, 2)
        low = points.min(initial=self._top - 1) - 0.3
        band = (self._top - low) * 0.28 * np.isinf(points).any()
        points[np.isinf(points)] = self._top + band * 0.6
        ends = (low, self._top + (band or 0.1))
        erred = {run.instance for run in self._scores.wrong if run.tester in (first, second)}
        wrong = np.array([name in erred for name in shared], bool)
        if wrong.any():
            axes.plot(*np.unique(points[wrong], axis=0).T, "x", color="C3", ms=4)
            axes.text(1.04, 0, "crosses: wrong", color="C3", rotation=90, transform=axes.transAxes)
        cells = np.round(points[~wrong] * _GRID / (ends[1] - ends[0])) @ [
            1,
            1j,
        ]  # one number for each
        x, y = points[~wrong][np.unique(cells, return_index=True)[1]].T
        axes.plot(ends, ends, color="grey", linewidth=0.8)
        _bars(axes, x, y, y + 1e-3, color="C0", lw=2.4, capstyle="round", snap=False, zorder=1.8)
        unit = "CPU s" if self._scores.cpu else "s"
        axes.set(xlim=ends, xlabel=f"{self._names[first]} ({unit})")
        axes.set(ylim=ends, ylabel=f"{self._names[second]} ({unit})")
        self._scale(axes.xaxis, axes.axvline, axes.axvspan, band)
        self._scale(axes.yaxis, axes.axhline, axes.axhspan, band)

    def _scaling(self, rows: list[Row], axes: Any) -> None:
        self._medians([row | {"place": row["size"]} for row in rows], axes)
        _ticks_at({row["size"]: str(row["size"]) for row in rows}, axes)
        axes.set_xlabel(f"size{self._note}")

    def _against(
        self, option: str, values: list[str], draw: Callable[..., None], rows: list[Row], axes: Any
    ) -> None:
        """Numbers are drawn to scale. Other values stand side by side, and no line joins them."""
        places = {value: value_order(value)[0] for value in values}
        if is_text := math.inf in places.values():
            places = {value: place for place, value in enumerate(values)}
            letters, names = max(3, 36 // len(values)), _short_names(values).values()
            labels = [name if len(name) <= letters else f"{name[: letters - 1]}…" for name in names]
            axes.set_xticks(range(len(values)), labels)
            axes.set_xlim(-0.5, len(values) - 0.5)
        else:
            _ticks_at({place: f"{place:g}" for place in places.values()}, axes)
        draw([row | {"place": places[row["value"]]} for row in rows], axes, not is_text)
        axes.set_xlabel(_short_names([option])[option] + self._note)

    def _medians(self, rows: list[Row], axes: Any, is_joined: bool = True) -> None:
        """A curve breaks where its median was not measured."""
        curves = sorted(grouped(rows, itemgetter("tester")).items())
        step = max(1, self._top - self._lowest) * min(0.05, 0.2 / len(curves))
        for rank, (tester, own) in enumerate(curves, 1):
            style = self._styles[tester]
            places, *seconds = _columns(own, "place", "q1", "median", "q3")
            low, median, high = np.log10(np.maximum(seconds, FASTEST))
            axes.plot(places, median, **style | ({} if is_joined else {"ls": "None"}))
            bar = {"color": style["color"], "alpha": 0.6}
            _bars(axes, places, low, np.fmax(high, median), lw=1, **bar)
            _bars(axes, places, median, np.where(np.isnan(high), self._top, np.nan), ls=":", **bar)
            if len(unmeasured := places[np.isnan(median)]):
                heights = [self._top + (rank + 1) * step] * len(unmeasured)
                axes.plot(unmeasured, heights, **style | _HOLLOW)
        axes.update_datalim([(places[0], self._lowest)])
        band = step * (len(curves) + 2) * any(row["median"] is None for row in rows)
        self._time_axis(axes, f"median {self._scores.unit}", band)

    def _time_axis(self, axes: Any, label: str, band: float = 0) -> None:
        low = min(axes.dataLim.intervaly[0], self._top - 1) - 0.3
        axes.set(ylim=(low, self._top + (band or 0.1)), ylabel=label)
        self._scale(axes.yaxis, axes.axhline, axes.axhspan, band)

    def _scale(self, axis: Any, line: Any, span: Any, band: float) -> None:
        """At most five powers of ten, and beyond them a band for what has no time."""
        powers = range(math.floor(self._top), math.ceil(axis.get_view_interval()[0]) - 1, -1)
        ticks: Any = {p: f"{10.0**p:g}" for p in powers[:: math.ceil(len(powers) / 5)]}
        if band:
            span(self._top, self._top + band, color="0.93", lw=0, zorder=0)
            ticks[self._top + band * 0.6] = "none"
        if self._limit <= self._top:
            line(self._limit, **_LIMIT)
        axis.set_ticks([*ticks], ticks.values())


def _style(index: int) -> dict[str, Any]:
    dashes = ("-", ":", "-.")[index // 10 % 3]  # the colours repeat after ten
    color, marker = colormaps["tab10"](index % 10), "osD^vP*X<>p"[index % 11]
    return {"color": color, "marker": marker, "markersize": 3, "lw": 1, "ls": dashes}


def _columns(rows: list[Row], *names: str) -> Any:
    return np.array([*map(itemgetter(*names), rows)], dtype=float).T


def _shares(rows: list[Row], axes: Any, is_joined: bool) -> None:
    sizes = sorted(grouped(rows, itemgetter("size")).items())
    colors = colormaps["copper_r"](np.linspace(0.1, 1, len(sizes)))
    for index, ((size, own), color) in enumerate(zip(sizes, colors, strict=True)):
        places, shares = _columns(own, "place", "share")
        yes, unknown, count = _columns(own, "stationary", "unknown", "instances")
        is_named = (len(sizes) - 1 - index) % math.ceil(len(sizes) / 5) == 0
        line = ".-" if is_joined else "."
        axes.plot(places, shares, line, color=color, lw=1, label=f"size {size}" * is_named)
        _bars(axes, places, yes / count, (yes + unknown) / count, color=color)
    axes.set(ylim=(-0.04, 1.04), ylabel="share that is stationary")
    axes.legend(frameon=False, fontsize=8)


def _bars(axes: Any, places: Any, lows: Any, highs: Any, **style: Any) -> None:
    """Upright strokes in one path, which a PDF takes far faster than as many lines or markers."""
    ends = np.column_stack([places, lows, places, highs])[highs > lows].reshape(-1, 2)
    if len(ends):
        path = Path(ends, [Path.MOVETO, Path.LINETO] * (len(ends) // 2))
        path.should_simplify = False
        axes.add_artist(PathPatch(path, fill=False, **style))


def _ticks_at(labels: dict[Any, str], axes: Any) -> None:
    """At the measured places, but for those whose labels would touch."""
    gap = (max(labels) - min(labels)) * (1 + max(map(len, labels.values()))) / _AXIS_LETTERS
    kept: Any = {*itertools.accumulate(sorted(labels), lambda a, b: b if b > a + gap else a)}
    axes.set_xticks(sorted(kept), map(labels.get, sorted(kept)))


def _short_names(names: Iterable[str]) -> dict[str, str]:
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


def _height(texts: Iterable[str]) -> float:
    return _LINE_INCHES * max((1 + text.count("\n") for text in texts), default=0)


@rc_context(_SETTINGS)
def pdf(figure: Figure, subject: str) -> bytes:
    return plots.rendered(figure, "pdf", {"Subject": subject})


@rc_context(_SETTINGS)
def png(figure: Figure) -> bytes:
    """A picture with a palette, whose size hardly depends on the number of runs."""
    figure.set_dpi(min(160, 1500 / max(figure.get_size_inches())))
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    picture, stream = Image.frombytes("RGBA", size, pixels).convert("RGB"), io.BytesIO()
    picture.quantize(128, Image.Quantize.FASTOCTREE).save(stream, "png")
    return stream.getvalue()
