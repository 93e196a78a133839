"""Pick the reader and the checker of a witness of `certify` or `certify_network`."""

import os
from typing import Any, TypeAlias

from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from stationarity.exact.check import Check
from stationarity.exact.check.certificate import Certificate
from stationarity.files.archive import format_of, read_arrays
from stationarity.files.files import PathLike, is_archive
from stationarity.functions import function_file
from stationarity.near.check import witness as near_witness
from stationarity.near.check.witness import NearWitness
from stationarity.networks.check import witness_file
from stationarity.networks.check.witness import DeepWitness, Witness

Evidence: TypeAlias = Certificate | Witness | DeepWitness | NearWitness


def check(
    problem: Any, certificate: object, stated: dict[str, Any], question: dict[str, Any]
) -> Check:
    """`stated` holds the options for a network, and `question` those for a function.

    A certificate comes here only with one of them, and is refused.
    """
    if not isinstance(evidence := _evidence(certificate), NearWitness) and question:
        raise InputError(f"only a witness of certify takes {', '.join(question)}")
    if isinstance(evidence, Witness | DeepWitness):
        from stationarity.networks.check.against_model import (
            check_network_witness,  # it loads the model readers
        )

        return check_network_witness(problem, evidence, **stated)
    if stated:
        raise InputError(f"only a network's witness takes {', '.join(stated)}")
    assert isinstance(evidence, NearWitness)
    from stationarity.near.check.arguments import check_near_witness  # it loads the tracer

    return check_near_witness(problem, evidence, **question)


def load(path: PathLike) -> Evidence:
    kind = _format_of(path)
    with located(path):
        if kind == function_file.ENVELOPE.format:
            raise InputError("is a function file, not a witness; the function comes first")
        if kind == near_witness.ENVELOPE.format:
            return near_witness.near_witness_from(read_arrays(path))
        if kind == witness_file.DEEP_ENVELOPE.format:
            return witness_file.deep_witness_from(read_arrays(path))
    return witness_file.load_witness(path)


def save(witness: object, path: PathLike) -> None:
    evidence = _evidence(witness)
    assert not isinstance(evidence, Certificate)
    if isinstance(evidence, NearWitness):
        near_witness.save_near_witness(evidence, path)
    elif isinstance(evidence, DeepWitness):
        witness_file.save_deep_witness(evidence, path)
    elif evidence.objective.is_smooth:
        witness_file.save_witness(evidence, path)
    else:
        raise InputError("a two-layer witness needs a smooth loss and no L1 penalty")


def refuse(given: object) -> None:
    path = os.fspath(given) if isinstance(given, str | os.PathLike) else ""
    place, kind = path and f"{path}: ", _format_of(path)
    is_near = kind == near_witness.ENVELOPE.format or isinstance(given, NearWitness)
    if is_near or kind == witness_file.DEEP_ENVELOPE.format or isinstance(given, DeepWitness):
        what = "a witness of certify" if is_near else "this network's witness"
        raise InputError(
            f"{place}{what} is verified in ball arithmetic by check-certificate "
            "(check_certificate in Python), which also says in words what it proves"
        )
    if kind == function_file.ENVELOPE.format or isinstance(given, function_file.StoredFunction):
        raise InputError(f"{place}this is a function for certify, not a certificate")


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
