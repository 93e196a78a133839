"""The commands on a proof: `check-certificate`, `explain` and `referee`."""

from typing import Annotated, Any

import typer

from sat2stat.cli import console
from sat2stat.cli.console import Batch, say
from sat2stat.cli.network import training_data
from solvers.kernel.errors import InputError

_MUST_MATCH = "If given, a witness must have been made with it."


def check_certificate(
    problem: Annotated[
        str, typer.Argument(metavar="PROBLEM", help="Or the model, or the FUNCTION of certify.")
    ],
    certificate: console.Certificate,
    data: console.Data = None,
    target: console.Target = None,
    sample_weight: console.SampleWeight = None,
    loss: Annotated[str | None, typer.Option(metavar="L", help=_MUST_MATCH)] = None,
    loss_reduction: Annotated[
        str | None, typer.Option(metavar="mean|sum", help=_MUST_MATCH)
    ] = None,
    weight_decay: Annotated[float | None, typer.Option(metavar="LAMBDA", help=_MUST_MATCH)] = None,
    decay_biases: console.DecayBiases = None,
    leak: console.Leak = None,
    separator: console.Separator = None,
    header: console.Header = None,
    drop: console.Drop = None,
    decimal: console.DecimalMark = None,
    floats: console.Floats = "decimal",
    as_json: console.Json = False,
    point: Annotated[
        str | None, typer.Option(metavar="FILE", help="The POINT that was given to certify.")
    ] = None,
    lower: console.Lower = None,
    upper: console.Upper = None,
    l1_penalty: Annotated[float | None, typer.Option(metavar="MU", help=_MUST_MATCH)] = None,
) -> None:
    """Re-check a certificate, or a witness of certify or network, without any solver."""
    from sat2stat import checking
    from stationarity.near.check.witness import NearWitness
    from stationarity.networks.check.witness import DeepWitness, Witness
    from stationarity.problems.problem_file import load_problem

    layout = console.table_layout(separator, header, drop, decimal)
    try:
        with console.working_on(certificate):
            evidence = checking.load_certificate(certificate)
            subject: object = problem
            if isinstance(evidence, NearWitness):
                from stationarity.near.check.argument_files import arguments_in
                from stationarity.near.check.arguments import question_from

                own = evidence.x.reshape(evidence.x_shape)
                given = arguments_in(problem, point, data, lower, upper, layout, console.warn, own)
                with given as (f, x, rows):
                    subject = question_from(f, x, None, rows, (), own)
                arrays = training_data(None, target, sample_weight, None, {})
            elif (point, lower, upper) != (None, None, None):
                raise InputError("only a witness of certify takes --point, --lower and --upper")
            else:
                features = None
                if isinstance(evidence, Witness | DeepWitness):
                    features = evidence.objective.X.shape[1]
                else:
                    subject = load_problem(problem, floats=floats)
                arrays = training_data(data, target, sample_weight, features, layout)
            outcome = checking.check_certificate(
                subject,
                evidence,
                **arrays,
                loss=loss,
                loss_reduction=loss_reduction,
                weight_decay=weight_decay,
                decay_biases=decay_biases,
                leak=leak,
                l1_penalty=l1_penalty,
            )
    except InputError as error:
        batch = Batch(as_json)
        batch.refuse(problem if str(error).startswith(f"{problem}:") else certificate, error)
        batch.finish()
    status = "valid" if outcome else "invalid"
    if as_json:
        console.say_json({"file": certificate, "certificate": status, "reason": outcome.reason})
    else:
        say(f"{status}: {outcome.reason}")
    raise typer.Exit(0 if outcome else console.DISAGREEMENT)


def explain(
    problem: console.Problem,
    certificate: console.Certificate,
    latex: console.Latex = False,
    floats: console.Floats = "decimal",
    leak: console.Leak = None,
    full: Annotated[bool, typer.Option("--full", help="Print every step, however long.")] = False,
) -> None:
    """Check a certificate, and print it as a proof to read; a large one in outline."""
    from sat2stat.checking import load_certificate, refuse_witness
    from sat2stat.presentation import proofs
    from stationarity.exact.check import Invalid
    from stationarity.networks.check.witness import Witness
    from stationarity.problems.problem_file import load_problem

    refuse_witness(certificate)
    try:
        with console.working_on(certificate):
            evidence: Any = load_certificate(certificate)
            is_network = isinstance(evidence, Witness)
            subject = problem if is_network else load_problem(problem, floats=floats)
            proof = proofs.explain(subject, evidence, latex=latex, full=full, leak=leak)
    except Invalid as error:
        console.complain(f"{certificate}: {error}")
        raise typer.Exit(console.DISAGREEMENT) from None
    console.write(proof)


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
