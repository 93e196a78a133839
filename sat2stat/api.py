"""The functions that take a problem or the path of its file."""

import os
from typing import Any

from sat2stat.witnesses import check_network_witness
from solvers.errors import InputError
from solvers.rational import brief
from solvers.watchdog import within_memory
from stationarity import certificate_file
from stationarity.certificate import Certificate
from stationarity.checker import Check, check
from stationarity.decide import decide
from stationarity.files import PathLike
from stationarity.networks.archive import is_archive
from stationarity.networks.witness import Witness, load_witness, save_witness
from stationarity.problem_file import load_problem
from stationarity.problems import Problem
from stationarity.result import Result


def test(
    problem: Problem | PathLike,
    *,
    notion: str = "frechet",
    eps: object = 0,
    distance: bool = False,
    engine: str = "search",
    timeout: float | None = None,
    certificate: bool = False,
) -> Result:
    """Decide whether dist(0, subdifferential) <= eps at the problem's point.

    `notion` is "frechet", "clarke" or "limiting". With `distance`, the search goes on until the
    distance itself is known. After `timeout` seconds the result holds the bounds reached.

    >>> from sat2stat import AbsLinear
    >>> test(AbsLinear(a=[2], b=[1], Z=[[1]]), distance=True).distance_sq
    Fraction(1, 1)
    """
    return decide(
        as_problem(problem),
        notion=notion,
        eps=eps,
        distance=distance,
        engine=engine,
        timeout=timeout,
        certificate=certificate,
    )


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it from users' files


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


def as_problem(problem: object) -> Problem:
    if isinstance(problem, str | os.PathLike):
        return load_problem(problem)
    if not isinstance(problem, Problem):
        hint = "; pass its .problem" if hasattr(problem, "problem") else ""
        raise InputError(f"expected a problem or a path, found {type(problem).__name__}{hint}")
    return problem
