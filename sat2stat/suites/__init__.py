"""Families of instances, and `generate`, which makes suites of them with their answers."""
