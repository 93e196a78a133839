"""From the end of a path to a witness that the checker accepts.

Start at `proving`. `centring` puts the point onto its kinks, `feasible_points` makes it exactly
feasible, and `freezing` asks the exact engine where a kink is concave.
"""
