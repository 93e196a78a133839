"""`test`: is a point exactly stationary? Start at `decide`.

`distances` bounds the distance to a subdifferential, `sets` lists the whole set, and `check` checks
the certificate.
"""
