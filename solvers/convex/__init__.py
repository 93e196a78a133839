"""The convex relaxation of two-layer training, and its polar operators.

As in the source, samples are columns: inputs are n x t, hidden values h x t and targets k x t.
"""
