"""Check, load and save evidence. The evidence picks its checker, and no other is loaded.

Certificates are JSON and are checked in exact arithmetic. Archives go to `witnesses`.
"""

import os
from typing import TYPE_CHECKING, Any

from solvers.kernel.limits import checking_memory
from stationarity.exact.check import Check, certificate_file
from stationarity.exact.check.bounds import check
from stationarity.exact.check.certificate import Certificate
from stationarity.files.files import PathLike, is_archive
from stationarity.problems.problem_file import as_problem

if TYPE_CHECKING:
    from sat2stat.witnesses import Evidence


@checking_memory()
def check_certificate(
    problem: Any,
    certificate: "Evidence | PathLike",
    X: Any = None,
    y: Any = None,
    *,
    loss: object = None,
    loss_reduction: str | None = None,
    weight_decay: float | None = None,
    decay_biases: bool | None = None,
    optimizer: Any = None,
    sample_weight: Any = None,
    leak: float | None = None,
    l1_penalty: float | None = None,
    x: Any = None,
    bounds: Any = None,
    constraints: Any = None,
    args: Any = (),
) -> Check:
    """Verify a certificate in exact arithmetic, or a witness in balls. No solver runs.

    A network's witness stores its data and objective, and a witness of `certify` its point and
    constraints. Each must agree with all that the other arguments say about them.

    Parameters
    ----------
    problem : Problem, path, model or function
        The problem or its file. For a witness, the model as `certify_network` takes it, or the
        function as `certify` does.
    certificate : Certificate, Witness or path
        The evidence, or its file.
    X, y : array_like, optional
        For a network's witness: the data that it must be about.
    loss, loss_reduction, weight_decay, decay_biases, sample_weight, leak, l1_penalty : optional
        For a network's witness: the objective that it must be about, as in `certify_network`.
        A `weight_decay` without `l1_penalty` says that there is no L1 penalty.
    optimizer : torch optimizer, optional
        For a network's witness: it says what was trained, and with which decay.
    x, bounds, constraints, args : optional
        For a witness of `certify`: the question that it must be about, as in `certify`.
        `constraints=[]` says that there are none. The reason spells out what is not stated.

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
        "decay_biases": decay_biases,
        "optimizer": optimizer,
        "sample_weight": sample_weight,
        "leak": leak,
        "l1_penalty": l1_penalty,
    }
    stated = {name: value for name, value in stated.items() if value is not None}
    question = {"x": x, "bounds": bounds, "constraints": constraints}
    question["args"] = None if isinstance(args, tuple) and not args else args
    question = {name: value for name, value in question.items() if value is not None}
    if isinstance(certificate, Certificate) and not stated and not question:
        return check(as_problem(problem), certificate)
    from sat2stat import witnesses

    return witnesses.check(problem, certificate, stated, question)


def load_certificate(path: PathLike) -> "Evidence":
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
    if not is_archive(path):
        return certificate_file.load_certificate(path)
    from sat2stat import witnesses

    return witnesses.load(path)


def save_certificate(certificate: "Evidence", path: PathLike) -> None:
    """Write a certificate as JSON, compressed if the name says so, or a witness as .npz.

    Parameters
    ----------
    certificate : Certificate or Witness
        The `certificate` of a `Result`, or the `witness` of a `NetworkResult` or a `NearResult`.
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
    if isinstance(certificate, Certificate):
        certificate_file.save_certificate(certificate, path)
    else:
        from sat2stat import witnesses

        witnesses.save(certificate, path)


def refuse_witness(evidence: object) -> None:
    """For the jobs that take exact certificates alone: say what takes a witness instead."""
    if isinstance(evidence, str | os.PathLike) and not is_archive(evidence):
        return
    if not isinstance(evidence, Certificate):
        from sat2stat import witnesses

        witnesses.refuse(evidence)
