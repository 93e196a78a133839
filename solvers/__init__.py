"""The piecewise-linear model, proof steps, exact algebra and the descent engines."""

import sys

from solvers._moved import MovedModules

sys.meta_path.append(MovedModules())
