"""A source of one's own: sat2stat campaign --from examples/subset_sum.py:SOURCE -o hunt"""

import itertools

from sat2stat import Decision, Reduction, Source


class SubsetSum(Source):
    """An instance is (numbers, k), and a solution lists the places of some that sum to k."""

    name, parameter = "subset-sum", "the sum to reach"

    def solve(self, instance):
        places = range(len(instance[0]))
        for chosen in itertools.product((False, True), repeat=len(places)):
            if not self.flaw(instance, solution := list(itertools.compress(places, chosen))):
                return Decision(True, solution)
        return Decision(False)

    def flaw(self, instance, solution):
        numbers, k = instance
        total = sum(numbers[place] for place in set(solution))
        return None if total == k else f"sums to {total}"

    def examples(self):
        for numbers in itertools.combinations((1, 2, 5, 7), 3):
            yield from ((list(numbers), k) for k in range(10))

    def smaller(self, instance):
        numbers, k = instance
        for place, number in enumerate(numbers):
            rest = numbers[:place] + numbers[place + 1 :]
            yield from ((rest, k), (rest, k - number))


def build(instance):
    """With one more number, the others in its half sum to k."""
    numbers, k = instance
    return [*numbers, sum(numbers) - 2 * k]


def decode(instance, signs):
    return [place for place, sign in enumerate(signs[:-1]) if sign == signs[-1]]


SOURCE = SubsetSum()
TO_PARTITION = Reduction(build, source=SOURCE, target="partition", decode=decode)
