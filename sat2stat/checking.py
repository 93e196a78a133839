"""Check, load and save evidence. This loads the trusted folders, and nothing that searches."""

import os
from types import FunctionType
from typing import Any, TypeAlias

from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from solvers.runtime.watchdog import within_memory
from stationarity.exact.check import Check, certificate_file, check
from stationarity.exact.check.certificate import Certificate
from stationarity.files.archive import format_of, is_archive, read_arrays
from stationarity.files.files import PathLike
from stationarity.functions import function_file
from stationarity.near.check import witness as near_witness
from stationarity.near.check.witness import NearWitness
from stationarity.networks.check import deep_witness_file
from stationarity.networks.check.deep_witness import DeepWitness
from stationarity.networks.check.witness_file import Witness, load_witness, save_witness
from stationarity.problems.problem_file import as_problem

Evidence: TypeAlias = Certificate | Witness | DeepWitness | NearWitness


@within_memory
def check_certificate(
    problem: Any,
    certificate: Evidence | PathLike,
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
    if not isinstance(evidence := _evidence(certificate), NearWitness) and question:
        raise InputError(f"only a witness of certify takes {', '.join(question)}")
    if isinstance(evidence, Witness | DeepWitness):
        from stationarity.networks.check.against_model import (
            check_network_witness,  # it loads the model readers
        )

        return check_network_witness(problem, evidence, **stated)
    if stated:
        raise InputError(f"only a network's witness takes {', '.join(stated)}")
    if isinstance(evidence, NearWitness):
        from stationarity.near.check.arguments import (
            check_near_witness,  # it loads the tracer
        )

        return check_near_witness(problem, evidence, **question)
    refuse_near(problem)
    return check(as_problem(problem), evidence)


def load_certificate(path: PathLike) -> Evidence:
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
    kind = _format_of(path)
    with located(path):
        if kind == function_file.ENVELOPE.format:
            raise InputError("is a function file, not a witness; the function comes first")
        if kind == near_witness.ENVELOPE.format:
            return near_witness.near_witness_from(read_arrays(path))
        if kind == deep_witness_file.ENVELOPE.format:
            return deep_witness_file.deep_witness_from(read_arrays(path))
    return load_witness(path)


def save_certificate(certificate: Evidence, path: PathLike) -> None:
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
    if isinstance(evidence := _evidence(certificate), Certificate):
        certificate_file.save_certificate(evidence, path)
    elif isinstance(evidence, NearWitness):
        near_witness.save_near_witness(evidence, path)
    elif isinstance(evidence, DeepWitness):
        deep_witness_file.save_deep_witness(evidence, path)
    elif evidence.objective.is_smooth:
        save_witness(evidence, path)
    else:
        raise InputError("a two-layer witness needs a smooth loss and no L1 penalty")


def refuse_near(*inputs: object) -> None:
    """For the jobs on exact problems: say what takes a function of `certify`, or its witness."""
    for given in inputs:
        path = os.fspath(given) if isinstance(given, str | os.PathLike) else ""
        place, kind = path and f"{path}: ", _format_of(path)
        if kind == near_witness.ENVELOPE.format or isinstance(given, NearWitness):
            raise InputError(
                f"{place}a witness of certify is verified in ball arithmetic by check-certificate "
                "(check_certificate in Python), which also says in words what it proves"
            )
        if kind == deep_witness_file.ENVELOPE.format or isinstance(given, DeepWitness):
            raise InputError(
                f"{place}this network's witness is verified in ball arithmetic by "
                "check-certificate (check_certificate in Python), which also says in words what "
                "it proves"
            )
        is_script = path.rpartition(":")[0].lower().endswith(".py") and not os.path.exists(path)
        is_function = isinstance(given, function_file.StoredFunction | FunctionType)
        if kind == function_file.ENVELOPE.format or is_function or is_script:
            raise InputError(
                f"{place}this is a function for certify, but here a piecewise-linear problem is "
                "needed, such as Expression.at and save_problem give"
            )


def _format_of(path: PathLike) -> object:
    """What an archive's header says. Damage is left for the file's own reader to report."""
    if not is_archive(path):
        return None
    try:
        return format_of(read_arrays(path))
    except InputError:
        return None


def _evidence(value: object) -> Evidence:
    if not isinstance(value, Evidence):
        if getattr(value, "witness", None) is not None:
            raise InputError("expected a witness, found a result; pass its .witness")
        raise InputError(
            f"expected a certificate or a witness, found {brief(value)}; test returns a "
            "certificate only with certificate=True, and only for what it could prove, and "
            "certify has no witness for 'unknown'"
        )
    return value
