"""Long runs that resume: hunts that save what they find, and the phase transition."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from reductions.catalogue import CATALOGUE, REDUCTIONS
from reductions.sources import file_text, k_of
from reductions.sources.cnf import Cnf
from reductions.sources.formulas import random_ksat
from reductions.sources.sat import RATIOS, SAT, probes, two_variable_formulas
from reductions.validation.checkpoint import Checkpoint, code_digest, digest
from reductions.validation.hunt import Hunt, Tally, described, search
from reductions.validation.trial import Validation
from reductions.validation.validate import Job, validate
from solvers.kernel.errors import InputError
from solvers.runtime.workers import in_order
from stationarity.files import output
from stationarity.problems.notions import Notion, Verdict

FRECHET = [name for name in REDUCTIONS if CATALOGUE[name].notion == Notion.FRECHET]
_MARKS = {"counterexample": "a counterexample found by", "error": "an error was met here by"}


class Campaign(NamedTuple):
    """Where and how a campaign runs. It resumes only within one `release` of sat2stat."""

    folder: Path
    release: str
    jobs: int | None
    tell: Callable[[str], None]
    """Gets the lines that say what was resumed and what was saved."""
    progress: Callable[[int, int], None]
    """Gets how many instances are done, and how many there are."""


def hunts(campaign: Campaign, job: Job, sizes: dict[str, int]) -> Iterator[Hunt]:
    """One hunt for each reduction, up to the first failure. `sizes` are arguments of `probes`."""
    source, noun = job.source, job.source.instance_noun
    if sizes and source != SAT:
        raise InputError("--per-ratio and --variables are for reductions from formulas")
    instances = probes(**sizes) if sizes else list(source.examples())
    path_for = cache(partial(_path_for, campaign.folder, job))
    paths = {stem: path_for(stem, None) for stem in _MARKS}
    settings = {
        "sat2stat": campaign.release,
        "reductions": [chain.name for chain in job.chains],
        "code": code_digest(job.chains),
        "options": job.options(),
        "instances": digest(described(source, instance) for instance in instances),
    }
    saved: dict[str, str] = {}
    written: dict[str, Path] = {}

    def keep(instance: Any, is_counterexample: bool) -> None:
        stem = "counterexample" if is_counterexample else "error"
        try:
            text = file_text(source, instance, _mark(stem, job))
        except InputError as error:
            saved.setdefault(stem, f"no file, as {error}")
            return
        output.write_text(path := path_for(stem, k := k_of(source, instance)), text)
        if written.setdefault(stem, path) != path:  # shrinking changed k
            written[stem].unlink()
        written[stem], saved[stem] = path, str(path) if k is None else f"{path}, with --k {k}"

    def note(name: str, tally: Tally) -> None:
        checkpoint.note(name, tally)
        campaign.progress(tally.tried, len(instances))

    with Checkpoint(campaign.folder, settings, campaign.tell) as checkpoint:
        for part in job.each():
            name = part.chains[0].name
            start = Tally(*checkpoint.resume(name, len(Tally()), len(instances)))
            try:
                hunt = search(
                    part, instances, None, campaign.jobs, partial(note, name), keep, start
                )
            except BaseException:
                if "error" in saved:
                    campaign.tell(
                        f"the {source.instance_noun} with the error is in {saved['error']}"
                    )
                elif saved:
                    place = saved["counterexample"]
                    campaign.tell(f"a counterexample, perhaps not minimal, is in {place}")
                raise
            yield hunt
            if hunt.found:
                campaign.tell(f"the {noun} is in {saved['counterexample']}")
                break
    for stem, path in paths.items():
        if stem not in written and path.exists():
            campaign.tell(f"{path} is from an earlier run")


def _mark(stem: str, job: Job) -> str:
    comment = job.source.comment
    return "" if comment is None else f"{comment} {_MARKS[stem]} sat2stat campaign\n"


def _path_for(folder: Path, job: Job, stem: str, k: object) -> Path:
    """A file that we may write: one with our mark, or a new one if the format can hold none."""
    suffix, mark = job.source.suffixes[0], _mark(stem, job)
    stem += "" if k is None else f"-k{k}".replace("/", "_over_")  # no format has a place for k
    paths = (folder / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
    path = next(path for path in paths if mark or not path.exists())
    output.require_side_file(path, re.escape(mark).encode())
    return path


class Transition(NamedTuple):
    """`shares` has a row for each ratio: it, the share that is UNSAT, and that which each of
    `FRECHET` makes stationary.
    """

    validations: int
    failed: int
    yes: int
    no: int
    shares: list[list[float]]


def phase_transition(campaign: Campaign, per_ratio: int, variables: int) -> Transition:
    """Validate every reduction exhaustively on two variables, and across the phase transition."""
    cases: list[tuple[float | None, Cnf]] = [(None, f) for f in two_variable_formulas()]
    for seed, value in enumerate(RATIOS * per_ratio):
        cases.append((value, random_ksat(variables, seed, value)))
    settings = {
        "sat2stat": campaign.release,
        "code": code_digest([]),
        "options": ["--per-ratio", str(per_ratio), "--variables", str(variables)],
    }
    name, width = "the phase transition", 1 + len(FRECHET)
    starts = {value: index * width for index, value in enumerate(RATIOS)}
    work = partial(_validate, campaign.folder / "disagreements")
    with Checkpoint(campaign.folder, settings, campaign.tell) as checkpoint:
        counts = checkpoint.resume(name, 4 + len(RATIOS) * width, len(cases))
        done, made, failed, yes, *table = counts
        with closing(in_order(work, cases[done:], campaign.jobs)) as results:
            for ratio, rows in results:
                done, made, yes = done + 1, made + len(rows), yes + bool(rows[0].sat)
                failed += sum(not (row.agree and row.certified) for row in rows)
                if ratio is not None:
                    table[starts[ratio]] += rows[0].sat is False
                    for row in rows:
                        cell = starts[ratio] + 1 + FRECHET.index(row.reduction)
                        table[cell] += row.verdict == Verdict.STATIONARY
                checkpoint.note(name, [done, made, failed, yes, *table])
                campaign.progress(done, len(cases))
    shares = [[r, *(n / per_ratio for n in table[at : at + width])] for r, at in starts.items()]
    return Transition(made, failed, yes, done - yes, shares)


def _validate(
    reproducers: Path, case: tuple[float | None, Cnf]
) -> tuple[float | None, list[Validation]]:
    ratio, formula = case
    return ratio, validate(formula, "all" if ratio is None else FRECHET, reproducers=reproducers)
