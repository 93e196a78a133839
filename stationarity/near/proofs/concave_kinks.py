"""Ask the exact engine about the piecewise linearisation, where single kinks prove nothing.

Nothing here is trusted: the checker builds the model again, and checks the certificate.
"""

from typing import NamedTuple

import numpy as np

from solvers.engines import Descent, load_engine
from solvers.kernel.array_types import Floats
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import LimitError, Undecided
from solvers.kernel.forms import Form, dot
from solvers.kernel.model import Model
from solvers.kernel.rational import ZERO, Q, rational
from stationarity.exact.check.certificate import Certificate, Claim, Subgradient
from stationarity.exact.check.outcome import Invalid
from stationarity.near.check.claims import Centre, levels_at
from stationarity.near.check.linearisation import Linearisation
from stationarity.problems.notions import Notion, Verdict

_PENALTIES = 2.0**6, 2.0**16, 2.0**30  # times f's steepness; a sharp corner needs more
_SHARE = 0.25  # of eps for each of the cushion, the free gradient and the slack; the rest is error
_OUTWARD = 1e-12  # a unit direction that leaves a unit row by less is feasible but for rounding


class EngineOutcome(NamedTuple):
    certificate: Certificate | None
    """Give it to `Centre.bound`, with the same radius and these multipliers."""
    multipliers: Floats
    direction: Floats | None = None
    """A unit vector along which the model descends."""
    reason: str = ""
    """Why there is neither."""


def linearised_proof(
    centre: Centre, radius: float, eps: float, deadline: Deadline
) -> EngineOutcome:
    """A proof that the model hardly descends, or a direction in which it does."""
    try:
        with np.errstate(all="ignore"):
            linearisation = Linearisation(centre.box(radius), centre.values)
        for penalty in _PENALTIES:
            weight = penalty * (linearisation.change.steepness or 1.0)
            penalties = _penalties(centre, weight, _SHARE * eps * radius)
            outcome = _decide(linearisation, centre, penalties, _SHARE * eps, deadline)
            if outcome.direction is None or not _leaves(centre, penalties, outcome.direction):
                break
    except (Invalid, Undecided, LimitError) as reason:
        return EngineOutcome(None, np.zeros(0), reason=str(reason))
    return outcome


def _decide(
    linearisation: Linearisation,
    centre: Centre,
    penalties: Floats,
    allowed: float,
    deadline: Deadline,
) -> EngineOutcome:
    """The cushion ties all blocks of the model together, so the first try goes without it."""
    for cushion in ZERO, rational(allowed):
        model = linearisation.model(centre.constraints, penalties, cushion)
        kinked = set(Model(model.dimension, model.nodes, {}).variables())
        free = {s: v for s, v in model.linear_part(model.output).items() if s not in kinked}
        if (size := dot(free, free)) > rational(allowed) ** 2:
            return EngineOutcome(None, penalties, -_unit(free, model.dimension))
        answer = load_engine("search")(model.tilted(free), deadline, prove=True)
        if not isinstance(answer, Descent):
            assert answer.proof is not None
            verdict = Verdict.from_bounds(ZERO, size, cushion)
            claim = Claim(Notion.FRECHET, cushion, verdict, ZERO, size)
            proof = Certificate(claim, model.dimension, upper=Subgradient(free, answer.proof))
            return EngineOutcome(proof, penalties)
        direction = {s: v for s, v in answer.direction.items() if s in kinked}
        if model(direction) < -rational(allowed) * _largest(direction):
            break
    return EngineOutcome(None, penalties, _unit(direction, model.dimension))


def _penalties(centre: Centre, weight: float, allowed: float) -> Floats:
    """Signed weights on the rows with the least slack, as many as add at most `allowed` to eta."""
    constraints = centre.constraints
    levels = levels_at(constraints, centre.balls)
    with np.errstate(all="ignore"):
        to_lower, to_upper = (
            np.where(np.isfinite(side), np.abs((levels - np.nan_to_num(side)).high), np.inf)
            for side in (constraints.lower, constraints.upper)
        )
        signs = np.where(to_upper <= to_lower, 1.0, -1.0)
        weights = 2.0 ** np.ceil(np.log2(weight / _row_norms(centre)))
        costs = weights * np.where(signs > 0, to_upper, to_lower)
    order = np.argsort(costs)
    chosen = order[np.cumsum(costs[order]) <= allowed]
    penalties = np.zeros(len(constraints))
    penalties[chosen] = (signs * weights)[chosen]
    return penalties


def _leaves(centre: Centre, penalties: Floats, direction: Floats) -> bool:
    constraints = centre.constraints
    terms = constraints.entries * direction[constraints.columns]
    rates = np.bincount(constraints.rows, terms, len(constraints)) * np.sign(penalties)
    rates = np.where(constraints.lower == constraints.upper, np.abs(rates), rates)
    return bool((rates > _OUTWARD * _row_norms(centre)).any())


def _row_norms(centre: Centre) -> Floats:
    constraints = centre.constraints
    return np.sqrt(np.bincount(constraints.rows, constraints.entries**2, len(constraints)))


def _largest(form: Form) -> Q:
    return max(map(abs, form.values()))


def _unit(form: Form, dimension: int) -> Floats:
    vector, largest = np.zeros(dimension), _largest(form)
    vector[list(form)] = [float(value / largest) for value in form.values()]
    return np.asarray(vector / np.linalg.norm(vector))
