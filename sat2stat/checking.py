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

    A witness stores its data and objective, and must agree with all that the model or the other
    arguments say about them.

    Parameters
    ----------
    problem : Problem, path or model
        The problem or its file. For a witness, the model as `certify_network` takes it.
    certificate : Certificate, Witness or path
        The evidence, or its file.
    X, y : array_like, optional
        For a witness: the data that it must be about.
    loss, loss_reduction, weight_decay, decay_biases, sample_weight, leak : optional
        For a witness: the objective that it must be about, as in `certify_network`.

    Returns
    -------
    Check
        True if the evidence proves its claim. Its `reason` says what was proved, or what is wrong.

    Raises
    ------
    InputError
        If a file cannot be read, or a certificate comes with a witness's options. A proof that is
        only wrong raises nothing.

    Examples
    --------
    >>> from sat2stat import check_certificate, test, variables
    >>> x = variables(1)
    >>> proof = test(abs(x).at([0]), certificate=True).certificate
    >>> bool(check_certificate(abs(x).at([0]), proof))
    True
    >>> bool(check_certificate((-abs(x)).at([0]), proof))
    False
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
    """Read a certificate or a witness. Whether it is valid is for `check_certificate` to say.

    Parameters
    ----------
    path : path
        A file that `save_certificate` or a command wrote.

    Returns
    -------
    Certificate or Witness
        Whichever the file holds.

    Raises
    ------
    InputError
        If the file is malformed, or of an unknown version.

    Examples
    --------
    >>> from sat2stat import check_certificate, load_certificate, save_certificate, test, variables
    >>> problem = abs(variables(1)).at([0])
    >>> save_certificate(test(problem, certificate=True).certificate, "proof.json")
    >>> bool(check_certificate(problem, load_certificate("proof.json")))
    True
    """
    return load_witness(path) if is_archive(path) else certificate_file.load_certificate(path)


def save_certificate(certificate: Certificate | Witness, path: PathLike) -> None:
    """Write a certificate as JSON, compressed if the name says so, or a witness as .npz.

    Parameters
    ----------
    certificate : Certificate or Witness
        The `certificate` of a `Result`, or the `witness` of a `NetworkResult`.
    path : path
        The file to write.

    Returns
    -------
    None

    Raises
    ------
    InputError
        If `certificate` is neither, as when `test` ran without `certificate=True`.

    Examples
    --------
    >>> from sat2stat import check_certificate, save_certificate, test, variables
    >>> problem = abs(variables(1)).at([0])
    >>> save_certificate(test(problem, certificate=True).certificate, "proof.json.gz")
    >>> bool(check_certificate(problem, "proof.json.gz"))
    True
    """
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
