"""Keep the module paths of earlier releases importable, for the pickles and scripts that name them.

The table is for all four packages, and lives here because every one of them imports this one.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "solvers.errors": "solvers.kernel.errors",
    "solvers.limits": "solvers.kernel.limits",
    "solvers.deadline": "solvers.kernel.deadline",
    "solvers.rational": "solvers.kernel.rational",
    "solvers.forms": "solvers.kernel.forms",
    "solvers.model": "solvers.kernel.model",
    "solvers.proof": "solvers.kernel.proof",
    "solvers.secant": "solvers.kernel.secant",
    "solvers.memory": "solvers.kernel.memory",
    "solvers.linalg": "solvers.exact.linalg",
    "solvers.simplex": "solvers.exact.simplex",
    "solvers.nearest": "solvers.exact.nearest",
    "solvers.exact_box": "solvers.exact.box_least_squares",
    "solvers.qualification": "solvers.exact.qualification",
    "solvers.spans": "solvers.exact.spans",
    "solvers.lp": "solvers.backends.highs",
    "solvers.sat": "solvers.backends.sat",
    "solvers.lrat": "solvers.backends.lrat",
    "solvers.drup": "solvers.backends.drup",
    "solvers.box_qp": "solvers.backends.box_qp",
    "solvers.bigm": "solvers.backends.bigm",
    "solvers.smtlib": "solvers.backends.smtlib",
    "solvers.normalise": "solvers.engines.normalise",
    "solvers.ledger": "solvers.engines.ledger",
    "solvers.farkas": "solvers.engines.farkas",
    "solvers.sampling": "solvers.engines.search.sampling",
    "solvers.convex.balls": "solvers.convex.rigorous_bounds",
    "solvers.convex.training": "solvers.convex.task",
    "stationarity.files": "stationarity.io.files",
    "stationarity.arrays": "stationarity.io.arrays",
    "stationarity.networks.archive": "stationarity.io.archive",
    "stationarity.notions": "stationarity.problems.notions",
    "stationarity.problem_file": "stationarity.problems.problem_file",
    "stationarity.networks.model": "stationarity.objectives.network",
    "stationarity.networks.losses": "stationarity.objectives.losses",
    "stationarity.networks.formula": "stationarity.objectives.loss_formula",
    "stationarity.expression": "stationarity.expressions.expression",
    "stationarity.certificate": "stationarity.checker.certificate",
    "stationarity.certificate_file": "stationarity.checker.certificate_file",
    "stationarity.networks.witness": "stationarity.checker.witness_file",
    "stationarity.distances.relaxation": "stationarity.distances.relaxed_gradients",
    "stationarity.direction_file": "sat2stat.loaders.direction_file",
    "reductions.reduction": "reductions.instance",
    "sat2stat.suite": "sat2stat.manifest",
    "sat2stat.suites.manifest": "sat2stat.manifest",
    "sat2stat.generation": "sat2stat.suites.generation",
    "sat2stat.families": "sat2stat.suites.families",
    "sat2stat.functions": "sat2stat.suites.functions",
    "sat2stat.peers": "sat2stat.bench.peers",
    "sat2stat.cli.problems": "sat2stat.cli.test",
    "sat2stat.cli.suites": "sat2stat.cli.generate",
    "sat2stat.classifier": "sat2stat.convex.classifier",
}


class MovedModules:
    """An import hook that answers an old path with the module itself, not with a copy."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        sys.modules[placeholder.__name__] = importlib.import_module(MOVED[placeholder.__name__])
