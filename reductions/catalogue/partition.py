"""From partition, which is market split with one row: is C s = 0 for some vector s of signs?

Take sum abs(C d) + M sum (max abs(d) - abs(d)) - max abs(d)/2, where M is C's largest column sum.
On the cube's surface, moving d to its signs s changes the first sum by no more than the second.
So the least value there is the least sum abs(C s), less 1/2.
"""

from collections.abc import Sequence
from fractions import Fraction

from reductions.reduction import Reduction
from reductions.sources import partition
from stationarity.functions.expression import Expression, variables


def market_split(rows: list[list[int]]) -> Expression:
    penalty = max(sum(map(abs, column)) for column in zip(*rows, strict=True))
    d = variables(columns := len(rows[0]))
    sizes = abs(d)
    largest = sizes.max()
    return abs(rows @ d).sum() + penalty * (columns * largest - sizes.sum()) - largest / 2


def build(numbers: Sequence[int]) -> Expression:
    return market_split([list(numbers) or [0]])


def encode(numbers: Sequence[int], signs: Sequence[int]) -> list[int]:
    return list(signs) or [1]


def decode(numbers: Sequence[int], direction: Sequence[Fraction]) -> list[int]:
    return [1 if value > 0 else -1 for value in direction[: len(numbers)]]


PARTITION = Reduction(
    build,
    name="partition",
    source=partition.PARTITION,
    encode=encode,
    decode=decode,
    proves="Descent is NP-hard even if only one abs term mixes variables",
    size="n variables; n + 1 abs terms and one maximum",
)
