"""Code that converts its argument is traced wherever it stands, and nobody else can tell."""

import importlib
import sys
from abc import ABC, abstractmethod
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, wraps
from types import SimpleNamespace

import numpy as np
import pytest
from numpy import linalg
from scipy.spatial.distance import cityblock

from stationarity.functions.tracing import trace

CALLS = 0


def size(x, scale=1.0):
    return scale * np.max([np.abs(np.asarray(x, dtype=float)).sum(), 0.0])


class Base(ABC):
    @abstractmethod
    def __call__(self, x): ...

    def loss(self, x):
        return np.abs(np.asarray(x, float)).sum()

    @staticmethod
    def static(x):
        return size(x)

    @classmethod
    def made(cls):
        return cls()


class Model(Base):
    def __call__(self, x):
        self.x = x
        return self.value if type(self) is Model and isinstance(self, Base) else 0

    @property
    def value(self):
        return super().loss(self.x)


@dataclass(frozen=True)
class Frozen:
    x: object
    measure: object = size

    def __post_init__(self):
        object.__setattr__(self, "x", np.asarray(self.x, float))

    @cached_property
    def value(self):
        return self.measure(self.x)


@dataclass(slots=True)
class Slotted:
    scale: float

    def loss(self, x):
        return size(x, self.scale)


def decorated(f):
    return wraps(f)(lambda x: f(x))  # noqa: PLW0108


def recursive():
    def inner(x, depth=2):
        return inner(x, depth - 1) if depth else size(x)

    return inner


def importing(x):
    import numpy as own
    from numpy import asarray

    return own.max([abs(asarray(x, float)).sum(), 0])


def catching(x):
    try:
        return size(x)
    except ValueError:
        return 1e10


def counting(x):
    global CALLS  # noqa: PLW0603
    CALLS += 1
    return size(x)


MODEL, SLOTTED, TERMS = Model(), Slotted(1.0), OrderedDict(terms=[(1.0, size)])
SPACE, PAIR = SimpleNamespace(f=size), namedtuple("Pair", "f scale")(size, 1.0)
WAYS = {
    "partial": partial(size, scale=1.0),
    "method": MODEL.loss,
    "callable object": MODEL,
    "static method": lambda x: Model.static(x),  # noqa: PLW0108
    "class method": lambda x: Model.made()(x),  # noqa: PLW0108
    "frozen dataclass": lambda x: Frozen(x).value,
    "slots": lambda x: replace(SLOTTED, scale=0.5).scale * SLOTTED.loss(x) * 2,
    "containers": lambda x: sum(weight * f(x) for weight, f in TERMS["terms"]),
    "records": lambda x: (SPACE.f(x) + PAIR.f(x)) / 2,
    "default": lambda x, f=size, *, g=size: (f(x) + g(x)) / 2,
    "decorator": decorated(size),
    "library's decorator": np.errstate(all="ignore")(size),
    "cache": lambda x, made=cache(Model): made()(x),  # noqa: B008
    "recursion": recursive(),
    "import": importing,
    "except": catching,
    "submodule": lambda x: linalg.norm([x[0], x[1]], 1),
    "library": lambda x: cityblock(x, [0, 0]),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_conversion_is_reached(way):
    assert trace(WAYS[way], np.ones(2))(np.array([3.0, -4.0])) == 7


def test_assignments_reach_the_real_globals_and_closures():
    calls, before = 0, CALLS

    def f(x):
        nonlocal calls
        calls += 1
        return counting(x)

    trace(f, np.ones(2))
    assert CALLS - before == calls > 0


def test_other_threads_and_new_modules_see_numpy_itself(tmp_path, monkeypatch):
    (tmp_path / "late_helper.py").write_text(
        "import numpy as np\nfrom numpy import asarray, maximum\n"
        "def size(x): return abs(np.asarray(x, float)).sum()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    names, numpy, seen = globals(), dict(vars(np)), []

    def look():
        now = vars(sys.modules["numpy"])
        is_same = all(now[name] is numpy[name] for name in ("asarray", "maximum", "sum"))
        return is_same and vars(sys.modules[__name__])["np"] is sys.modules["numpy"]

    def f(x):
        x = np.asarray(x, float)
        with ThreadPoolExecutor(1) as pool:
            seen.append(pool.submit(look).result())
        import late_helper

        return late_helper.size(x)

    assert trace(f, np.ones(2))(np.array([3.0, -4.0])) == 7
    late = importlib.import_module("late_helper")
    del sys.modules["late_helper"]
    assert all(seen) and names["np"] is late.np and late.maximum is np.maximum
    assert late.asarray is np.asarray
