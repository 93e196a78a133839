"""Verdicts on trained networks: floating point finds, balls prove.

Start at `certify`, which takes the user's `options` and gives a `result`. One of two searches looks
for a stationary point nearby, and if it finds none, `descent` looks for a lower loss.

- `any_depth` proves the points that `polishing` finds. That follows the paths of
  `stationarity.near` in simpler networks (`simplifying`).
- `two_layer` is for one hidden layer and a smooth loss, and its witness names an exact point. It
  also tries `rounding` or `neural_rounding` (the paper's), and measures points on a `landscape`.
"""
