"""The search for a stationary point near a given one. Nothing here has to be right.

`verdicts` reads the question, with default `tolerances`. `judge` then tries the searches in turn.
From the bottom up:

- `smoothing` rounds off one kink, and `smoothing` the whole function.
- `algebra` solves the linear system of a Newton step on a smoothing.
- `newton` takes such steps, and `paths` narrows the smoothing until a point rests on its kinks.
- `proofs` turns that point into a witness, which `stationarity.near.check` measures.

`saddles` then looks for a way down from a network's witness.
"""
