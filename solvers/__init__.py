"""The piecewise-linear model, proof steps, exact algebra and the descent engines."""
