"""Trusted: networks, their losses, and the objective that training minimised.

`network` has the two-layer network and the `Objective`. A network of any depth (`deep`) is a list
of `network_steps`, and `symmetry` finds its neurons. The `losses` are mostly a `loss_formula`.
`training_loss` puts all of them into one graph.
"""
