"""Verdicts on trained networks: floating point finds, balls prove.

Start at `certify`. It reads the model and its objective with `models`, puts a `question` to one of
two searches, and gives a `result` whose witness `check` verifies. If no stationary point is near,
`descent` looks for a lower loss.

- `any_depth` proves the points that `polishing` finds. That follows the paths of
  `stationarity.near` in simpler networks (`simplifying`).
- `two_layer` is for one hidden layer and a smooth loss, and its witness names an exact point. It
  also tries `rounding` or `neural_rounding` (the paper's), and measures points on a `landscape`.

`paper` is Tian and So's own method in exact arithmetic, as a baseline.
"""
