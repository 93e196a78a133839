"""Validate every reduction exhaustively on two variables, and across the phase transition."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reductions.catalogue import REDUCTIONS
from reductions.probes import RATIOS, two_variable_formulas
from reductions.sources.cnf import Cnf
from reductions.sources.formulas import random_ksat
from reductions.validation.validate import Validation, validate
from sat2stat import plots
from sat2stat.bench.scores import csv_text
from solvers.runtime.workers import in_order
from stationarity.files import output
from stationarity.problems.notions import Notion, Verdict

FRECHET = [name for name, reduction in REDUCTIONS.items() if reduction.notion == Notion.FRECHET]


@dataclass(frozen=True)
class Case:
    formula: Cnf
    ratio: float | None
    reproducers: Path


def _validate(case: Case) -> tuple[float | None, list[Validation]]:
    names = "all" if case.ratio is None else FRECHET
    return case.ratio, validate(case.formula, names, reproducers=case.reproducers)


def run_validation_campaign(
    folder: Path,
    per_ratio: int,
    variables: int,
    jobs: int | None,
    progress: Callable[[int, int], None],
) -> tuple[int, int]:
    """Write transition.csv and its plots; return the validations made and how many failed."""
    table, *pictures = (folder / f"transition.{suffix}" for suffix in ("csv", "png", "pdf"))
    output.require_side_file(table, b"ratio,PySAT,")
    for picture in pictures:
        output.require_side_file(picture, plots.MARK)
    saved = folder / "disagreements"
    cases = [Case(formula, None, saved) for formula in two_variable_formulas()]
    for seed, ratio in enumerate(RATIOS * per_ratio):
        cases.append(Case(random_ksat(variables, seed, ratio), ratio, saved))
    folder.mkdir(parents=True, exist_ok=True)
    counts = {ratio: dict.fromkeys(["PySAT", *FRECHET], 0) for ratio in RATIOS}
    made = failed = 0
    with closing(in_order(_validate, cases, jobs)) as results:
        for done, (where, rows) in enumerate(results, 1):
            made += len(rows)
            failed += sum(not (row.agree and row.certified) for row in rows)
            if where is not None:
                counts[where]["PySAT"] += rows[0].sat is False
                for row in rows:
                    counts[where][row.reduction] += row.verdict == Verdict.STATIONARY
            progress(done, len(cases))
    shares = [[ratio, *(count / per_ratio for count in counts[ratio].values())] for ratio in RATIOS]
    figure = _plot(shares, f"Random 3-SAT, {variables} variables, {per_ratio} formulas a ratio")
    with output.together([table, *pictures]):
        output.write_text(table, csv_text(["ratio", "PySAT", *FRECHET], shares))
        for picture in pictures:
            plots.save(figure, picture)
    return made, failed


def _plot(shares: list[list[float]], title: str) -> Any:
    ratios, unsatisfiable, *stationary = zip(*shares, strict=True)
    axes = plots.new_axes("clauses per variable", "fraction of the formulas")
    axes.plot(ratios, unsatisfiable, color="lightgrey", linewidth=7, label="UNSAT (PySAT)")
    for index, (name, own) in enumerate(zip(FRECHET, stationary, strict=True)):
        style = {"markersize": 14 - 1.8 * index, "fillstyle": "none"}
        axes.plot(ratios, own, "o", label=f"stationary ({name})", **style)
    axes.set_title(title, fontsize=10)
    axes.legend(fontsize=9, labelspacing=0.8)
    return axes.figure
