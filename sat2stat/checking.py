"""Check, load and save evidence. This loads the trusted folders, and nothing that searches."""

import os
from typing import Any

from solvers.kernel.errors import InputError
from solvers.kernel.rational import brief
from solvers.kernel.watchdog import within_memory
from stationarity.checker import Check, certificate_file, check
from stationarity.checker.certificate import Certificate
from stationarity.checker.witness_file import Witness, load_witness, save_witness
from stationarity.io.archive import is_archive
from stationarity.io.files import PathLike
from stationarity.problems.problem_file import as_problem


@within_memory
def check_certificate(
    problem: Any,
    certificate: Certificate | Witness | PathLike,
    X: Any = None,
    y: Any = None,
    *,
    loss: object = None,
    loss_reduction: str | None = None,
    weight_decay: float | None = None,
    decay_biases: bool = False,
    sample_weight: Any = None,
    leak: float | None = None,
) -> Check:
    """Verify a certificate in exact arithmetic, or a network's witness in balls. No solver runs.

    For a witness, `problem` is the model, and the other arguments are those of `certify_network`.
    The witness stores its data and objective, and must agree with all that they or the model say.
    """
    if isinstance(certificate, str | os.PathLike):
        certificate = load_certificate(certificate)
    stated = {
        "X": X,
        "y": y,
        "loss": loss,
        "loss_reduction": loss_reduction,
        "weight_decay": weight_decay,
        "decay_biases": decay_biases or None,
        "sample_weight": sample_weight,
        "leak": leak,
    }
    stated = {name: value for name, value in stated.items() if value is not None}
    if isinstance(evidence := _evidence(certificate), Witness):
        from sat2stat.witnesses import check_network_witness  # it loads the model readers

        return check_network_witness(problem, evidence, **stated)
    if stated:
        raise InputError(f"only a network's witness takes {', '.join(stated)}")
    return check(as_problem(problem), evidence)


def load_certificate(path: PathLike) -> Certificate | Witness:
    """Read a certificate or a witness. Whether it is valid is for `check_certificate` to say."""
    return load_witness(path) if is_archive(path) else certificate_file.load_certificate(path)


def save_certificate(certificate: Certificate | Witness, path: PathLike) -> None:
    """Write a certificate as JSON, compressed if the name says so, or a witness as .npz."""
    if isinstance(evidence := _evidence(certificate), Certificate):
        certificate_file.save_certificate(evidence, path)
    else:
        save_witness(evidence, path)


def _evidence(value: object) -> Certificate | Witness:
    if not isinstance(value, Certificate | Witness):
        raise InputError(
            f"expected a certificate or a witness, found {brief(value)}; test returns a "
            "certificate only with certificate=True, and only for what it could prove"
        )
    return value
