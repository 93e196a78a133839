"""From what `generate` is asked for to the members of a suite: of families, recipes and files."""

import codecs
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from reductions.chain import chain_of, reduction_names
from reductions.sources import Source, instance_of
from reductions.sources.sat import SAT
from sat2stat.manifest import MANIFEST, Entry, is_manifest, read_manifest, without_inner_suites
from sat2stat.suites.families import FAMILIES, RECIPES, Family
from sat2stat.suites.options import DISGUISES, QUESTION, listed, question, stored
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError
from stationarity.files import files
from stationarity.files.files import PathLike
from stationarity.problems.problem_file import load_problem

_BLANK = Entry("", "", "", 0, None, None, {}, "frechet", "0", "unknown", "not-yet")
_GRAPH_HEADER = re.compile(rb"(?:^|[\r\n])[ \t]*p[ \t]+(edges?|col)\b")
_GSET_START = re.compile(  # after any comments: NODES EDGES, and then U V WEIGHT
    rb"(?:\s*+[c#%][^\r\n]*+)*+\s*+\d+[ \t]+[1-9]\d*[ \t]*[\r\n]"
    rb"\s*+\d+[ \t]+\d+[ \t]+\S+[ \t]*(?![^\r\n])"
)


@dataclass(frozen=True)
class Member:
    """A problem, or an instance of `source` that gives one for each of the `variants`."""

    label: str
    entry: Entry
    build: Callable[[Deadline], Any]
    has_solution: bool | None = None
    """Whether the instance has one, or the problem has descent; `known_by` says who claims it."""
    known_by: str = "oracle"
    asked: dict[str, str] = field(default_factory=dict)
    """The notion and eps that replace the problem's own, or the reduction's."""
    source: Source | None = None
    variants: Sequence[tuple[Any, dict[str, bool]]] = ()
    """Each is a reduction and its disguises."""


class Origin(NamedTuple):
    """A family, a recipe or a file, with the options that it takes."""

    name: Any
    takes: set[str]
    members: Callable[[], Iterator[Member]]
    source: Source | None = None


