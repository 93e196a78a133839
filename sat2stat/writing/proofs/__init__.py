"""The argument of a certificate, for `explain`: `bounds` is the way in.

A kind of proof part with a file of its own is imported here, which registers it with `write_part`.
"""

from sat2stat.writing.proofs import boxes, rays  # noqa: F401
