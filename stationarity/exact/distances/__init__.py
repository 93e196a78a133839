"""Distances from the origin to the three subdifferentials of a local model."""
