"""What `generate` is asked for, and its sources: members of families, and the user's files."""

import codecs
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, filterfalse, product
from pathlib import Path
from typing import Any

from reductions.chain import chain_of, reduction_names
from reductions.sources import Source, instance_of
from reductions.sources.graphs import GraphSource
from reductions.sources.sat import SAT
from sat2stat.manifest import MANIFEST, Entry, is_manifest, read_manifest, without_inner_suites
from sat2stat.suites.families import FAMILIES, FORMULAS, RECIPES, Family
from sat2stat.suites.options import grid, stored
from solvers.kernel import limits
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import fraction
from stationarity.files import files
from stationarity.files.files import PathLike
from stationarity.problems import Problem
from stationarity.problems.notions import Notion, tolerance
from stationarity.problems.problem_file import load_problem

Questions = dict[str, dict[str, str]]
"""The notion and eps that are asked of each file, by its name."""

_BLANK = Entry("", "", "", 0, None, None, {}, "frechet", "0", "unknown", "not-yet")
_GRAPH_HEADER = re.compile(rb"(?:^|[\r\n])[ \t]*p[ \t]+(edges?|col)\b")
_GSET_START = re.compile(  # after any comments: NODES EDGES, and then U V WEIGHT
    rb"(?:\s*+[c#%][^\r\n]*+)*+\s*+\d+[ \t]+[1-9]\d*[ \t]*[\r\n]"
    rb"\s*+\d+[ \t]+\d+[ \t]+\S+[ \t]*(?![^\r\n])"
)


@dataclass(frozen=True)
class SuiteSource:
    """`has_solution`: whether the instance of `source` has one, or the problem has descent."""

    label: str
    entry: Entry
    build: Callable[[Deadline], Any]
    has_solution: bool | None = None
    known_by: str = "construction"
    source: Source | None = None
    asked: dict[str, str] | None = None
    """The notion and eps that replace those of a user's family, or of a reduction."""


