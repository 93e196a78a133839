"""Is a solver's answer near a stationary point? Only the folder `check` has to be right.

A question runs one way, and `certify` leads it:

1. `check.arguments` reads the function, the point and the constraints.
2. `tolerances` chooses eps and delta, unless the user did.
3. `search` tries its methods in turn. They take `newton` steps on a `smoothing` of the function,
   with the linear `algebra`, until a point rests on its kinks.
4. `proofs` turns that point into a witness, whose numbers come from `check.claims`.
5. `result` reports it.

For a network, `saddles` then looks for a way down from the witness.
"""
