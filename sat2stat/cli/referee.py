"""The `referee` command."""

from typing import Annotated

import typer

from sat2stat.cli import console


def referee(
    problem: console.Problem,
    certificate: console.Certificate,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FOLDER", help="The folder to write.")
    ],
    floats: console.Floats = "decimal",
) -> None:
    """Write a folder from which a referee can check a certificate with Python alone."""
    from sat2stat.referee.folder import write_referee_folder

    with console.working_on(certificate):
        outcome = write_referee_folder(problem, certificate, output, floats=floats)
    if not outcome:
        console.say(f"invalid: {outcome.reason}")
        console.complain(f"{certificate}: is invalid, so {output} was not written")
        raise typer.Exit(console.DISAGREEMENT)
    console.say(f"valid: {outcome.reason}")
    console.say(f"wrote {output}; in it, run: python -I -S check.py problem.json certificate.json")
