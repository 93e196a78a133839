"""Exact, certified stationarity tests for nonsmooth functions, and their reductions from SAT.

The names in `__all__` are the public API. Each loads on first use, so importing is instant.
"""

import importlib
from typing import TYPE_CHECKING

from sat2stat._shadowing import refuse_shadowed_packages

__version__ = "0.1.0"

refuse_shadowed_packages()

__all__ = [
    "AbsLinear",
    "AbsNormal",
    "Certificate",
    "Check",
    "Cnf",
    "ConvexTwoLayerClassifier",
    "Expression",
    "Graph",
    "InputError",
    "Instance",
    "MaxMin",
    "Network",
    "NetworkResult",
    "Nnt",
    "Notion",
    "Plt",
    "Problem",
    "Result",
    "Sat2StatError",
    "StoppingRule",
    "TwoLayer",
    "Validation",
    "Verdict",
    "Witness",
    "certify_network",
    "check_certificate",
    "convex",
    "export",
    "generate",
    "load_certificate",
    "load_problem",
    "maximum",
    "minimum",
    "paper",
    "read_dimacs",
    "reduce",
    "relu",
    "run_campaign",
    "save_certificate",
    "save_problem",
    "test",
    "validate",
    "variables",
    "write_dimacs",
    "write_report",
]

_HOMES = {
    "reductions.cnf": ["Cnf"],
    "reductions.dimacs": ["read_dimacs", "write_dimacs"],
    "reductions.reduction": ["Instance"],
    "reductions.registry": ["reduce"],
    "reductions.validation": ["Validation", "validate"],
    "sat2stat.api": ["check_certificate", "load_certificate", "save_certificate", "test"],
    "sat2stat.bench.campaign": ["run_campaign"],
    "sat2stat.bench.report": ["write_report"],
    "sat2stat.classifier": ["ConvexTwoLayerClassifier"],
    "sat2stat.exporters": ["export"],
    "sat2stat.generation": ["generate"],
    "sat2stat.networks": ["StoppingRule", "certify_network"],
    "solvers.errors": ["InputError", "Sat2StatError"],
    "stationarity.certificate": ["Certificate"],
    "stationarity.checker": ["Check"],
    "stationarity.expression": ["Expression", "maximum", "minimum", "relu", "variables"],
    "stationarity.networks.certify": ["NetworkResult"],
    "stationarity.networks.model": ["Network"],
    "stationarity.networks.witness": ["Witness"],
    "stationarity.notions": ["Notion", "Verdict"],
    "stationarity.problem_file": ["load_problem", "save_problem"],
    "stationarity.problems": [
        "AbsLinear",
        "AbsNormal",
        "Graph",
        "MaxMin",
        "Nnt",
        "Plt",
        "Problem",
        "TwoLayer",
    ],
    "stationarity.result": ["Result"],
}

if TYPE_CHECKING:
    from reductions.cnf import Cnf
    from reductions.dimacs import read_dimacs, write_dimacs
    from reductions.reduction import Instance
    from reductions.registry import reduce
    from reductions.validation import Validation, validate
    from sat2stat import convex, paper
    from sat2stat.api import check_certificate, load_certificate, save_certificate, test
    from sat2stat.bench.campaign import run_campaign
    from sat2stat.bench.report import write_report
    from sat2stat.classifier import ConvexTwoLayerClassifier
    from sat2stat.exporters import export
    from sat2stat.generation import generate
    from sat2stat.networks import StoppingRule, certify_network
    from solvers.errors import InputError, Sat2StatError
    from stationarity.certificate import Certificate
    from stationarity.checker import Check
    from stationarity.expression import Expression, maximum, minimum, relu, variables
    from stationarity.networks.certify import NetworkResult
    from stationarity.networks.model import Network
    from stationarity.networks.witness import Witness
    from stationarity.notions import Notion, Verdict
    from stationarity.problem_file import load_problem, save_problem
    from stationarity.problems import (
        AbsLinear,
        AbsNormal,
        Graph,
        MaxMin,
        Nnt,
        Plt,
        Problem,
        TwoLayer,
    )
    from stationarity.result import Result
else:

    def __getattr__(name: str) -> object:
        if name in ("convex", "paper"):
            return importlib.import_module(f"sat2stat.{name}")
        for module, names in _HOMES.items():
            if name in names:
                return _load(module, name)
        raise AttributeError(f"module 'sat2stat' has no attribute {name!r}")

    def _load(module: str, name: str) -> object:
        from solvers.errors import MissingExtraError

        try:
            return getattr(importlib.import_module(module), name)
        except MissingExtraError as error:
            message = str(error)

        # So that `from sat2stat import *` works without the extra, the error waits for first use.
        def missing(*_: object, **__: object) -> None:
            raise MissingExtraError(message)

        return missing

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
