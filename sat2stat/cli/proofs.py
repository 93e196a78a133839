"""The commands on a proof: `check-certificate`, `explain` and `referee`."""

from typing import Any

from sat2stat.cli import console
from sat2stat.cli.console import argument, flag, option, output_option, say
from sat2stat.cli.network import training_data
from solvers.kernel.errors import InputError

_MUST_MATCH = "If given, a witness must have been made with it."


def check_certificate(
    problem: str = argument("PROBLEM", "Or the model, or the FUNCTION of certify."),
    certificate: str = console.CERTIFICATE,
    data: str | None = console.DATA,
    target: str | None = console.TARGET,
    sample_weight: str | None = console.SAMPLE_WEIGHT,
    loss: str | None = option("L", _MUST_MATCH),
    loss_reduction: str | None = option("mean|sum", _MUST_MATCH),
    weight_decay: float | None = option("LAMBDA", _MUST_MATCH),
    decay_biases: bool | None = console.DECAY_BIASES,
    leak: float | None = console.LEAK,
    separator: str | None = console.SEPARATOR,
    header: bool | None = console.HEADER,
    drop: list[str] | None = console.DROP,
    decimal: str | None = console.DECIMAL_MARK,
    floats: str = console.FLOATS,
    as_json: bool = console.JSON,
    point: str | None = option("FILE", "The POINT that was given to certify."),
    lower: str | None = console.LOWER,
    upper: str | None = console.UPPER,
    l1_penalty: float | None = option("MU", _MUST_MATCH),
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
        culprit = problem if str(error).startswith(f"{problem}:") else certificate
        console.stop(console.refusal(culprit, error, as_json))
    status = "valid" if outcome else "invalid"
    if as_json:
        console.say_json({"file": certificate, "certificate": status, "reason": outcome.reason})
    else:
        say(f"{status}: {outcome.reason}")
    console.stop(0 if outcome else console.DISAGREEMENT)


def explain(
    problem: str = console.PROBLEM,
    certificate: str = console.CERTIFICATE,
    latex: bool = console.LATEX,
    floats: str = console.FLOATS,
    leak: float | None = console.LEAK,
    full: bool = flag("--full", "Print every step, however long."),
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
        console.stop(console.DISAGREEMENT, f"{certificate}: {error}")
    console.write(proof)


def referee(
    problem: str = console.PROBLEM,
    certificate: str = console.CERTIFICATE,
    output: str = output_option("FOLDER", "The folder to write."),
    floats: str = console.FLOATS,
) -> None:
    """Write a folder from which a referee can check a certificate with Python alone."""
    from sat2stat.referee.folder import write_referee_folder

    with console.working_on(certificate):
        outcome = write_referee_folder(problem, certificate, output, floats=floats)
    if not outcome:
        say(f"invalid: {outcome.reason}")
        console.stop(
            console.DISAGREEMENT, f"{certificate}: is invalid, so {output} was not written"
        )
    say(f"valid: {outcome.reason}")
    say(f"wrote {output}; in it, run: python -I -S check.py problem.json certificate.json")
