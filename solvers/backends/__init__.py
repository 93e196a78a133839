"""Thin adapters to other people's solvers, and the formats that those read."""
