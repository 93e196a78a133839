"""Figures. This module needs matplotlib, and never touches pyplot's global state."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from solvers.kernel.errors import InputError
from stationarity.files import output
from stationarity.files.files import PathLike

if TYPE_CHECKING:
    from stationarity.networks.result import NetworkResult

MARK = b"Matplotlib"
"""Every plot that `save` writes names its maker."""


def format_of(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()[1:]) not in ("png", "pdf", "svg"):
        raise InputError(f"{path}: a plot's name must end in .png, .pdf or .svg")
    return suffix


def save(figure: Figure, path: PathLike, metadata: dict[str, str] | None = None) -> None:
    picture = io.BytesIO()  # on a stream that fails, matplotlib hides the cause
    # TrueType, as publishers refuse the Type 3 fonts that matplotlib embeds by default.
    with rc_context({"pdf.fonttype": 42}):
        figure.savefig(picture, format=format_of(path), dpi=130, metadata=metadata)
    with output.whole_file(path) as stream:
        stream.write(picture.getvalue())


def new_axes(xlabel: str, ylabel: str, size: tuple[float, float] = (6.4, 4)) -> Any:
    axes = Figure(figsize=size, layout="constrained").subplots()
    axes.set(xlabel=xlabel, ylabel=ylabel)
    return tidy(axes)


def tidy(axes: Any) -> Any:
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def robustness_curve(result: "NetworkResult") -> Any:
    """The best epsilon found within each delta, beside the gradient norm."""
    axes = new_axes("δ: distance from the trained weights", "ε: distance to the subdifferential")
    least = min((point.delta for point in result.curve if point.delta), default=1e-8) / 10
    least = min(least, result.delta / 2 or least)
    deltas = [max(point.delta, least) for point in result.curve]
    epsilons = [max(point.epsilon, 1e-18) for point in result.curve]
    axes.axhline(
        max(result.gradient_norm, 1e-18), color="grey", linestyle="--", label="gradient norm"
    )
    axes.step(deltas, epsilons, ".-", where="post", label="found in floating point")
    if result.verified:
        place = max(result.delta, least), max(result.epsilon, 1e-18)
        axes.plot(
            *place, "*", markersize=13, label="verified, a saddle" if result.saddle else "verified"
        )
    # Over less than two decades, matplotlib labels the minor ticks, and they collide.
    axes.set(xscale="log", yscale="log", xlim=(least / 2, 10 * max([*deltas, result.delta, least])))
    axes.legend(loc="lower left")
    return axes.figure
