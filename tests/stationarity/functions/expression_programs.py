"""Random programs in the notation of the first release."""

import hashlib
import json
import random
from fractions import Fraction

import numpy as np
import scipy.sparse

from sat2stat import maximum, minimum, relu, variables


def program(seed):
    rng = random.Random(seed)

    def numbers(*shape):
        entries = [
            rng.choice([0, 0, 1, -1, 2, 0.1, -2.5]) for _ in range(np.prod(shape, dtype=int))
        ]
        return np.reshape(entries, shape)

    def number():
        return rng.choice([0, 1, -3, 0.3, "1/3", Fraction(2, 7), 10**20 + 1])

    steps = [
        lambda a, b: abs(a),
        lambda a, b: relu(a),
        lambda a, b: number() - a + b * number(),
        lambda a, b: a / rng.choice([3, "-0.1"]) - b[rng.randrange(3)],
        lambda a, b: maximum(*rng.sample([a, b, number(), 0, numbers(3)], 2), a),
        lambda a, b: rng.choice([np.maximum, np.minimum])(*rng.sample([a, rng.choice([0, b])], 2)),
        lambda a, b: minimum(a[0], numbers(3)) + maximum(b),
        lambda a, b: maximum(numbers(2, 1) * 0, a).sum(0),
        lambda a, b: np.clip(a, rng.choice([None, 0, "-1/2", b]), rng.choice([None, 0, 1])),
        lambda a, b: numbers(3, 3) @ a + b @ numbers(3, 3).tolist(),
        lambda a, b: a @ scipy.sparse.csr_array(numbers(3, 3)),
        lambda a, b: rng.choice([np.max, np.min, np.mean])(a[:, None] - b, rng.randrange(2)),
        lambda a, b: abs(np.stack([a, b, numbers(3)]).T).min(axis=rng.randrange(-2, 2)),
        lambda a, b: np.diff(np.concatenate([a, [1], b[:1]]), 2),
        lambda a, b: b + np.linalg.norm(np.vstack([a, b]), rng.choice([1, np.inf]), axis=0),
        lambda a, b: np.hstack([abs(a[i] - b[j]) for i, j in ((2, 0), (0, 1), (1, 1))]),
        lambda a, b: sum(abs(entry) for entry in a) + np.dot(b, numbers(3)) - a,
        lambda a, b: (a - a + 2) * b + abs(0 * a),
        lambda a, b: b + np.abs(np.asarray(a)[::-1]) + np.array([a[1], 1, b[0]]),
        lambda a, b: np.reshape(a[[0, 2, 1, 1, 0, 2]], (3, 2)).max(1) + b.reshape(3, 1).max(1),
        lambda a, b: (total := a + b) + a + abs(total - b) + total,
    ]
    pool = list(variables(2, 3))
    for _ in range(rng.randint(1, 10)):
        pool.append(rng.choice(steps)(rng.choice(pool[-2:]), rng.choice(pool)))
    return pool[-1].sum() - rng.choice(pool).max()


def digest(seeds):
    found = [program(seed).at([1, 0, 0, "1/2", 0, 0]).fields() for seed in seeds]
    return hashlib.sha256(json.dumps(found).encode()).hexdigest()[:16]
