"""Figures. This module needs matplotlib, and never touches pyplot's global state."""

import io
import textwrap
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


def rendered(figure: Figure, suffix: str, metadata: dict[str, str] | None = None) -> bytes:
    picture = io.BytesIO()  # on a stream that fails, matplotlib hides the cause
    # TrueType, as publishers refuse the Type 3 fonts that matplotlib embeds by default.
    with rc_context({"pdf.fonttype": 42}):
        figure.savefig(picture, format=suffix, dpi=130, metadata=metadata)
    return picture.getvalue()


def save(figure: Figure, path: PathLike) -> None:
    content = rendered(figure, format_of(path))
    with output.whole_file(path) as stream:
        stream.write(content)


def new_axes(xlabel: str, ylabel: str, size: tuple[float, float] = (6.4, 4)) -> Any:
    axes = Figure(figsize=size, layout="constrained").subplots()
    axes.set(xlabel=xlabel, ylabel=ylabel)
    return tidy(axes)


def tidy(axes: Any) -> Any:
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def reduction_graph(graph: Any) -> Any:
    """Problems in columns by their distance from stationarity, with an arrow for the reductions."""
    import networkx as nx

    (end,) = (node for node in graph if not graph.out_degree(node))
    tree = nx.bfs_tree(graph, end, reverse=True)
    depths = nx.shortest_path_length(tree, end)
    leaves = [node for node in nx.dfs_preorder_nodes(tree, end) if not tree.out_degree(node)]
    rows = {node: float(row) for row, node in enumerate(leaves)}
    for node in nx.dfs_postorder_nodes(tree, end):  # level with the middle of what leads to it
        if below := [rows[child] for child in tree[node]]:
            rows[node] = sum(below) / len(below)
    width = max(depths.values())
    axes = Figure(
        figsize=(2.6 + 3 * width, 0.8 + 0.6 * len(leaves)), layout="constrained"
    ).subplots()
    axes.set(xlim=(width + 0.45, -0.35), ylim=(len(leaves) - 0.4, -0.8))
    axes.set_axis_off()
    boxes = {}
    for node in graph:
        style = {"boxstyle": "round,pad=0.4", "fc": "#ffe3b3" if node == end else "#dce9f7"}
        place = depths[node], rows[node]
        boxes[node] = axes.text(
            *place, node[0], ha="center", va="center", bbox=style, parse_math=False
        )
    for start, stop, reductions in graph.edges(data="reductions"):
        arrow = {"arrowstyle": "-|>", "color": "0.3", "shrinkA": 6, "shrinkB": 9}
        axes.annotate("", (0, 0.5), (1, 0.5), boxes[stop], boxes[start], arrow)
        if len(reductions) > 1:
            names = textwrap.fill(", ".join(r.name for r in reductions), 44, break_on_hyphens=False)
            axes.annotate(
                names, (0.5, 1.7), xycoords=boxes[start], ha="center", size=8, parse_math=False
            )
    return axes.figure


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
