"""The `explain` command."""

from typing import Any

import typer

from sat2stat.cli import console


def explain(
    problem: console.Problem,
    certificate: console.Certificate,
    latex: console.Latex = False,
    floats: console.Floats = "decimal",
    leak: console.Leak = None,
) -> None:
    """Check a certificate, and print it as a proof to read; a large one in outline."""
    from sat2stat.checking import load_certificate, refuse_near
    from sat2stat.writing import explanation
    from stationarity.exact.check.refutation import Invalid
    from stationarity.networks.check.witness_file import Witness
    from stationarity.problems.problem_file import load_problem

    refuse_near(certificate, problem)
    try:
        with console.working_on(certificate):
            evidence: Any = load_certificate(certificate)
            is_network = isinstance(evidence, Witness)
            subject = problem if is_network else load_problem(problem, floats=floats)
            proof = explanation.explain(subject, evidence, latex=latex, leak=leak)
    except Invalid as error:
        console.complain(f"{certificate}: {error}")
        raise typer.Exit(console.DISAGREEMENT) from None
    console.write(proof)
