"""The `reduce` and `decode` commands."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from sat2stat.cli import console
from solvers.kernel.errors import InputError, located

if TYPE_CHECKING:
    from reductions.instance import Instance

Formula = Annotated[str, typer.Argument(metavar="CNF", help="A DIMACS file, or -.")]
Kind = Annotated[str, typer.Option(metavar="KIND", help="{reductions}, or FILE.py:FUNCTION.")]
Dense = Annotated[bool, typer.Option("--dense", help="Make the scrambling matrix dense.")]


def reduce(
    cnf: Formula,
    to: Kind,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="- is standard output.")
    ] = "-",
    three_sat: console.ThreeSat = False,
    scramble: console.Scramble = None,
    dense: Dense = False,
    ignore_header: console.IgnoreHeader = False,
) -> None:
    """Write the stationarity problem of a formula."""
    from stationarity.problems.problem_file import problem_text, save_problem

    if output != "-":
        console.require_output(output, cnf, to.rpartition(":")[0])
    problem = _instance(cnf, to, three_sat, scramble, dense, ignore_header).problem
    problem.provenance = {"source": os.path.basename(cnf), **problem.provenance}
    if output == "-":
        console.write(problem_text(problem))
    else:
        save_problem(problem, output)


def decode(
    cnf: Formula,
    direction: Annotated[
        str,
        typer.Argument(
            metavar="DIRECTION",
            help="A solver's output, a file of numbers or JSON; -; or numbers such as 1,-1,1/2.",
        ),
    ],
    to: Kind,
    three_sat: console.ThreeSat = False,
    scramble: console.Scramble = None,
    dense: Dense = False,
    ignore_header: console.IgnoreHeader = False,
    floats: console.Floats = "decimal",
    as_json: console.Json = False,
) -> None:
    """Turn a solver's answer or a descent direction into a checked assignment."""
    from reductions.instance import InvalidWitness, decode_text
    from stationarity.exact.direction_file import read_source

    if cnf == direction == "-":
        raise InputError("only one input can be standard input")
    instance = _instance(cnf, to, three_sat, scramble, dense, ignore_header)
    try:
        with located(direction[:200]):
            assignment = decode_text(instance, read_source(direction), floats)
    except InvalidWitness as error:
        console.complain(str(error))
        raise typer.Exit(console.DISAGREEMENT) from None
    if assignment is None:
        console.complain("the solver gave up or proved nothing, and left no model that decodes")
        raise typer.Exit(console.UNDECIDED)
    if as_json:
        console.say_json({"file": cnf, "reduction": to, "assignment": assignment})
    else:
        for line in instance._reduction.source.solution_text(assignment).splitlines():
            console.say(line)


def _instance(
    cnf: str, to: str, three_sat: bool, scramble: int | None, dense: bool, ignore_header: bool
) -> "Instance":
    from reductions import catalogue, instance

    reduction = catalogue.reduction_named(to)
    catalogue.require_scrambling(reduction, scramble)
    given = reduction.source.read(cnf, **({"ignore_header": True} if ignore_header else {}))
    for warning in reduction.source.warnings(given):
        console.warn(f"{cnf}: {warning}")
    with located(cnf):
        return instance.reduce(
            given, reduction, three_sat=three_sat, scramble=scramble, dense=dense
        )
