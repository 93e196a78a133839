"""Train by subgradient descent, and stop on a certificate instead of a small gradient."""

import numpy as np

import sat2stat

generator = np.random.default_rng(0)
X = generator.normal(size=(200, 3))
y = np.abs(X[:, :1]) - X[:, 1:2] + 0.5 * generator.normal(size=(200, 1))
W, b = generator.normal(size=(3, 3)) / 2, np.zeros(3)
U, c = generator.normal(size=(1, 3)) / 2, np.zeros(1)
decay, rate = 0.02, 0.1

objective = {"loss": "squared", "loss_reduction": "mean", "weight_decay": decay}
objective["decay_biases"] = False
has_converged = sat2stat.StoppingRule(X, y, eps=1e-8, delta=0.02, every=250, **objective)

for step in range(1, 50_001):
    hidden = np.maximum(X @ W.T + b, 0)
    errors = (hidden @ U.T + c - y) / len(X)
    pulls = errors @ U * (hidden > 0)
    W -= rate * (pulls.T @ X + decay * W)
    b -= rate * pulls.sum(axis=0)
    U -= rate * (errors.T @ hidden + decay * U)
    c -= rate * errors.sum(axis=0)
    if has_converged(sat2stat.Network(W, U, b, c)):  # a torch module works the same way
        result = has_converged.result
        print(f"stopped at step {step}, where the gradient norm is {result.gradient_norm:.1e}")
        print(f"verified: epsilon = {result.epsilon:.1e} at delta = {result.delta:.1e}")
        break
else:
    raise SystemExit("no certificate within 50,000 steps")
