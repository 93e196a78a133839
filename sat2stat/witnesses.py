"""Check a witness against the model and the data that a user has."""

from typing import Any

import numpy as np

from sat2stat.loaders.training import stored_from, training_from
from stationarity.checker import Check
from stationarity.checker.witness import check_witness
from stationarity.networks.witness import Witness


def check_network_witness(model: Any, witness: Witness, X: Any = None, y: Any = None) -> Check:
    """The witness stores its data; where the model or the caller has data too, they must match."""
    claimed = witness.objective
    stored = stored_from(model, witness.near.leak or None)
    if X is None and "X" not in stored.data:
        outcome = check_witness(stored.network, witness)
        return Check(True, f"{outcome.reason}, on the witness's own data") if outcome else outcome
    given = training_from(
        model,
        X,
        y,
        loss=claimed.loss.name,
        loss_reduction="sum",
        weight_decay=0,
        leak=stored.network.leak,
    ).objective
    pairs = [(given.X, claimed.X), (given.y, claimed.y)]
    if given.sample_weight is not None:
        pairs.append((given.weights, claimed.weights))
    if not all(np.array_equal(*pair) for pair in pairs):
        return Check(False, "the witness is for other data")
    return check_witness(stored.network, witness)
