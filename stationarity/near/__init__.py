"""Is a solver's answer near a stationary point? Only the folder `check` has to be right.

A question runs one way, and `certify` leads it:

1. `check.arguments` reads the function, the point and the constraints.
2. `tolerances` chooses eps and delta, unless the user did.
3. `search` tries its methods in turn. They take `newton` steps on a `smoothing` of the function,
   until a point rests on its kinks. A step solves one of the `systems`, which are built from
   `jacobians` and `hessians`.
4. `proving` turns that point into a witness, once `feasible_points` has made it exactly feasible.
5. `check.claims` decides whether it holds, and `result` reports it.

For a network, `saddles` then looks for a way down from the witness.
"""
