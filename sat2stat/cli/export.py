"""The `export` command."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from sat2stat.cli import console
from sat2stat.cli.console import say
from solvers.kernel.errors import located


def export(
    problem: console.Problem,
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="FILE", help=".smt2, .mps, .lp, .npz, .mat or .onnx"
        ),
    ],
    force: Annotated[
        bool, typer.Option("--force", help="Write it even if the answer may change.")
    ] = False,
    convolution: Annotated[
        bool, typer.Option("--convolution", help="Write nnt as the paper's network (.onnx).")
    ] = False,
    floats: console.Floats = "decimal",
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
