"""Trusted: check a network's witness, and that it is about the model that a user has."""