@dataclass(frozen=True)
class Request:
    """The arguments of `generate` that say which instances to make."""

    names: list[Any]
    sizes: Sequence[int] | None
    seeds: list[int]
    options: dict[str, list[Any]]
    reductions: Sequence[Any]
    disguises: dict[str, list[bool]]
    """Those of three_sat, scramble and dense that are ever on."""
    question: dict[str, list[str]] = field(default_factory=dict)
    floats: str = "decimal"
    takes_all_reductions: bool = False
    own: dict[str, Family] = field(default_factory=dict)
    """The user's families, by their names in `names`."""
    source: Source | None = None
    """What the files hold, if the user says so."""
    k: Sequence[Any] = (None,)
    start: Source | None = None
    """Where `reductions` start, if only one problem is in question."""

    @property
    def source_of_files(self) -> Source | None:
        """Without `source`, graphs go with the first family that asks about graphs."""
        named = (family.source for family in self.families.values())
        return self.source or next((s for s in named if isinstance(s, GraphSource)), None)

    def reductions_from(self, source: Source) -> list[Any]:
        """Those asked for that start there. None stands for the source's usual one."""
        fitting = [to for to in self.reductions if (self.start or chain_of(to).source) == source]
        return fitting or ["plt" if source == SAT else None]

    @property
    def families(self) -> dict[str, Family]:
        known = FAMILIES | self.own
        return {name: known[name] for name in self.names if name in known}

    def require_valid(self) -> None:
        """Refuse what can be refused before a file is read or an engine is loaded."""
        is_known = (name in RECIPES or os.path.exists(name) for name in self.names)
        if self.names and not self.families and not any(is_known):
            raise _unknown(self.names[0])
        offered = sorted({key for family in self.families.values() for key in family.options})
        for option in self.options:
            if option not in offered:
                hint = files.suggestion(option, offered) if offered else ""
                raise InputError(f"none of these sources has the option {option}{hint}")
        if self.sizes is not None and not self.families:
            raise InputError("sizes: only for families, and there are none")
        if self.sizes is not None and min(self.sizes, default=0) < 1:
            raise InputError("sizes must be positive")
        for name in self.families:
            self.require_buildable(name)

    def require_buildable(self, name: str) -> None:
        family = self.families[name]
        largest = max(self.sizes or family.sizes)
        limits.require_within(largest, limits.VARIABLES, "as a size")
        for options in self._grid(name):
            amount = int(min(family.numbers(largest, **options), 1e31))
            limits.require_within(amount, limits.NONZEROS, "numbers would be created")
        for size in filterfalse(family.makes, self.sizes or ()):
            below = next(filter(family.makes, range(size, 0, -1)), None)
            above = next(filter(family.makes, count(size)))
            nearest = f"are {below} and {above}" if below else f"is {above}"
            raise InputError(f"{name} has no size {size}; the nearest {nearest}")

    def require_used(self, kinds: set[str], given: Collection[str]) -> None:
        """Refuse the `given` options that no source would use. `kinds` are those of the files."""
        is_seeded = any(self.families[name].is_seeded for name in self.built(kinds))
        functions = self.families.keys() - FORMULAS.keys()
        formulas = f"formula files and the families {', '.join(FORMULAS)}"
        sources = [self.families[name].source for name in self.built(kinds)]
        sources += [SAT] if "formula" in kinds else []
        sources += [self.source_of_files] if "instance" in kinds else []
        starts = [self.start or chain_of(to).source for to in self.reductions]
        for options, users, is_used in (
            (
                self.question,
                "problem files and families of functions",
                kinds - {"formula"} or functions,
            ),
            (["floats"], "problem files", "problem" in kinds),
            (["to"], formulas, any(start in sources for start in starts)),
            (self.disguises, formulas, SAT in sources),
            (["k"], "files that --from names", "instance" in kinds),
            (["from"], "files", kinds),
            (["seeds"], "random families", is_seeded or any(map(_is_recipe, self.names))),
        ):
            if not is_used and (idle := [name for name in options if name in given]):
                raise InputError(f"{' and '.join(idle)}: only for {users}, and there are none")

    def lacking(self, name: str, given: Collection[str]) -> list[str]:
        """The `given` options that this family does not take."""
        lacking = [option for option in self.options if option not in self.families[name].options]
        source = self.families[name].source
        lacking += self.question if source == SAT else self.disguises
        if source is None or self.reductions_from(source)[0] not in self.reductions:
            lacking.append("to")
        return [option for option in lacking if option in given]

    def built(self, kinds: set[str]) -> list[str]:
        """The families whose members are made. Without sizes, a source's files replace them."""
        is_replaced = "instance" in kinds and not self.sizes
        return [
            name
            for name, family in self.families.items()
            if not (is_replaced and family.source == self.source_of_files)
        ]

    def paths(self) -> list[Any]:
        return [name for name in self.names if name not in self.families and not _is_recipe(name)]

    def recipes(self) -> Iterator["Request"]:
        """A request for each line of the recipes that are named. Only the seeds carry over."""
        for name in filter(_is_recipe, dict.fromkeys(self.names)):
            for line in RECIPES[name]:
                to = reduction_names(line.get("to", "plt"))
                axes = {key: [value] for key, value in line.items()}
                disguises = {"scramble": [True]} if line.get("scramble") else {}
                yield Request(line["sources"], line.get("sizes"), self.seeds, axes, to, disguises)

    def _grid(self, name: str) -> list[dict[str, Any]]:
        family = self.families[name]
        axes = {key: self.options[key] for key in family.options if key in self.options}
        return [family.defaults | options for options in grid(axes)]

    def members(self, name: str) -> Iterator[SuiteSource]:
        family = self.families[name]
        sizes, seeds = self.sizes or family.sizes, self.seeds if family.is_seeded else [0]
        questions = [{}] if name in FORMULAS else grid(self.question)
        for size, options, seed, asked in product(sizes, self._grid(name), seeds, questions):
            entry = replace(_BLANK, family=name, size=size, seed=seed, options=options, **asked)
            is_usual = (entry.notion, entry.eps) == (_BLANK.notion, _BLANK.eps)
            chosen = "".join(f", {key} {options[key]}" for key in options if key in self.options)
            yield SuiteSource(
                f"{name} of size {size}{chosen}, seed {seed}",
                entry,
                partial(_build, family, entry),
                family.has_solution(seed) if is_usual or family.source else None,
                source=family.source,
                asked=asked if name in self.own or family.source else None,
            )

    def read(self, path: str, kind: str, listed: Callable[[Path], Questions]) -> list[SuiteSource]:
        """The sources in a file. `listed` is `listed_questions`, with a cache."""
        if kind == "formula":
            return [_formula_file(path)]
        if kind == "problem":
            own = listed(Path(path).resolve().parent).get(Path(path).name, {})
            return [_problem_file(path, own | asked, self.floats) for asked in grid(self.question)]
        if (source := self.source_of_files) is None:
            raise InputError(f"{path}: is a graph; say what to ask of it, as in --from max-cut")
        found = [one for k in self.k for one in _instance_file(path, source, k)]
        return [replace(one, asked=asked) for one in found for asked in grid(self.question)]


