"""The reductions by name, and the chains that they form."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, TypeAlias

from reductions.catalogue import (
    anft,
    clarke,
    clique,
    copositivity,
    dc,
    gap,
    interval_matrix,
    max_cut,
    max_min,
    mpec,
    nnt,
    null_space,
    p_matrix,
    partition,
    plt,
    stable_set,
    two_layer,
)
from reductions.reduction import STATIONARITY, Reduction, from_script, joined, links_of
from reductions.sources import Source
from reductions.sources.registry import source_named
from reductions.sources.sat import SAT
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from stationarity.files.files import suggestion
from stationarity.files.user_code import script_member

Choice: TypeAlias = str | Reduction | Callable[[Any], Any]
"""A built-in name, "file.py:function", a `Reduction` or a bare function."""

REDUCTIONS = {
    reduction.name: reduction
    for reduction in (
        plt.PLT,
        max_min.MAX_MIN,
        nnt.NNT,
        anft.ANFT,
        anft.ANFT_CHAIN,
        gap.GAP,
        clarke.CLARKE,
        two_layer.TWO_LAYER,
    )
}
"""From SAT to stationarity: what "all" and a campaign run."""

_BY_NAME_ONLY = [dc.DC, mpec.MPEC]
"""From SAT too. But `dc` is hard even when small, and not every tester takes constraints."""

_FROM_OTHER_SOURCES: list[Reduction] = [
    # Graphs and numbers
    partition.PARTITION,
    max_cut.MAX_CUT,
    clique.CLIQUE,
    stable_set.STABLE_SET,
    # Matrices
    copositivity.COPOSITIVITY,
    p_matrix.P_MATRIX,
    interval_matrix.INTERVAL_MATRIX,
    null_space.NULL_SPACE,
]
CATALOGUE = ChainMap({r.name: r for r in (*_BY_NAME_ONLY, *_FROM_OTHER_SOURCES)}, REDUCTIONS)


def node_of(source: Source | None) -> tuple[str, type | None]:
    """A user's source may have the name of one of ours."""
    return (STATIONARITY, None) if source is None else (source.name, type(source))


def graph_of(reductions: Iterable[Reduction]) -> Any:
    """A node for each problem. Each edge has its `reductions`, of which a chain takes the first."""
    import networkx as nx  # slow to load, and formulas need no chain

    graph = nx.DiGraph()
    for reduction in reductions:
        graph.add_edge(*(ends := (node_of(reduction.source), node_of(reduction.target))))
        graph.edges[ends].setdefault("reductions", []).append(reduction)
    return graph


def _path(start: Source, end: Source | None, own: Iterable[Reduction]) -> list[Reduction]:
    """A shortest chain."""
    if node_of(start) == node_of(end):
        return []
    import networkx as nx

    graph = graph_of([*CATALOGUE.values(), *own])
    try:
        nodes = nx.shortest_path(graph, node_of(start), node_of(end))
    except (nx.NodeNotFound, nx.NetworkXNoPath):
        hint = "" if end else "; name one with --to"
        raise InputError(
            f"no reduction leads from {start.name} to {node_of(end)[0]}{hint}"
        ) from None
    return [graph.edges[ends]["reductions"][0] for ends in pairwise(nodes)]


def _beside(*named: Source | Reduction | None) -> list[Reduction]:
    """The reductions in the users' files that these came from."""
    return [
        from_script(script, member)
        for script, _ in (each._origin for each in named if each and each._origin)
        for member, value in script.members().items()
        if isinstance(value, Reduction) and value not in CATALOGUE.values()
    ]


def _link_named(to: Choice, source: Source) -> Reduction:
    if isinstance(to, Reduction):
        return to
    if callable(to):
        return Reduction(to, source=source)
    if not isinstance(to, str):
        raise InputError(f"expected a reduction's name, a function or a Reduction, not {brief(to)}")
    if (named := script_member(to, "build")) is not None:
        return from_script(*named, source)
    if to not in CATALOGUE:
        hint = suggestion(to, CATALOGUE)
        raise InputError(f"unknown reduction {brief(to)}{hint} (or FILE.py:FUNCTION for your own)")
    return CATALOGUE[to]


def reduction_named(to: Choice | None, source: str | Source | None = None) -> Reduction:
    """The chain from `source`, through the reduction `to`, to a stationarity problem.

    Without a source it starts where `to` does, and a bare function starts from SAT.
    """
    start = SAT if source is None else source_named(source)
    if to is None and start == SAT:
        to = "plt"
    if to is None:
        links = _path(start, None, _beside(start))
        name = links[0].name
    else:
        link = _link_named(to, start)
        links, name = links_of(link), link.name
        if link._parts is None and link.target is not None:
            links += _path(link.target, None, _beside(link, start))
        if source is not None:
            with located(f"{name} starts from {link.source.name}"):
                links[:0] = _path(start, link.source, _beside(link, start))
    chain = links.pop()
    while links:
        chain = joined(links.pop(), chain, name)
    return chain


def reduction_names(
    to: Choice | Iterable[Choice], source: str | Source | None = None
) -> list[str | Reduction]:
    """Checked choices from one, from a list, from "plt,nnt" or from "all".

    Names stay names, and a function becomes a `Reduction`.
    """
    given = to.split(",") if isinstance(to, str) else to if isinstance(to, Iterable) else [to]
    chosen: list[str | Reduction] = []
    for item in given:
        if not isinstance(item, str):
            chosen.append(reduction_named(item, source))
        elif item.strip() == "all":  # every way to take the last step
            last = links_of(reduction_named(None, source))[-1]
            ways = [name for name, other in CATALOGUE.items() if other.source == last.source]
            chosen += [name for name in ways if CATALOGUE[name] not in _BY_NAME_ONLY] or [last.name]
        else:
            chosen.append(reduction_named(item.strip(), source).name)
    return [item for position, item in enumerate(chosen) if item not in chosen[:position]]


def require_scrambling(reduction: Reduction, scramble: int | None) -> None:
    if scramble is not None and not reduction.scrambles:
        noun = reduction.source.instance_noun
        raise InputError(f"{reduction.name} takes a plain {noun}, so --scramble cannot be used")
