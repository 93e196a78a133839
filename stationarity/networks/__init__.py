"""Robust stationarity of trained networks: floating point finds, balls prove.

Start at `certify`, which hands the user's `goal` to one of two tests and gets a `network_result`.

- `any_depth` proves the points at which `settling` comes to rest. That follows the paths of
  `stationarity.near` in simpler networks (`simplifying`), from a first surface (`starting`).
- `shallow` is for one hidden layer and a smooth loss. Its `candidates` come from `rounding`,
  `neural_rounding` (the paper's) or `polishing` (by `settling`), and `residual` measures them on
  the `landscape`.
"""
