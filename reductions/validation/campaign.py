"""Long runs on many formulas: a hunt that saves what it finds, and the phase transition."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

from reductions.catalogue import REDUCTIONS
from reductions.sources.cnf import Cnf
from reductions.sources.formulas import random_ksat
from reductions.sources.sat import RATIOS, SAT, two_variable_formulas
from reductions.validation.hunt import Hunt, search
from reductions.validation.validate import Job, Validation, validate
from solvers.kernel.errors import InputError
from solvers.runtime.workers import in_order
from stationarity.files import output
from stationarity.problems.notions import Notion, Verdict

Progress: TypeAlias = Callable[[int, int], None]
"""Is told how many formulas are done, and how many there are."""

FRECHET = [name for name, r in REDUCTIONS.items() if (r.source, r.notion) == (SAT, Notion.FRECHET)]
_MARK = "c a counterexample found by sat2stat campaign\n"


class SavedHunts:
    """Hunts that write their counterexample at once and after each step of shrinking."""

    def __init__(self, folder: Path) -> None:
        self.path, self.has_saved = folder / "counterexample.cnf", False
        output.require_side_file(self.path, _MARK.encode())
        folder.mkdir(parents=True, exist_ok=True)

    def run(self, job: Job, formulas: Sequence[Cnf], jobs: int | None, progress: Progress) -> Hunt:
        if job.source != SAT:
            raise InputError(f"{job.reductions[0].name} does not start from formulas; use `hunt`")
        return search(job, formulas, None, jobs, lambda n: progress(n, len(formulas)), self._keep)

    def _keep(self, formula: Cnf) -> None:
        output.write_text(self.path, _MARK + SAT.text(formula))
        self.has_saved = True


@dataclass(frozen=True)
class Transition:
    """`shares` has a row for each ratio: it, the share that is UNSAT, and that which each of
    `FRECHET` makes stationary.
    """

    validations: int
    failed: int
    shares: list[list[float]]


def phase_transition(
    per_ratio: int, variables: int, reproducers: Path, jobs: int | None, progress: Progress
) -> Transition:
    """Validate every reduction exhaustively on two variables, and across the phase transition."""
    cases: list[tuple[float | None, Cnf]] = [(None, f) for f in two_variable_formulas()]
    for seed, ratio in enumerate(RATIOS * per_ratio):
        cases.append((ratio, random_ksat(variables, seed, ratio)))
    counts = {ratio: dict.fromkeys(["PySAT", *FRECHET], 0) for ratio in RATIOS}
    made = failed = 0
    with closing(in_order(partial(_validate, reproducers), cases, jobs)) as results:
        for done, (where, rows) in enumerate(results, 1):
            made += len(rows)
            failed += sum(not (row.agree and row.certified) for row in rows)
            if where is not None:
                counts[where]["PySAT"] += rows[0].sat is False
                for row in rows:
                    counts[where][row.reduction] += row.verdict == Verdict.STATIONARY
            progress(done, len(cases))
    shares = [[ratio, *(count / per_ratio for count in counts[ratio].values())] for ratio in RATIOS]
    return Transition(made, failed, shares)


def _validate(
    reproducers: Path, case: tuple[float | None, Cnf]
) -> tuple[float | None, list[Validation]]:
    ratio, formula = case
    return ratio, validate(formula, "all" if ratio is None else FRECHET, reproducers=reproducers)
