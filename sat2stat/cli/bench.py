"""The `bench` and `report` commands."""

import warnings
from pathlib import Path
from typing import Any

from sat2stat.cli import console
from sat2stat.cli.console import argument, flag, option, output_option, say

_SHOWN_WRONG = 10


def bench(
    suite: str = argument("SUITE"),
    output: str = output_option("RESULTS", "A .jsonl file; resumed if it exists."),
    testers: str = option(
        "T,T,...", "{testers}; a TOML file; or file.py:function.", default="search"
    ),
    timeout: float = option("S", "Seconds for each run.", default=60),
    memory: float = option("MB", "Memory for each run.", default=4096),
    jobs: int | None = console.JOBS,
    scheduler: str | None = console.SCHEDULER,
    mix_versions: bool = flag("--mix-versions", "Resume although a tester has changed."),
) -> None:
    """Run testers on a suite. The same command resumes after any interruption."""
    from sat2stat.bench.campaign import run_campaign

    crashed: set[str] = set()
    reached = ["no new runs"]

    def progress(run: Any, done: int, total: int) -> None:
        reached[0] = f"{done} of {total} new runs"
        show(f"[{done}/{total}] {run.tester}: {run.outcome}")
        if run.outcome == "crashed" and run.tester not in crashed:
            crashed.add(run.tester)  # once is enough to stop a campaign with a broken tester
            console.warn(f"{run.tester} crashed on {run.label}: {run.detail}")

    console.require_output(output)
    with (
        console.working_on("starting") as show,
        warnings.catch_warnings(action="always", category=UserWarning),
    ):
        warnings.showwarning = lambda message, *_, **__: console.warn(str(message))
        common: Any = {"timeout": timeout, "memory_mb": memory, "jobs": jobs, "progress": progress}
        try:
            counts = run_campaign(
                suite, testers, output, scheduler=scheduler, mix_versions=mix_versions, **common
            )
        except KeyboardInterrupt:
            console.warn(f"{output}: interrupted after {reached[0]}; the same command resumes")
            raise
    outcomes = "".join(f", {count} {outcome}" for outcome, count in sorted(counts.items()))
    say(f"{output}: {sum(counts.values())} new runs{outcomes}")


def report(
    results: list[str] = argument("RESULTS..."),
    output: str | None = output_option("FOLDER", "For HTML, CSV, LaTeX and PDF.", default=None),
    by: str | None = option("OPTION", "Show times and answers against it, such as ratio."),
    cpu: bool = flag("--cpu", "Compare CPU time, not elapsed time."),
) -> None:
    """Compare the testers of a campaign. Wrong answers come first; the exit code stays 0."""
    from sat2stat.bench.report import write_report
    from sat2stat.bench.tables import text_table

    with console.working_on("drawing"):
        scores = write_report(results, output, by=by, cpu=cpu)
    wrong, limit = scores.wrong, f"{scores.timeout:g} s a run"
    say(f"{len(wrong)} wrong answers on {scores.instances} instances, at {limit}")
    for run in wrong[:_SHOWN_WRONG]:
        say(f"  {run.tester} on {run.label} ({run.instance}): {run.detail}")
    if len(wrong) > _SHOWN_WRONG:
        say(f"  and {len(wrong) - _SHOWN_WRONG} more")
    lines = [*scores.caveats, "", *text_table(scores.summary)]
    if len(scores.settings) > 1:
        lines += ["", *text_table(scores.families)]
    if by:
        legend = f"q1, median and q3 are quartiles in {scores.unit}; - where too few were solved"
        lines += ["", *text_table(scores.answers), "", *text_table(scores.medians), legend]
    lines += ["", *(f"version of {name}: {text}" for name, text in scores.versions.items())]
    lines += [f"machine: {machine}" for machine in scores.machines]
    if output is not None:
        page = Path(output, "index.html")
        lines += ["", f"{page} has the plots; CSV, LaTeX and PDF files are beside it"]
    say(*lines)
