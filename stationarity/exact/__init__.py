"""`test`: is a point exactly stationary? Start at `questions`; its checker is in `check`."""
