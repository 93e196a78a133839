"""Verdicts on trained networks: floating point finds, balls prove.

Start at `certify`. It reads the model and its objective with `models`, runs the `search`, and gives
a `result` whose witness `check` verifies. If no stationary point is near, `descent` looks for a
lower loss. The search gets its points from `polishing`, and for two layers also from `rounding`, on
their `landscape`.

`paper` is Tian and So's own method in exact arithmetic, as a baseline.
"""
