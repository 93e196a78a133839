"""The names that annotations give to NumPy's arrays. `integers` has those of exact integers."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

TINY = 1e-300
"""In a search it stands for zero, in a divisor or a strict bound."""
