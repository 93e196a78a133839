"""The command line. Commands import the library inside their bodies, so --help is instant."""

import os
import pkgutil
import re
import sys
from collections.abc import Callable
from itertools import chain
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from sat2stat import __version__
from sat2stat.cli import bench, certify, convex, generate, network, problems, proofs, reducing
from sat2stat.cli.console import BAD_INPUT, INTERRUPTED, VERBOSE, complain, flag
from solvers.kernel.errors import Sat2StatError
from solvers.runtime.watchdog import enforce

# Every command, under its job, with a summary that fits one line of 80 columns.
_JOBS: dict[str, dict[Callable[..., None], str]] = {
    "Validate a reduction": {
        reducing.validate: "Reduce instances, test them, and compare answers.",
        reducing.campaign: "Try reductions on many instances, to find a failure.",
        reducing.reduce: "Write the stationarity problem of an instance.",
        reducing.decode: "Turn a descent direction back into a solution.",
        reducing.reductions: "List the reductions, or draw their graph.",
    },
    "Generate instances and benchmark testers": {
        generate.generate: "Build a suite of problems, with their answers.",
        bench.bench: "Run testers on a suite.",
        bench.report: "Compare those runs in tables and plots.",
        problems.export: "Write a problem in another solver's format.",
    },
    "Test a function or a model": {
        problems.test: "Decide exactly whether a point is stationary.",
        problems.show: "Print or plot a problem's function and its kinks.",
        certify.certify: "Judge a solver's answer: near-stationary or improvable.",
        network.network: "Prove a trained ReLU network near a stationary point.",
        convex.convex: "Train a two-layer classifier by its convex relaxation.",
    },
    "Check and share a proof": {
        proofs.check_certificate: "Check a certificate or a witness.",
        proofs.explain: "Print a certificate as a proof to read.",
        proofs.referee: "Pack a proof for someone who lacks sat2stat.",
    },
}

# Named and not imported: loading them takes several times as long as the rest of the start.
_REGISTRIES = {
    "{engines}": "solvers.engines:ENGINES",
    "{reductions}": "reductions.catalogue:CATALOGUE",
    "{sources}": "reductions.catalogue:SOURCES",
    "{families}": "sat2stat.suites.families:FAMILIES",
    "{recipes}": "sat2stat.suites.families:RECIPES",
    "{testers}": "sat2stat.bench.builtin:BUILTIN",
}


def _name(command: Callable[..., None]) -> str:
    return command.__name__.replace("_", "-")


class _GroupedByJob(TyperGroup):
    """Typer's own help panels need Rich, whose import would slow --help down."""

    # The arguments' classes are Click's or Typer's private copies, depending on its version.
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, summaries in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(_name(c).ljust(width), s) for c, s in summaries.items()])


class _CommandWithNames(TyperCommand):
    """Fills in `help="{engines}."` from the registry, and only when its own help is shown."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters: list[Any] = self.params
        for parameter in parameters:
            for word, registry in _REGISTRIES.items():
                if word in (parameter.help or ""):
                    names = ", ".join(pkgutil.resolve_name(registry))
                    parameter.help = parameter.help.replace(word, names)
        super().format_options(ctx, formatter)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer has no option whose value may be left out."""
        switches = {name for p in self.params if p.metavar == generate.SWITCH for name in p.opts}
        words = [
            f"{word}=yes"
            if word in switches and not re.fullmatch(r"(?i)((yes|no|true|false|0|1),?)+", after)
            else word
            for word, after in zip(args, [*args[1:], ""], strict=False)
        ]
        return super().parse_args(ctx, words)


app = typer.Typer(
    cls=_GroupedByJob,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in chain.from_iterable(_JOBS.values()):
    # A direction such as -1,1 looks like an option, and a user's family has options of its own.
    settings = {"ignore_unknown_options": command in (reducing.decode, generate.generate)}
    app.command(_name(command), cls=_CommandWithNames, context_settings=settings)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sat2stat {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: bool = flag("--version", "Print the version.", callback=_print_version),
    verbose: bool = VERBOSE,
) -> None:
    """Is this point of a nonsmooth function stationary? Exact answers, with proofs.

    Start with `sat2stat validate --sample`. Each command has its own --help.

    Exit codes: 0 done; 1 a disagreement or an invalid certificate; 2 bad input or usage;
    3 undecided within the limit; 130 interrupted. `bench` and `report` exit with 0 even if a
    tester is wrong.
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        enforce(lambda: app(prog_name="sat2stat"))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Sat2StatError as error:
        complain(str(error))
        sys.exit(BAD_INPUT)
    except MemoryError:
        complain("out of memory")
        sys.exit(BAD_INPUT)
    except OSError as error:
        complain(f"{error.filename or 'output'}: {error.strerror or error}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python's last flush fails again
        sys.exit(BAD_INPUT)
