"""Keep Python's cycle collector from rescanning millions of live forms."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lazy_collection() -> Iterator[None]:
    """Collect rarely while inside. Forms and proofs hold no cycles, so little is left waiting."""
    before = gc.get_threshold()
    gc.set_threshold(max(before[0], 1_000_000) if before[0] else 0, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
