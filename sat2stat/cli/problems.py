"""The commands on an exact problem: `test`, `show` and `export`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sat2stat.cli import console
from sat2stat.cli.console import Batch, argument, flag, option, output_option, say
from solvers.kernel.errors import InputError, import_extra, located

if TYPE_CHECKING:
    from collections.abc import Sequence
    from fractions import Fraction

    from sat2stat.manifest import Entry
    from stationarity.exact.result import Result

_SHOWN_ENTRIES = 24
_LEAST_DRAWING_SECONDS = 10  # with a short limit, the picture still says what was not found


def test(
    inputs: list[str] = argument("PROBLEM...", "Problem files, folders, suites, or -."),
    notion: str | None = option(
        "frechet|clarke|limiting|sharp", "The question; by default the problem's own, or frechet."
    ),
    eps: str | None = option(
        "E", "The tolerance, such as 1/3; by default the problem's own, or 0."
    ),
    distance: bool = flag("--distance", "Compute the distance."),
    engine: str = console.ENGINE,
    timeout: float | None = console.TIMEOUT,
    certificate: str | None = option("FILE", "Save the proof of the answer."),
    floats: str = console.FLOATS,
    as_json: bool = console.JSON,
    verbose: bool = console.VERBOSE,
    jobs: int | None = option("N", "Processes for one hard problem.", min=1),
    scheduler: str | None = console.SCHEDULER,
) -> None:
    """Decide whether dist(0, subdifferential) <= eps, or B-stationarity under constraints."""
    from solvers.engines import load_engine
    from solvers.kernel.deadline import Deadline
    from stationarity.exact import decide
    from stationarity.problems.notions import Notion, tolerance
    from stationarity.problems.problem_file import as_problem

    if notion is not None:
        Notion.named(notion)
    if eps is not None:
        tolerance(eps)
    load_engine(engine)
    Deadline(timeout)
    batch = Batch(as_json)
    found = batch.expand(inputs, (".json",))
    paths = _with_suites(found, inputs, batch)
    if certificate is not None:
        if len(paths) > 1:
            raise InputError("--certificate takes one problem at a time")
        console.require_output(certificate, *found, *(path for path, _ in paths))
    for number, (path, entry) in enumerate(paths, 1):
        try:
            with console.working_on(f"[{number}/{len(paths)}] {path}"):
                if entry is not None:
                    entry.content(Path(path).parent.parent)  # refuses a file that has changed
                problem = as_problem(path, floats, is_timed=True)
                with located(path):
                    result = decide.test(
                        problem,
                        notion=notion or (entry.notion if entry else None),
                        eps=eps or (entry.eps if entry else None),
                        distance=distance,
                        engine=engine,
                        timeout=timeout,
                        certificate=certificate is not None,
                        jobs=jobs,
                        scheduler=scheduler,
                    )
        except (InputError, MemoryError) as error:
            batch.refuse(path, error)
            continue
        if as_json:
            console.say_json({"file": path, **result.to_json()})
        else:
            _describe(path, result, distance or result.eps > 0)
        for note in result.notes:
            console.warn(f"{path}: {note}")
        if result.verdict == "unknown" or (distance and result.distance_sq is None):
            batch.note(console.UNDECIDED)
        console.save_proof(result.certificate, certificate, f"{path}: there is no certificate")
    batch.finish()


def _with_suites(
    found: list[str], named: list[str], batch: Batch
) -> "list[tuple[str, Entry | None]]":
    """Each suite's manifest gives way to its problems, which come with their entries."""
    from sat2stat.manifest import is_manifest, read_manifest, without_inner_suites

    problems: list[tuple[str, Entry | None]] = []
    for path in without_inner_suites(found, named):
        try:
            if not is_manifest(path):
                problems.append((path, None))
            elif entries := read_manifest(folder := Path(path).parent):
                problems += [(str(folder / entry.file), entry) for entry in entries]
            else:
                raise InputError(f"{path}: the suite has no instances")
        except InputError as error:
            batch.refuse(path, error)
    listed = {Path(path) for path, entry in problems if entry}
    return [(path, entry) for path, entry in problems if entry or Path(path) not in listed]