@dataclass(frozen=True)
class Request:
    given: dict[str, list[Any]]
    """The values of each option that was given."""
    start: Source | None = None
    """Where the reductions start, if only one problem is in question."""
    of_files: Source | None = None
    """What files hold that are neither formulas nor problems; with "from", what all hold."""
    _questions: Callable[[Path], Any] = field(default_factory=lambda: cache(_listed_questions))

    def grid(self, names: Iterable[str]) -> list[dict[str, Any]]:
        """Every combination of those of these options that were given."""
        axes = {name: self.given[name] for name in names if name in self.given}
        return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]

    def reductions_from(self, source: Source | None) -> list[Any]:
        asked = self.given.get("to", []) if source else []
        return [to for to in asked if (self.start or chain_of(to).source) == source]

    def _origin(self, name: Any, source: Source | None, takes: set[str], read: Any) -> Origin:
        """Formulas take disguises, and all else takes questions. `read()` gives bare members."""
        is_formula, reductions = source == SAT, self.reductions_from(source)
        takes |= {*(DISGUISES if is_formula else QUESTION), *(["to"] if reductions else [])}
        questions = self.grid(() if is_formula else QUESTION)
        variants: list[Any] = [(to, {}) for to in reductions or [None]]
        if is_formula:
            variants = [*product(reductions or ["plt"], self.grid(DISGUISES))]

        def members() -> Iterator[Member]:
            bare = read()  # a bad file fails here, and not while iterating
            return (
                replace(member, asked=member.asked | asked, source=source, variants=variants)
                for member in bare
                for asked in questions
            )

        return Origin(name, takes, members, source)

    @property
    def seeds(self) -> list[int]:
        return self.given.get("seeds", [0, 1])

    def family(self, name: str, family: Family, **instead: list[int]) -> Origin:
        """`instead` may give other sizes and seeds."""
        axes = {"sizes": [*family.sizes], "seeds": self.seeds} | self.given | instead
        sizes, seeds = axes["sizes"], axes["seeds"] if family.is_seeded else [0]
        grid = self.grid(family.options)
        defaults = family.defaults
        family.require_buildable(name, sizes, [defaults | chosen for chosen in grid])

        def read() -> Iterator[Member]:
            for size, chosen, seed in product(sizes, grid, seeds):
                options = defaults | chosen
                entry = replace(_BLANK, family=name, size=size, seed=seed, options=options)
                shown = "".join(f", {key} {value}" for key, value in chosen.items())
                label = f"{name} of size {size}{shown}, seed {seed}"
                build = partial(build_entry, family, entry)
                yield Member(label, entry, build, family.has_solution(seed), family.known_by)

        takes = {"sizes", *family.options, *(["seeds"] if family.is_seeded else [])}
        return self._origin(name, family.source, takes, read)

    def recipe(self, name: str) -> Origin:
        """Only the seeds carry over to its lines."""

        def members() -> Iterator[Member]:
            for line in RECIPES[name]:
                given = {key: listed(key, values) for key, values in line.items()}
                given["to"] = reduction_names(line.get("to", "plt"))
                request = Request(given | {"seeds": self.seeds})
                for family in line["sources"]:
                    yield from request.family(family, FAMILIES[family]).members()

        return Origin(name, {"seeds"}, members)

    def files(self, name: PathLike, suite: PathLike) -> list[Origin]:
        """The file, or the files of a folder.

        In a folder, the suite being written and JSON or text files of other kinds are passed over.
        """
        if not os.path.exists(name):
            hint = files.suggestion(name, [*FAMILIES, *RECIPES])
            raise InputError(f"{name}: is no family and no file{hint}")
        suffixes = self.of_files.suffixes if self.of_files else ()
        suffixes += () if "from" in self.given else (*SAT.suffixes, ".json")
        paths = without_inner_suites(files.files_in(name, suffixes), [name])
        if "from" in self.given:
            kinds = dict.fromkeys(paths, "formula" if self.of_files == SAT else "instance")
        else:
            kinds = {path: _kind(path) for path in paths}
            if os.path.isdir(name):
                kinds = {path: kind for path, kind in kinds.items() if _belongs(path, kind, suite)}
        if not kinds:
            raise InputError(f"{name}: the folder holds no formula and no problem to add")
        readers = {
            "formula": (SAT, {"from"}, _formula_file),
            "instance": (self.of_files, {"from", "k"}, self._instance_file),
            "problem": (None, {"floats"}, self._problem_file),
        }
        origins = []
        for path, kind in kinds.items():
            source, takes, read = readers.get(kind, readers["problem"])
            origins.append(self._origin(name, source, takes, partial(read, path)))
        return origins

    def _problem_file(self, path: str) -> list[Member]:
        asked = self._questions(Path(path).resolve().parent).get(Path(path).name, {})
        problem = load_problem(path, floats=self.given.get("floats", ["decimal"])[0])
        return [Member(path, _from_file(path, problem.dimension), lambda _: problem, asked=asked)]

    def _instance_file(self, path: str) -> list[Member]:
        if (source := self.of_files) is None:
            raise InputError(f"{path}: is a graph; say what to ask of it, as in --from max-cut")

        def member(instance: Any, is_yes: bool | None, options: dict[str, Any]) -> Member:
            if warnings := source.warnings(instance):
                options = options | {"warnings": list(warnings)}
            entry = _from_file(path, source.size(instance)[0], **options)
            return Member(path, replace(entry, family=source.name), lambda _: instance, is_yes)

        if "k" in self.given:
            instances = (instance_of(source, path, k) for k in self.given["k"])
            return [member(one, None, {"k": stored("k", one[1])}) for one in instances]
        found = source.at_threshold(path) or [(instance_of(source, path, None), None, {})]
        return [member(*one) for one in found]


def is_recipe(name: Any) -> bool:
    """A user's folder of sources may be called challenge too. A suite of that name is none."""
    if name == "challenge" and os.path.exists(name):
        return Path(name, MANIFEST).exists()
    return name in RECIPES


def build_entry(family: Family, entry: Entry, deadline: Deadline) -> Any:
    limit = {"deadline": deadline} if family.searches else {}
    return family.build(entry.size, entry.seed, **entry.options, **limit)


def _belongs(path: str, kind: str, suite: PathLike) -> bool:
    is_note = kind != "instance" and re.search(r"(?i)\.txt(\.(gz|xz|bz2))?$", path)
    is_output = Path(path).resolve().parent == Path(suite, "problems").resolve()
    return not (kind == "other" or is_note or is_output)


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


def _formula_file(path: str) -> list[Member]:
    formula = SAT.read(path)
    entry = _from_file(path, formula.variables, warnings=list(formula.warnings))
    return [Member(path, entry, lambda _: formula)]


def _listed_questions(problems: Path) -> dict[str, dict[str, str]]:
    """If this is a suite's folder of problems, the question that its manifest asks of each."""
    manifest = problems.parent / MANIFEST
    if not (problems.name == "problems" and manifest.is_file() and is_manifest(manifest)):
        return {}
    entries = read_manifest(problems.parent)
    return {Path(e.file).name: question(e.notion, e.eps) for e in entries}
