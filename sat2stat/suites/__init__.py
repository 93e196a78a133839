"""Families of instances, and the suites that hold them with their answers."""