def _describe(path: str, result: "Result", asked_more: bool) -> None:
    label = "" if result.certified or result.verdict == "unknown" else ", uncertified"
    question, way = f"{result.notion.label}, eps = {result.eps}", "descent direction"
    if result.notion == "sharp":
        question, way = "sharp", "direction that does not rise"
    elif result.constrained:
        question = "B-stationarity"
    say(f"{path}: {result.verdict} ({question}{label}, {result.seconds:.3f} s)")
    if result.distance_sq is not None:
        say(f"  squared distance: {_number(result.distance_sq)}")
    elif result.subgradient is not None or (asked_more and result.lower_sq):
        say(f"  squared distance: from {_number(result.lower_sq)} to {_number(result.upper_sq)}")
    if result.subgradient is not None and result.upper_sq:
        nearest = "nearest subgradient" if result.distance_sq is not None else "a subgradient"
        say(f"  {nearest}: {_abridged(result.subgradient)}")
    if result.direction is not None:
        say(f"  {way}: {_abridged(result.direction)}")
    if result.engine == "enumerate" and "signature" in result.details:
        say(f"  signature: {_abridged(result.details['signature'])}")
    for name in ("likq", "sq", "liad"):
        if result.details.get(name) is not None:
            say(f"  {name.upper()}: {'holds' if result.details[name] else 'fails'}")
    for failure in result.details.get("sq_failures", [])[:3]:
        say(f"  both spans of neuron {failure['neuron']} hold: {_abridged(failure['vector'])}")


def _number(value: "Fraction | float") -> str:
    from solvers.kernel.rational import approximate, spell

    text = spell(value)
    return text if len(text) < 8 else f"{text} (about {approximate(value):.6g})"


def _abridged(values: "Sequence[Any]") -> str:
    from solvers.kernel.rational import spell

    shown = " ".join(map(spell, values[:_SHOWN_ENTRIES]))
    rest = f" ... ({len(values)} entries; --json gives all)"
    return shown + (rest if len(values) > _SHOWN_ENTRIES else "")


def show(
    problem: str = console.PROBLEM,
    latex: bool = console.LATEX,
    plot: str | None = option("FILE", "Also draw it: .png, .pdf or .svg."),
    timeout: float = option(
        "S", "For the plot: seconds each for descent, the sets and drawing.", default=10
    ),
    floats: str = console.FLOATS,
) -> None:
    """Print a problem's function as a formula, with its kinks at the point."""
    from sat2stat.presentation import problems
    from solvers.kernel.deadline import Deadline, OutOfTime
    from solvers.runtime.watchdog import enforce
    from stationarity.problems.problem_file import load_problem

    Deadline(timeout)
    if plot is not None:
        import_extra("matplotlib", "bench")
        from sat2stat import plots
        from sat2stat.presentation.figure import problem_figure

        plots.format_of(plot)
        console.require_output(plot, problem)
    with console.working_on(problem):
        loaded = load_problem(problem, floats=floats)
        text = problems.show(loaded, latex=latex)
    for warning in loaded.warnings:
        console.warn(f"{problem}: {warning}")
    console.write(text.rstrip("\n") + "\n")
    if plot is None:
        return
    seconds = 2 * timeout + max(timeout, _LEAST_DRAWING_SECONDS)
    deadline = Deadline(seconds)
    try:
        with console.working_on(plot):
            with located(problem):
                figure = enforce(lambda: problem_figure(loaded, timeout), deadline)
            enforce(lambda: plots.save(figure, plot), deadline)
    except OutOfTime:
        console.warn(f"{plot}: was not drawn within {seconds:g} s; raise --timeout")
        console.stop(console.UNDECIDED)


def export(
    problem: str = console.PROBLEM,
    output: str = output_option("FILE", ".smt2, .mps, .lp, .npz, .mat or .onnx"),
    force: bool = flag("--force", "Write it even if the answer may change."),
    convolution: bool = flag("--convolution", "Write nnt as the paper's network (.onnx)."),
    floats: str = console.FLOATS,
) -> None:
    """Write a problem's question, with its notion and eps, for another solver."""
    from sat2stat import exporters
    from stationarity.problems.problem_file import load_problem

    console.require_output(output, problem)
    if Path(output).suffix.lower() == ".onnx" and not convolution:
        console.require_output(Path(output).with_suffix(".vnnlib"), problem)
    loaded = load_problem(problem, floats=floats)
    with located(problem), warnings.catch_warnings(record=True, action="always") as remarks:
        for path in exporters.export(loaded, output, force=force, convolution=convolution):
            say(str(path))
    for remark in remarks:
        if remark.category is UserWarning:
            console.warn(f"{problem}: {remark.message}")
