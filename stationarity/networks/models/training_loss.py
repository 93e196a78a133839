"""A network's training objective as one function of its flat parameters.

No constant is rounded on the way: even the total of the sample weights is a node of the graph.
Witnesses cite this graph by its digest, so the order of its operations is part of their format.
"""

import numpy as np

from solvers.kernel.array_types import Indices
from stationarity.functions.expression import Expression, variables
from stationarity.functions.function import Function
from stationarity.functions.operands import lift
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.network import Objective


def training_loss(network: DeepNetwork, objective: Objective) -> Function:
    objective.require_fit(network)
    parameters = variables(len(network.parameters()))
    losses = objective.loss.expression(network.outputs(parameters, objective.X), objective.y)
    if objective.sample_weight is None:
        total, count = losses.sum(), Expression(lift(len(objective.X)), parameters.variables)
    else:
        weights = Expression(lift(objective.sample_weight), parameters.variables)
        total, count = (losses * weights).sum(), weights.sum()
    if objective.reduction == "mean":
        total = total / count
    places = penalised(network, objective)
    covered = parameters if len(places) == parameters.size else parameters[places]
    if objective.weight_decay:
        total = total + (covered**2).sum() * float(objective.weight_decay) / 2
    if objective.l1_penalty:
        total = total + abs(covered).sum() * float(objective.l1_penalty)
    return Function(parameters.variables, lift(total))


def penalised(network: DeepNetwork, objective: Objective) -> Indices:
    """The positions of the parameters that the penalties cover."""
    is_covered = [
        np.full(array.size, objective.decay_biases or name not in network.biases)
        for name, array in network.arrays.items()
    ]
    return np.flatnonzero(np.concatenate(is_covered))
