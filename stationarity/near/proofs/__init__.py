"""From the end of a path to a witness that the checker accepts.

Start at `proving`. `feasible_points` makes its point exactly feasible, and `concave_kinks` asks the
exact engine where a kink is concave.
"""
