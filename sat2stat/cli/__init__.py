"""The command line. Commands import the library inside their bodies, so --help is instant."""

import os
import sys
from typing import Annotated

import typer

from sat2stat import __version__
from sat2stat.cli import (
    bench,
    campaign,
    certify,
    convex,
    explain,
    formulas,
    network,
    problems,
    referee,
    show,
    suites,
    validate,
)
from sat2stat.cli.console import BAD_INPUT, INTERRUPTED, Verbose, complain
from solvers.kernel.errors import Sat2StatError
from solvers.kernel.watchdog import enforce

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(validate.validate)
app.command()(formulas.reduce)
# A direction such as -1,1 looks like an option.
app.command(context_settings={"ignore_unknown_options": True})(formulas.decode)
app.command()(show.show)
app.command()(problems.test)
app.command()(certify.certify)
app.command()(problems.check_certificate)
app.command()(explain.explain)
app.command()(referee.referee)
app.command()(network.network)
for command in (suites.generate, suites.export, bench.bench, bench.report, campaign.campaign):
    app.command()(command)
app.command()(convex.convex)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sat2stat {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Is this point of a nonsmooth function stationary? Exact answers, with proofs.

    Exit codes: 0 done; 1 a disagreement or an invalid certificate; 2 bad input or usage;
    3 undecided within the limit; 130 interrupted.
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
