"""Find the chain of reductions that leads from a source to a stationarity problem."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeAlias

from reductions.catalogue import CATALOGUE, source_named, ways_from
from reductions.reduction import Reduction
from reductions.sources import Source
from reductions.sources.sat import SAT
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from stationarity.files.files import suggestion
from stationarity.files.user_code import Script, script_member

Choice: TypeAlias = str | Reduction | Callable[[Any], Any]
"""A built-in name, "file.py:function", a `Reduction` or a bare function."""
Member: TypeAlias = tuple[Script, str]
"""A user's file, and a name in it."""
STATIONARITY = "stationarity"


@dataclass(frozen=True)
class Chain:
    """Reductions end to end, of which the last asks the question; and how to rewrite a formula.

    `to` and `start` are what was asked for. A worker gets those, and finds the links again.
    """

    name: str
    links: tuple[Reduction, ...]
    to: Choice | Member | None
    start: Source | None
    three_sat: bool = False
    scramble: int | None = None
    dense: bool = False

    def __reduce__(self) -> Any:
        return chain_of, (self.to, self.start, self.three_sat, self.scramble, self.dense)

    @property
    def source(self) -> Source:
        return self.links[0].source

    @property
    def last(self) -> Reduction:
        return self.links[-1]

    @property
    def stops(self) -> tuple[str, ...]:
        return *(link.source.name for link in self.links), STATIONARITY


def chain_of(
    to: Choice | Member | None,
    source: str | Source | None = None,
    three_sat: bool = False,
    scramble: int | None = None,
    dense: bool = False,
) -> Chain:
    """The shortest chain from `source` through the reduction `to`.

    Without a source it starts where `to` does, and a bare function starts from SAT.
    """
    given = None if source is None else source_named(source)
    start = given or SAT
    scripts = [start._origin[0]] if start._origin else []
    if isinstance(to, str):
        to = script_member(to, "build") or to
    if to is None:
        links = [CATALOGUE["plt"]] if start == SAT else _path(start, None, scripts)
        link = links[0]
    else:
        links = [link := _link(to, start)]
        scripts[:0] = [link._script] if link._script else []
        if link.target is not None:
            links += _path(link.target, None, scripts)
        if given is not None:
            with located(f"{link.name} starts from {link.source.name}"):
                links[:0] = _path(given, link.source, scripts)
    if dense and scramble is None:
        raise InputError("a dense change of variables needs a scramble seed")
    if scramble is not None and not links[-1].scrambles:
        noun = links[0].source.instance_noun
        raise InputError(f"{link.name} takes a plain {noun}, so --scramble cannot be used")
    if three_sat and all(each.source != SAT for each in links):
        raise InputError("only formulas can be rewritten or scrambled")
    return Chain(link.name, tuple(links), to, given, three_sat, scramble, dense)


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
            start = chain_of(item, source).source
            chosen.append(item if isinstance(item, Reduction) else Reduction(item, source=start))
        elif item.strip() == "all":  # every way to take the last step
            last = chain_of(None, source).last
            chosen += ways_from(last.source) or [last.name]
        else:
            chosen.append(chain_of(item.strip(), source).name)
    return [item for position, item in enumerate(chosen) if item not in chosen[:position]]


def with_source(link: Reduction, source: Source, **changes: Any) -> Reduction:
    """A copy that starts there, and is still from the same file."""
    twin = replace(link, source=source, **changes)
    vars(twin)["_script"] = link._script
    if source != SAT and (link.scrambles or link.splits_clauses or link.tidies_clauses):
        raise InputError(f"{link.name} rewrites formulas, so it takes no oracle or other source")
    return twin


def _link(to: Choice | Member, start: Source) -> Reduction:
    """The reduction, with a `Source` at each end. A bare function starts from `start`."""
    if isinstance(to, str):
        if to not in CATALOGUE:
            hint = f"{suggestion(to, CATALOGUE)} (or FILE.py:FUNCTION for your own)"
            raise InputError(f"unknown reduction {brief(to)}{hint}")
        return CATALOGUE[to]
    if isinstance(to, tuple) and to and isinstance(to[0], Script):
        found, name = to[0].member(to[1]), f"{to[0].path}:{to[1]}"
        if not (isinstance(found, Reduction) or callable(found)):
            raise InputError(f"{name}: expected a function or a Reduction, found {brief(found)}")
        link = replace(_link(found, start), name=name)
        vars(link)["_script"] = to[0]
        return link
    if callable(to):
        return Reduction(to, source=start)
    if not isinstance(to, Reduction):
        raise InputError(f"expected a reduction's name, a function or a Reduction, not {brief(to)}")
    with located(to.name):
        target = None if to.target is None else source_named(to.target)
        return with_source(to, source_named(to.source), target=target)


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


def _path(start: Source, end: Source | None, scripts: list[Script]) -> list[Reduction]:
    """A shortest chain of our reductions and those in the user's files."""
    if node_of(start) == node_of(end):
        return []
    import networkx as nx

    own = [
        _link((script, member), start)
        for script in scripts
        for member, value in script.members().items()
        if isinstance(value, Reduction) and value not in CATALOGUE.values()
    ]
    graph = graph_of([*CATALOGUE.values(), *own])
    try:
        nodes = nx.shortest_path(graph, node_of(start), node_of(end))
    except (nx.NodeNotFound, nx.NetworkXNoPath):
        goal = end.name if end else f"{STATIONARITY}; name one with --to"
        if end and goal == start.name:
            goal = f"another source of that name, a {type(end).__name__}; use one source for both"
        raise InputError(f"no reduction leads from {start.name} to {goal}") from None
    return [graph.edges[ends]["reductions"][0] for ends in pairwise(nodes)]
