"""Partition, which is market split with one row: is C s = 0 for some vector s of signs?

Take sum abs(C d) + M sum (max abs(d) - abs(d)) - max abs(d)/2, where M is C's largest column sum.
On the cube's surface, moving d to its signs s changes the first sum by no more than the second.
So the least value there is the least sum abs(C s), less 1/2.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from random import Random
from typing import Any

from reductions.reduction import Reduction
from reductions.sources import Decision, Source
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief, rational
from stationarity.files import files
from stationarity.files.arrays import as_list
from stationarity.files.files import PathLike
from stationarity.functions.expression import Expression, variables

Numbers = list[int]

_MOST_BITS = 2**32  # in all the sets of sums of dynamic programming
_MOST_SUMS = 2**21  # of one half, when meeting in the middle
_EXAMPLES = 1000


@dataclass(frozen=True)
class Partition(Source):
    """The solution is a sign for each number, which names its half."""

    name, question = "partition", "The integers split into two parts with equal sums"
    instance_noun, solution_noun, size_names = "list", "split", ("numbers", "bits")
    suffixes = ".txt", ".csv"
    comment = "#"

    def solve(self, instance: Numbers) -> Decision:
        sizes = [abs(number) for number in instance]
        half, is_odd = divmod(sum(sizes), 2)
        if is_odd:
            return Decision(False)
        if half * len(sizes) <= min(_MOST_BITS, 1 << len(sizes) // 2 + 12):
            subset = _by_reachable_sums(sizes, half)
        else:
            try:
                subset = _by_meeting(sizes, half)
            except OverflowError:
                return Decision(None)
        if subset is None:
            return Decision(False)
        signs = [1 if subset >> i & 1 == (number > 0) else -1 for i, number in enumerate(instance)]
        return Decision(True, signs)

    def flaw(self, instance: Numbers, solution: Sequence[int]) -> str | None:
        if len(solution) != len(instance) or any(sign not in (1, -1) for sign in solution):
            return f"is not {len(instance)} signs, each 1 or -1"
        gap = sum(int(sign) * number for sign, number in zip(solution, instance, strict=True))
        return f"has halves that differ by {abs(gap)}" if gap else None

    def read(self, path: PathLike, k: None = None) -> Numbers:
        """Integers between spaces, commas, semicolons or line ends."""
        numbers: Numbers = []
        with located(path):
            lines = files.decode_text(files.read_bytes(path)).splitlines()
            lines = [line.partition("#")[0].strip() for line in lines]
            is_one_line = sum(map(bool, lines)) == 1
            for place, line in enumerate(lines, 1):
                with located(f"line {place}"):
                    words = re.findall(r"[^\s;]+", line)
                    for word in words if len(words) > 1 or not is_one_line else []:
                        if re.fullmatch(r"[-+]?\d+,\d+|[-+]?\d{1,3}(,\d{3})+", word.strip('",[]')):
                            raise InputError(
                                f"{brief(word)} may be one number or several; drop the commas "
                                "within numbers, or put a space after those between them"
                            )
                    numbers += map(_integer, re.findall(r'[^\s,;"\[\]]+', line))
            if not numbers and "[]" not in lines:
                raise InputError("the file is empty, apart from any comments")
        return numbers

    def text(self, instance: Numbers) -> str:
        return (" ".join(map(str, instance)) or "[]") + "\n"

    def checked(self, given: Any) -> Numbers:
        return [_integer(value) for value in as_list(given, "the numbers")]

    def size(self, instance: Numbers) -> tuple[int, int]:
        return len(instance), max(map(int.bit_length, instance), default=0)

    def solution(self, instance: Numbers, decoded: Any) -> list[int]:
        return [_integer(sign) for sign in as_list(decoded, "the signs")]

    def solution_text(self, solution: Sequence[int]) -> str:
        return " ".join(map(str, solution))

    def random(self, size: int, seed: int) -> Numbers:
        """As many bits as numbers. An odd seed plants a split; an even one misses it by 2."""
        generator = Random(f"partition {seed}")
        numbers, gap = [], 0 if seed % 2 else 2
        for _ in range(size - 1):
            numbers.append(generator.randint(1, 2**size))
            gap = abs(gap - numbers[-1])
        return generator.sample([*numbers, gap], size)

    def examples(self) -> Iterator[Numbers]:
        for seed in range(_EXAMPLES):
            generator = Random(f"partition example {seed}")
            low, high = generator.choice([(1, 4), (1, 9), (-5, 5), (0, 1), (1, 10**20)])
            count = generator.randint(0 if seed > 100 else 1, 6)
            numbers = [generator.randint(low, high) for _ in range(count)]
            if generator.random() < 0.5:
                gap = sum(generator.choice((1, -1)) * number for number in numbers)
                numbers.append(abs(gap) + generator.choice((0, 0, 0, 1, 2)))
            yield numbers

    def smaller(self, instance: Numbers) -> Iterator[Numbers]:
        for i in range(len(instance)):
            yield instance[:i] + instance[i + 1 :]
        for i, number in enumerate(instance):
            rest = instance[:i] + instance[i + 1 :]
            for j in range(i):
                for merged in (rest[j] + number, abs(rest[j] - number)):
                    yield [*rest[:j], merged, *rest[j + 1 :]]
        if max(map(abs, instance), default=0) > 1:
            yield [abs(number) // 2 for number in instance]
        for i, number in enumerate(instance):
            for less in sorted({abs(number) // 2, abs(number) - 1}) if number else ():
                yield [*instance[:i], less, *instance[i + 1 :]]


SOURCE = Partition()


def _integer(value: object) -> int:
    if (number := rational(value)).denominator != 1:
        raise InputError(f"expected an integer, found {brief(value)}")
    return int(number)


def _by_reachable_sums(sizes: Numbers, target: int) -> int | None:
    """The bits of a subset with this sum. Bit s of `reached[i]` says that i numbers can make s."""
    reached, mask, subset = [1], (2 << target) - 1, 0
    for size in sizes:
        reached.append((reached[-1] | reached[-1] << size) & mask)
    if not reached.pop() >> target:
        return None
    for i in reversed(range(len(sizes))):
        if not reached[i] >> target & 1:
            subset, target = subset | 1 << i, target - sizes[i]
    return subset


def _by_meeting(sizes: Numbers, target: int) -> int | None:
    """Likewise, from the sums of the even places and those of the odd ones."""
    halves = [{0: 0}, {0: 0}]
    for i, size in enumerate(sizes):
        sums = halves[i % 2]
        if 2 * len(sums) > _MOST_SUMS:
            raise OverflowError
        sums |= {total + size: subset | 1 << i for total, subset in sums.items()}
    left, right = halves
    return next((left[s] | right[target - s] for s in left if target - s in right), None)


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
    source=SOURCE,
    encode=encode,
    decode=decode,
    proves="Descent is NP-hard even if only one abs term mixes variables",
    size="n variables; n + 1 abs terms and one maximum",
)
