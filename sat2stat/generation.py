"""Generate suites of instances, byte for byte the same from the same arguments."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from reductions.cnf import Cnf
from reductions.dimacs import read_dimacs
from reductions.registry import reduce, reduction_names
from sat2stat.families import FAMILIES, GRADED
from sat2stat.suite import MANIFEST, Entry, read_manifest, write_manifest
from solvers import limits
from solvers.deadline import Deadline
from solvers.errors import InputError, LimitError, Sat2StatError, located
from stationarity import files
from stationarity.checker import check
from stationarity.decide import decide
from stationarity.files import PathLike
from stationarity.notions import Verdict
from stationarity.problem_file import problem_text
from stationarity.problems import Problem


@dataclass(frozen=True)
class _Source:
    made: Cnf | Problem
    entry: Entry
    has_solution: bool | None


def generate(
    sources: str | Iterable[PathLike],
    folder: PathLike,
    *,
    sizes: Sequence[int] | None = None,
    seeds: int | Iterable[int] = 2,
    to: str | Iterable[str] = "plt",
    ratio: float | None = None,
    width: int | None = None,
    margin: float | None = None,
    three_sat: bool = False,
    scramble: bool = False,
    dense: bool = False,
    timeout: float | None = 60,
    progress: Callable[[Entry], None] | None = None,
) -> list[Entry]:
    """Add instances to the suite in `folder`, and return all its entries.

    A source is a family's name, "graded", or a DIMACS file or folder. Formulas go through each
    reduction in `to`. An answer that the construction does not give is sought for `timeout`
    seconds, and recorded only with a checked certificate; 0 skips that.
    """
    names = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    reductions = reduction_names(to)
    Deadline(timeout or None)
    given = {"ratio": ratio, "width": width, "margin": margin}
    options = {name: value for name, value in given.items() if value is not None}
    _check_request(names, options, sizes)
    seed_list = list(range(seeds) if isinstance(seeds, int) else seeds)
    Path(folder, "problems").mkdir(parents=True, exist_ok=True)
    if "graded" in names:
        for recipe in GRADED:
            generate(folder=folder, seeds=seed_list, timeout=timeout, progress=progress, **recipe)
    known = read_manifest(folder) if Path(folder, MANIFEST).exists() else []
    entries = {entry.name: entry for entry in known}
    disguise = {"three_sat": three_sat, "scramble": scramble or dense, "dense": dense}
    try:
        for source in _sources(
            [name for name in names if name != "graded"], sizes, seed_list, options
        ):
            for reduction in reductions if isinstance(source.made, Cnf) else [None]:
                with suppress(*([LimitError] if to == "all" else [])), located(source.entry.family):
                    entry = _add(folder, *_instance(source, reduction, disguise), entries, timeout)
                    if progress is not None:
                        progress(entry)
    finally:
        write_manifest(folder, entries.values())
    return list(entries.values())


def _check_request(names: list[Any], options: dict[str, Any], sizes: Sequence[int] | None) -> None:
    for name in names:
        if name not in FAMILIES and name != "graded" and not os.path.exists(name):
            hint = files.suggestion(name, [*FAMILIES, "graded"])
            raise InputError(f"{name}: is no family and no file{hint}")
    for option, value in options.items():
        if not any(option in FAMILIES[name].options for name in names if name in FAMILIES):
            raise InputError(f"none of these sources has the option {option}")
        if not 0 < value < (1 if option == "margin" else float("inf")):
            raise InputError(f"{option} is out of range: {value}")
    if sizes is not None and min(sizes, default=0) < 1:
        raise InputError("sizes must be positive")
    for family in (FAMILIES[name] for name in names if name in FAMILIES):
        own = {key: value for key, value in options.items() if key in family.options}
        limits.require_within(largest := max(sizes or family.sizes), limits.VARIABLES, "as a size")
        amount = int(min(family.numbers(largest, **own), 1e31))
        limits.require_within(amount, limits.NONZEROS, "numbers would be created")


def _sources(
    names: list[Any], sizes: Sequence[int] | None, seeds: list[int], options: dict[str, Any]
) -> Iterator[_Source]:
    blank = Entry("", "", "", 0, None, None, {}, "frechet", "0", "unknown", "not-yet")
    for name in names:
        if name not in FAMILIES:
            for path in files.files_in(name, (".cnf", ".dimacs")):
                formula = read_dimacs(path)
                origin = {"source": Path(path).name, "warnings": list(formula.warnings)}
                group = Path(path).resolve().parent.name
                yield _Source(
                    formula,
                    replace(blank, family=group, size=formula.variables, options=origin),
                    None,
                )
            continue
        family = FAMILIES[name]
        own = {key: value for key, value in options.items() if key in family.options}
        for size in sizes or family.sizes:
            for seed in seeds if family.is_seeded else [0]:
                with located(f"{name} of size {size}"):
                    made = family.build(size, seed, **own)
                entry = replace(blank, family=name, size=size, seed=seed, options=own)
                yield _Source(made, entry, family.has_solution(seed))


def _instance(
    source: _Source, reduction: str | None, disguise: dict[str, bool]
) -> tuple[Problem, Entry]:
    entry, solved = source.entry, Verdict.NOT_STATIONARY
    if isinstance(source.made, Cnf):
        instance = reduce(
            source.made,
            str(reduction),
            three_sat=disguise["three_sat"],
            scramble=(entry.seed or 0) if disguise["scramble"] else None,
            dense=disguise["dense"],
        )
        problem, solved = instance.problem, instance.satisfiable
        options = entry.options | {name: True for name, is_on in disguise.items() if is_on}
        entry = replace(
            entry,
            reduction=reduction,
            options=options,
            notion=instance.notion.value,
            eps=str(instance.eps),
        )
    else:
        problem = source.made
    if source.has_solution is not None:
        is_stationary = source.has_solution == (solved == Verdict.STATIONARY)
        answer = Verdict.STATIONARY if is_stationary else Verdict.NOT_STATIONARY
        entry = replace(entry, answer=answer.value, known_by="construction")
    return problem, entry


def _add(
    folder: PathLike,
    problem: Problem,
    entry: Entry,
    entries: dict[str, Entry],
    timeout: float | None,
) -> Entry:
    text = problem_text(problem, provenance=False)
    digest = hashlib.sha256(text.encode()).hexdigest()
    entry = entries.get(digest[:16]) or replace(entry, name=digest[:16], sha256=digest)
    files.write_text(Path(folder, entry.file), text)
    entries[entry.name] = entry
    if entry.answer == Verdict.UNKNOWN and timeout != 0:
        result = decide(
            problem, notion=entry.notion, eps=entry.eps, timeout=timeout, certificate=True
        )
        if result.certified and result.certificate is not None:
            if not (outcome := check(problem, result.certificate)):
                raise Sat2StatError(f"{entry.file}: our own certificate fails: {outcome.reason}")
            entries[entry.name] = replace(
                entry, answer=result.verdict.value, known_by="certificate"
            )
    return entries[entry.name]
