"""Dense networks from lists of arrays."""

from stationarity.networks.models.deep import DeepNetwork


def chain(weights, biases=(), leak=0):
    """The arrays are named W1, b1, W2, ..."""
    names, arrays = [(f"W{i + 1}", f"b{i + 1}") for i in range(len(weights))], {}
    for depth, (matrix, bias) in enumerate(names):
        arrays[matrix] = weights[depth]
        if biases:
            arrays[bias] = biases[depth]
    return DeepNetwork.dense(arrays, names, leak)
