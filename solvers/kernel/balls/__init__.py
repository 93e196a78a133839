"""Arrays of balls: intervals that are sure to hold the true values, to about 30 digits.

The proofs assume IEEE doubles that round to nearest and underflow gradually, and a matrix product
that adds up the products of entries, in any order. They assume nothing of the C maths library.
"""

from solvers.kernel.balls.ball_array import Balls, scatter, signed_power

__all__ = ["Balls", "scatter", "signed_power"]
