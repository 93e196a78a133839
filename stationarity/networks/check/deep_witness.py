"""Check the witness of a network of any depth: a proof for `check_near` about its training loss.

The function is built here, from the model and the witness's objective, and the point must be the
model's own parameters. So the witness chooses nothing that the answer does not spell out.
"""

from dataclasses import dataclass

import numpy as np

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError
from stationarity.exact.check.outcome import Check, Invalid, require
from stationarity.near.check import check_near
from stationarity.near.check.evidence import Nearness, NearWitness
from stationarity.networks.check.witness import rounded_up
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.network import Objective
from stationarity.networks.models.training_loss import training_loss
from stationarity.problems.notions import Notion


@dataclass(frozen=True, eq=False, repr=False)
class DeepWitness:
    """Claims a point within `delta` of a network where the objective's slope is at most `epsilon`.

    The slope is the fastest rate of descent, so a limiting subgradient there is no longer than
    `epsilon`. `certify_network` gives this witness unless the network has one hidden layer and a
    smooth objective. `check_certificate` verifies it.

    Attributes
    ----------
    objective : Objective
        The data, loss and penalties that the claim is about.
    proof : NearWitness
        The proof for that objective, as a function of all parameters in one vector.
    epsilon, delta, notion
        The claim.

    Examples
    --------
    The network relu(x) fits both samples, so it minimises the L1 loss:

    >>> import sat2stat
    >>> network, X, y = sat2stat.Network(W=[[1.0]], U=[[1.0]]), [[1.0], [2.0]], [1.0, 2.0]
    >>> objective = dict(loss="l1", loss_reduction="sum", weight_decay=0)
    >>> witness = sat2stat.certify_network(network, X, y, **objective).witness
    >>> isinstance(witness, sat2stat.DeepWitness), witness.epsilon < 1e-6
    (True, True)
    >>> sat2stat.check_certificate(network, witness, X, y).valid
    True
    """

    objective: Objective
    proof: NearWitness

    @property
    def epsilon(self) -> float:
        """An upper bound on the slope at the point."""
        return self.proof.epsilon

    @property
    def delta(self) -> float:
        """An upper bound on the point's distance from the network's parameters."""
        return self.proof.delta

    @property
    def notion(self) -> Notion:
        """The limiting subdifferential, which lies within Clarke's."""
        return Notion.LIMITING

    def __repr__(self) -> str:
        return f"<witness for a network: epsilon = {self.epsilon!r} at delta = {self.delta!r}>"


def check_deep_witness(
    network: DeepNetwork, witness: DeepWitness, deadline: Deadline = NEVER
) -> Check:
    """Whether the witness proves its claim for the network, on the witness's own objective."""
    proof = witness.proof
    try:
        require(proof.verdict == Nearness.NEAR_STATIONARY, "it does not claim near-stationarity")
        require(not len(proof.constraints), "it assumes constraints, and training has none")
        require(np.array_equal(proof.x, network.parameters()), "it is for other weights")
        function = training_loss(network, witness.objective)
        outcome = check_near(function, proof, deadline)
        is_ours = proof.function == function.digest
        reason = outcome.reason if is_ours else "it is for another architecture or objective"
        require(outcome.valid, reason)
    except (Invalid, InputError) as error:
        return Check(False, str(error))
    return Check(
        True,
        f"within delta = {rounded_up(witness.delta)} lies a point of {witness.notion.label} "
        f"distance at most epsilon = {rounded_up(witness.epsilon)}, for the "
        f"{witness.objective.described()}, of the {repr(network).strip('<>')}",
    )
