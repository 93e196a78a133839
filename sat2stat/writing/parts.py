"""`write_proof`, knowing every kind of part: importing a writer registers it with `write_part`."""

from sat2stat.writing import boxes, rays  # noqa: F401
from sat2stat.writing.no_descent import write_proof

__all__ = ["write_proof"]
