"""Trusted: networks, their readers, their losses, and the objective that training minimised.

Start at `training`. A torch module or an ONNX file is read node by node (`reading`): each node's
rule uses the `algebra` to add layers to a `graph`. Those make a `deep` network, whose training loss
is a function of its parameters.
"""
