"""Whether a near-stationary point is a saddle.

Start at `second_order`. It follows the directions that `curvature` finds on the `lagrangian`.
"""
