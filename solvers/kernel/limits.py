"""Size limits, each checked before the memory is spent. `docs/formats.md` lists them."""

from solvers.kernel.errors import LimitError
from solvers.kernel.memory import require_room

FILE_BYTES = 256 * 2**20
CERTIFICATE_BYTES = 2**30
ARRAY_BYTES = 2**31
VARIABLES = 10_000_000
LITERALS = 20_000_000
MATRIX_SIDE = 30_000_000
NONZEROS = 20_000_000
DENSE_CELLS = 100_000_000
SOURCE_MATRIX_CELLS = 4_000_000
CONVEX_SAMPLES = 1_000
DIGITS = 100_000
EXPONENT = 1_000
NESTED_DIGITS = 1_000_000
CHAIN_NONZEROS = 6_000_000


def require_within(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        shown = f"{amount:,}" if amount < 10**30 else "over 10^30"
        raise LimitError(f"{shown} {what}; the limit is {limit:,}")
    require_room()
