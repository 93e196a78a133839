"""`test`: is a point exactly stationary? Start at `questions`, which calls `decide`.

`distances` bounds the distance to a subdifferential, `fan` lists the whole set, and `check` checks
the certificate.
"""
