"""Check the witness of a network of any depth: a proof for `check_near` about its training loss.

The function is built here, from the model and the witness's objective, and the point must be the
model's own parameters. So the witness chooses nothing that the answer does not spell out.
"""

from dataclasses import dataclass

import numpy as np

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError
from stationarity.exact.check import Check, Invalid, require
from stationarity.near.check import check_near
from stationarity.near.check.witness import Nearness, NearWitness
from stationarity.networks.check.witness import rounded_up
from stationarity.networks.models.deep import DeepNetwork, training_loss
from stationarity.networks.models.network import Objective
from stationarity.problems.notions import Notion


@dataclass(frozen=True, eq=False, repr=False)
class DeepWitness:
    """Claims a point within `delta` of a network where the objective's slope is at most `epsilon`.

    The slope is the fastest rate of descent, so a limiting subgradient there is no longer than
    `epsilon`. `certify_network` gives this witness unless the network has one hidden layer and a
    smooth objective. `check_certificate` verifies it.

    For the verdict "improvable", any network gets this witness. It then claims other weights, at
    least `delta` away, where the objective is lower by at least `epsilon` times their distance.
    `proof.verdict` says which claim is made.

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
        """An upper bound on the slope at the point; for "improvable", a lower one on the fall."""
        return self.proof.epsilon

    @property
    def delta(self) -> float:
        """A bound on the point's distance from the parameters: a lower one for "improvable"."""
        return self.proof.delta

    @property
    def notion(self) -> Notion:
        """The limiting subdifferential, which lies within Clarke's."""
        return Notion.LIMITING

    def __repr__(self) -> str:
        sizes = f"epsilon = {self.epsilon!r} at delta = {self.delta!r}"
        return f"<witness for a network, {self.proof.verdict}: {sizes}>"


def check_deep_witness(
    network: DeepNetwork, witness: DeepWitness, deadline: Deadline = NEVER
) -> Check:
    """Whether the witness proves its claim for the network, on the witness's own objective."""
    proof = witness.proof
    try:
        require(not len(proof.constraints), "it assumes constraints, and training has none")
        require(np.array_equal(proof.x, network.parameters()), "it is for other weights")
        function = training_loss(network, witness.objective)
        outcome = check_near(function, proof, deadline)
        is_ours = proof.function == function.digest
        reason = outcome.reason if is_ours else "it is for another architecture or objective"
        require(outcome.valid, reason)
    except (Invalid, InputError) as error:
        return Check(False, str(error))
    if proof.verdict == Nearness.IMPROVABLE:
        claim = (
            f"improvable: at weights at least {proof.delta!r} away, the loss is lower by at least "
            f"{proof.epsilon!r} times their distance"
        )
    else:
        claim = (
            f"within delta = {rounded_up(witness.delta)} lies a point of {witness.notion.label} "
            f"distance at most epsilon = {rounded_up(witness.epsilon)}"
        )
    subject = f"{witness.objective.described()}, of the {repr(network).strip('<>')}"
    return Check(True, f"{claim}, for the {subject}")
