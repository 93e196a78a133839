"""What the torch and ONNX readers share: from a model's nodes, through layers, to a network.

A node's inputs are `constants` or `signals`. Its rule calls the `algebra`, which turns them into
`layers`, and `reading` compares the result with the model's own forward pass. The layers then
become a `stored` network.

A model is read with `algebra` and `two_layers` first. These multiply fixed factors into the
weights, which gives the plain network of which more can be proved. If that fails, it is read again
with `deep_algebra` and `any_depth`, which keep each trained array as it is.
"""
