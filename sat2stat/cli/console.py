"""What every command shares: options, output, warnings, progress, inputs and exit codes."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NoReturn

import typer

from solvers.kernel.errors import InputError

DISAGREEMENT, BAD_INPUT, UNDECIDED, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 130, 141
_SEARCHES = ("stationarity.networks", "stationarity.near")
REQUIRED = ...


def option(
    metavar: str, text: str | None = None, *, default: Any = None, name: str = "", **limits: Any
) -> Any:
    """An option with a value. It has its parameter's name, unless `name` gives another."""
    return typer.Option(default, *name.split(), metavar=metavar, help=text, **limits)


def output_option(metavar: str, text: str | None = None, *, default: Any = REQUIRED) -> Any:
    return option(metavar, text, default=default, name="--output -o")


def flag(name: str, text: str, *, default: bool | None = False, callback: Any = None) -> Any:
    return typer.Option(default, *name.split(), help=text, callback=callback)


def argument(metavar: str, text: str | None = None, *, default: Any = REQUIRED) -> Any:
    return typer.Argument(default, metavar=metavar, help=text)


JSON = flag("--json", "Print one JSON object per line.")
LATEX = flag("--latex", "Write a LaTeX document.")
PROBLEM = argument("PROBLEM")
CERTIFICATE = argument("CERTIFICATE")
ENGINE = option("E", "One of {engines}.", default="search")
TIMEOUT = option("S", "Give up with 'unknown' after S seconds.")
DATA = option("FILE", "Training data: CSV or .npz.")
TARGET = option("COLUMNS", "The CSV's target columns, by name or from 0.")
SAMPLE_WEIGHT = option("COLUMN", "The CSV column of sample weights.")
SEPARATOR = option("C", "The CSV's separator: a character, tab or space.")
HEADER = flag(
    "--header/--no-header", "Whether the CSV's first row names the columns.", default=None
)
DROP = option("COLUMNS", "CSV columns to leave out, by name or from 0.")
DECIMAL_MARK = option("point|comma", "The CSV's decimal mark; the other groups thousands.")
LOWER = option("NUMBER|FILE", "Lower bounds on the variables.")
UPPER = option("NUMBER|FILE", "Upper bounds on the variables.")
DECAY_BIASES = flag(
    "--decay-biases/--no-decay-biases",
    "Whether biases are penalised too, as by torch.",
    default=None,
)
LEAK = option("SLOPE", "For leaky ReLU, if the model stores none.")
JOBS = option("N", "Runs at once; default all cores.", min=1)
SCHEDULER = option("ADDRESS", "Run on this Dask scheduler's workers.")
FLOATS = option(
    "decimal|binary", "Whether 0.1 in a file is 1/10 or the nearest double.", default="decimal"
)


def table_layout(
    separator: str | None, header: bool | None, drop: list[str] | None, decimal: str | None
) -> dict[str, Any]:
    """The four options that describe a CSV file, as its reader takes them."""
    return {"separator": separator, "header": header, "drop": drop or None, "decimal": decimal}


def printable(text: str) -> str:
    """Text in which nothing can steer the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def write(text: str) -> None:
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(PIPE_CLOSED) from None


def say(*lines: str) -> None:
    write("".join(printable(line) + "\n" for line in lines))


def say_json(document: dict[str, Any]) -> None:
    write(json.dumps(document) + "\n")


def warn(message: str) -> None:
    print(printable(f"warning: {message}"), file=sys.stderr)


def complain(message: str) -> None:
    print(printable(f"error: {message}"), file=sys.stderr)


def stop(code: int, message: str = "") -> NoReturn:
    if message:
        complain(message)
    raise typer.Exit(code)


@contextmanager
def working_on(what: str) -> Iterator[Callable[[str], None]]:
    """Show the elapsed time, if standard error is a terminal. Yields a way to change the text."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as progress:
        task = progress.add_task(printable(what), total=None)
        yield lambda text: progress.update(task, description=printable(text))


class _Status(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__(logging.INFO)
        self._show, self._process = show, os.getpid()

    def emit(self, record: logging.LogRecord) -> None:
        if record.process == self._process:  # a forked child may have copied a lock while held
            self._show(record.getMessage())


@contextmanager
def searching(what: str) -> Iterator[None]:
    """`working_on`, with the latest step of the search for a nearby stationary point."""
    names = _SEARCHES if sys.stderr.isatty() else ()  # asked first, as the spinner redirects it
    with working_on(what) as show, ExitStack() as undo:
        status = _Status(lambda step: show(f"{what}: {step}"))
        for logger in map(logging.getLogger, names):
            undo.callback(logger.setLevel, logger.level)
            undo.callback(logger.removeHandler, status)
            logger.setLevel(logging.INFO)
            logger.addHandler(status)
        yield


class _LogLine(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        line = f"[{record.relativeCreated / 1000:7.2f} s] {record.getMessage()}"
        print(printable(line), file=sys.stderr)  # looked up now, as the spinner redirects it


_LOG_LINE = _LogLine()


def _log_to_stderr(is_wanted: bool) -> bool:
    for package in ("sat2stat", "reductions", "stationarity", "solvers") if is_wanted else ():
        logging.getLogger(package).setLevel(logging.INFO)
        logging.getLogger(package).addHandler(_LOG_LINE)
    return is_wanted


VERBOSE = flag("--verbose -v", "Log the routes taken and their counters.", callback=_log_to_stderr)


def refusal(file: str, error: Exception, as_json: bool) -> int:
    """Say why an input cannot be used, and give the exit code."""
    message = f"{file}: out of memory" if isinstance(error, MemoryError) else str(error)
    complain(message)
    if as_json:
        say_json({"file": file, "error": message})
    return BAD_INPUT


class Batch:
    """Tracks a run over several inputs, in which one bad file does not stop the rest."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._codes: set[int] = set()

    def note(self, code: int) -> None:
        self._codes.add(code)

    def refuse(self, file: str, error: Exception) -> None:
        self.note(refusal(file, error, self._as_json))

    def expand(self, inputs: Iterable[str], suffixes: Sequence[str]) -> list[str]:
        """The inputs, with each folder replaced by the matching files below it."""
        from stationarity.files.files import files_in

        found = []
        for name in inputs:
            try:
                found += files_in(name, suffixes)
            except InputError as error:
                self.refuse(name, error)
        return found

    def finish(self) -> NoReturn:
        stop(min(self._codes, default=0))


def require_output(output: str | Path, *inputs: str | Path | None) -> None:
    """Refuse, before any work is done, an output that is an input or cannot be written."""
    from stationarity.files.output import require_not_input

    if os.path.isdir(output):
        raise InputError(f"{output}: is a folder; name a file")
    if not os.path.isdir(os.path.dirname(output) or "."):
        raise InputError(f"{output}: its folder does not exist")
    if os.path.isfile(output) and not os.access(output, os.W_OK):
        raise InputError(f"{output}: is read-only")
    require_not_input(output, *inputs)


def save_proof(proof: Any, path: str | None, lack: str = "no verdict was proved") -> None:
    """Save a certificate or a witness if that was asked for, or say why there is none."""
    if path is not None and proof is not None:
        from sat2stat.checking import save_certificate

        save_certificate(proof, path)
    elif path is not None:
        warn(f"{lack}, so {path} was not written")
