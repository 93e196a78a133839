"""What instances are made from: members of families, and formula, problem and graph files."""

import codecs
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from reductions.sources.cnf import Cnf
from reductions.sources.dimacs import read_dimacs
from sat2stat.manifest import (
    MANIFEST,
    Entry,
    is_manifest,
    read_manifest,
    without_inner_suites,
)
from sat2stat.suites import max_cut
from sat2stat.suites.families import FAMILIES, Family
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import fraction
from stationarity.files import files
from stationarity.files.files import PathLike
from stationarity.problems import Problem
from stationarity.problems.notions import Notion, tolerance
from stationarity.problems.problem_file import load_problem

_BLANK = Entry("", "", "", 0, None, None, {}, "frechet", "0", "unknown", "not-yet")
_GRAPH_HEADER = re.compile(rb"(?:^|[\r\n])[ \t]*p[ \t]+(edges?|col)\b")
_GSET_START = re.compile(  # after any comments: NODES EDGES, and then U V WEIGHT
    rb"(?:\s*+[c#%][^\r\n]*+)*+\s*+\d+[ \t]+[1-9]\d*[ \t]*[\r\n]"
    rb"\s*+\d+[ \t]+\d+[ \t]+\S+[ \t]*(?![^\r\n])"
)
_GRAPH_SUFFIXES = (".col", ".clq", ".gset", ".rud", ".mc", ".txt")


@dataclass(frozen=True)
class Source:
    """`has_solution`: whether the formula is satisfiable, or the problem has descent."""

    label: str
    entry: Entry
    build: Callable[[Deadline], Cnf | Problem]
    has_solution: bool | None = None
    known_by: str = "construction"


def members(
    name: str, sizes: Sequence[int] | None, seeds: list[int], options: dict[str, Any]
) -> Iterator[Source]:
    family = FAMILIES[name]
    own = family.own(options)
    for size in sizes or family.sizes:
        for seed in seeds if family.is_seeded else [0]:
            entry = replace(_BLANK, family=name, size=size, seed=seed, options=own)
            label = f"{name} of size {size}, seed {seed}"
            yield Source(label, entry, partial(_build, family, entry), family.has_solution(seed))


def _build(family: Family, entry: Entry, deadline: Deadline) -> Cnf | Problem:
    limit = {"deadline": deadline} if family.searches else {}
    return family.build(entry.size, entry.seed, **entry.options, **limit)


def files_of(name: PathLike, suite: PathLike, *, graphs: bool) -> list[tuple[str, str]]:
    """The file, or the files of a folder, each with its kind: formula, problem or graph.

    In a folder, the suite being written and JSON or text files of other kinds are passed over.
    """
    suffixes = (".cnf", ".dimacs", ".json", *(_GRAPH_SUFFIXES if graphs else ()))
    paths = without_inner_suites(files.files_in(name, suffixes), [name])
    found = [(path, _kind(path)) for path in paths]
    if not os.path.isdir(name):
        return [(path, "problem" if kind == "other" else kind) for path, kind in found]
    found = [pair for pair in found if pair[1] == "graph" or not _is_text(pair[0])]
    own = Path(suite, "problems").resolve()
    found = [pair for pair in found if pair[1] != "other" and Path(pair[0]).resolve().parent != own]
    if not found:
        raise InputError(f"{name}: the folder holds no formula and no problem to add")
    return found


def _is_text(path: str) -> bool:
    return bool(re.search(r"(?i)\.txt(\.(gz|xz|bz2))?$", path))


def _kind(path: str) -> str:
    """Whatever cannot be read here is left for its reader to explain."""
    is_json = ".json" in Path(path.lower()).suffixes[-2:]
    try:
        content = files.read_bytes(path) if os.path.isfile(path) else b""
        content = content.removeprefix(codecs.BOM_UTF8)
        if content.lstrip().startswith((b"{", b"[")):
            document = files.parse_json(content)
            is_problem = isinstance(document, dict) and "kind" in document
            return "problem" if is_problem and "format" not in document else "other"
    except InputError:
        content = b""
    is_graph = _GRAPH_HEADER.search(content) or _GSET_START.match(content)
    return "problem" if is_json else "graph" if is_graph else "formula"


def _from_file(path: str, size: int, **options: Any) -> Entry:
    origin = {"source": Path(path).name, **options}
    return replace(_BLANK, family=Path(path).resolve().parent.name, size=size, options=origin)


def formula_file(path: str) -> Source:
    formula = read_dimacs(path)
    entry = _from_file(path, formula.variables, warnings=list(formula.warnings))
    return Source(path, entry, lambda _: formula)


def question(notion: Any, eps: object) -> dict[str, str]:
    """Those of the two that are given, checked and spelled as in a manifest."""
    asked = {} if notion is None else {"notion": Notion.named(str(notion)).value}
    return asked if eps is None else asked | {"eps": str(fraction(tolerance(eps)))}


def listed_questions(problems: Path) -> dict[str, dict[str, str]]:
    """If this is a suite's folder of problems, the question that its manifest asks of each."""
    manifest = problems.parent / MANIFEST
    if not (problems.name == "problems" and manifest.is_file() and is_manifest(manifest)):
        return {}
    entries = read_manifest(problems.parent)
    return {Path(entry.file).name: question(entry.notion, entry.eps) for entry in entries}


def problem_file(path: str, asked: dict[str, str], floats: str) -> Source:
    """What is not `asked` comes from the file's provenance; by default it is Fréchet, at 0."""
    problem = load_problem(path, floats=floats)
    with located(path), located("provenance"):
        meant = question(problem.provenance.get("notion"), problem.provenance.get("eps"))
    entry, asked = _from_file(path, problem.dimension), meant | asked
    entry = replace(entry, notion=asked.get("notion", "frechet"), eps=asked.get("eps", "0"))
    return Source(path, entry, lambda _: problem)


def graph_file(path: str) -> list[Source]:
    """Two questions: for the best cut that the oracle finds, and for the next larger weight."""
    from reductions.sources.graphs import read_exact_graph

    graph = read_exact_graph(path)
    with located(path):
        if not (size := len(graph)):
            raise InputError("the graph has no nodes")
        weights = {(u - 1, v - 1): weight for u, v, weight in graph.edges(data="weight")}
        edges, scale = max_cut.whole_weights(weights)
    best, is_proved = max_cut.best_cut(size, edges)
    options: dict[str, Any] = {} if scale == 1 else {"weights_times": scale}
    if any(weight != 1 for _, weight in graph.nodes(data="weight", default=1)):
        options["warnings"] = ["a cut weighs edges, so the node weights are not used"]

    def asking(cut: int, exists: bool | None) -> Source:
        entry = replace(_from_file(path, size, cut=cut, **options), family="max-cut")
        return Source(
            path, entry, lambda _: max_cut.cut_problem(size, edges, cut), exists, "oracle"
        )

    return [asking(best + 1, False if is_proved else None), asking(best, True)]
