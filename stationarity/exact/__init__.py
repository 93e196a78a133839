"""`test`: is a point exactly stationary? Start at `decide`; its checker is in `check`."""