def _is_recipe(name: Any) -> bool:
    """A user's folder of sources may be called challenge too. A suite of that name is none."""
    if name == "challenge" and os.path.exists(name):
        return Path(name, MANIFEST).exists()
    return name in RECIPES


def _unknown(name: Any) -> InputError:
    hint = files.suggestion(name, [*FAMILIES, *RECIPES])
    return InputError(f"{name}: is no family and no file{hint}")


def _build(family: Family, entry: Entry, deadline: Deadline) -> Any:
    limit = {"deadline": deadline} if family.searches else {}
    return family.build(entry.size, entry.seed, **entry.options, **limit)


def files_of(name: PathLike, suite: PathLike, request: Request) -> list[tuple[str, str]]:
    """The file, or the files of a folder, each with its kind: formula, problem or instance.

    In a folder, the suite being written and JSON or text files of other kinds are passed over.
    """
    if not os.path.exists(name):
        raise _unknown(name)
    source = request.source_of_files
    suffixes = () if request.source else (*SAT.suffixes, ".json")
    paths = files.files_in(name, (*suffixes, *(source.suffixes if source else ())))
    paths = without_inner_suites(paths, [name])
    if request.source is not None:
        return [(path, "formula" if source == SAT else "instance") for path in paths]
    found = [(path, _kind(path)) for path in paths]
    if not os.path.isdir(name):
        return [(path, "problem" if kind == "other" else kind) for path, kind in found]
    found = [pair for pair in found if pair[1] == "instance" or not _is_text(pair[0])]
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
    return "problem" if is_json else "instance" if is_graph else "formula"


def _from_file(path: str, size: int, **options: Any) -> Entry:
    origin = {"source": Path(path).name, **options}
    return replace(_BLANK, family=Path(path).resolve().parent.name, size=size, options=origin)


def _formula_file(path: str) -> SuiteSource:
    formula = SAT.read(path)
    entry = _from_file(path, formula.variables, warnings=list(formula.warnings))
    return SuiteSource(path, entry, lambda _: formula, source=SAT)


def question(notion: Any, eps: object) -> dict[str, str]:
    """Those of the two that are given, checked and spelled as in a manifest."""
    asked = {} if notion is None else {"notion": Notion.named(str(notion)).value}
    return asked if eps is None else asked | {"eps": str(fraction(tolerance(eps)))}


def own_question(problem: Problem) -> dict[str, Any]:
    with located("provenance"):
        meant = question(problem.provenance.get("notion"), problem.provenance.get("eps"))
    return {"notion": _BLANK.notion, "eps": _BLANK.eps} | meant


def listed_questions(problems: Path) -> Questions:
    """If this is a suite's folder of problems, the question that its manifest asks of each."""
    manifest = problems.parent / MANIFEST
    if not (problems.name == "problems" and manifest.is_file() and is_manifest(manifest)):
        return {}
    entries = read_manifest(problems.parent)
    return {Path(entry.file).name: question(entry.notion, entry.eps) for entry in entries}


def _problem_file(path: str, asked: dict[str, str], floats: str) -> SuiteSource:
    """What is not `asked` comes from the file's provenance; by default it is Fréchet, at 0."""
    problem = load_problem(path, floats=floats)
    with located(path):
        final: dict[str, Any] = own_question(problem) | asked
    entry = replace(_from_file(path, problem.dimension), **final)
    return SuiteSource(path, entry, lambda _: problem)


def _instance_file(path: str, source: Source, k: Any) -> list[SuiteSource]:
    def member(instance: Any, is_yes: bool | None, options: dict[str, Any]) -> SuiteSource:
        if warnings := source.warnings(instance):
            options = options | {"warnings": list(warnings)}
        entry = replace(_from_file(path, source.size(instance)[0], **options), family=source.name)
        return SuiteSource(path, entry, lambda _: instance, is_yes, "oracle", source)

    if k is None and (found := source.at_threshold(path)):
        return [member(*one) for one in found]
    instance = instance_of(source, path, k)
    return [member(instance, None, {} if k is None else {"k": stored("k", instance[1])})]
