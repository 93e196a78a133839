"""The order of the layers of a state dictionary, which does not record it."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from solvers.kernel.errors import InputError

Shapes = Mapping[str, tuple[int, ...]]
_MOST_TRIES = 20_000  # equal shapes under unordered names allow factorially many chains

# Words that place a layer, from the input side to the output side.
_PLACES = {
    **dict.fromkeys(("in", "inp", "input", "first", "enc", "encode", "encoder"), -2),
    **dict.fromkeys(("hid", "hidden", "inner", "features", "backbone", "body"), -1),
    **dict.fromkeys(("second", "dec", "decode", "decoder", "classifier", "regressor"), 1),
    **dict.fromkeys(("out", "output", "outer", "last", "final", "head", "readout"), 2),
    **dict.fromkeys(("logits", "predict"), 2),
}


def in_order(shapes: Shapes) -> list[str]:
    """From the input on. Shapes and numbers in names must both fit; words settle what is left."""
    names = sorted(shapes)
    if len(names) == 2:
        fits = [[a, b] for a, b in (names, names[::-1]) if shapes[b][1] == shapes[a][0]]
        return list(_by_name(*names)) if len(fits) == 2 else fits[0] if fits else names
    chains = list(islice(_chains(shapes, _is_numbered_before), 2))
    if not chains:
        listed = ", ".join(f"{name} {shapes[name]}" for name in names[:6])
        raise InputError(
            f"the layers {listed} do not form one chain of outputs x inputs; a network with "
            "branches can be read from ONNX or from the torch module"
        )
    if len(chains) == 1:
        return chains[0]
    if len(worded := list(islice(_chains(shapes, _is_named_before), 2))) == 1:
        return worded[0]
    raise _ambiguous(*next((a, b) for a, b in zip(*(worded or chains), strict=True) if a != b))


def _chains(shapes: Shapes, is_before: Callable[[str, str], bool]) -> Iterator[list[str]]:
    earlier = {b: {a for a in shapes if a != b and is_before(a, b)} for b in sorted(shapes)}
    waiting: list[list[str]] = [[]]
    for _ in range(_MOST_TRIES):
        if not waiting:
            return
        if len(chain := waiting.pop()) == len(shapes):
            yield chain
        placed = set(chain)
        waiting += [
            [*chain, name]
            for name in reversed(earlier)
            if name not in placed
            and earlier[name] <= placed
            and (not chain or shapes[name][1] == shapes[chain[-1]][0])
        ]
    raise _ambiguous(*sorted(shapes)[:2])


def _tokens(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d{1,9}", re.sub(r"(?=[A-Z][a-z])", ".", name).lower())


def _is_numbered_before(a: str, b: str) -> bool:
    pairs = zip(_tokens(a), _tokens(b), strict=False)
    first, second = next(((x, y) for x, y in pairs if x != y), ("", ""))
    return first.isdigit() and second.isdigit() and int(first) < int(second)


def _is_named_before(a: str, b: str) -> bool:
    """Among many layers, a word such as "hidden" says nothing against an unknown one."""
    if _is_numbered_before(a, b) or _is_numbered_before(b, a):
        return _is_numbered_before(a, b)
    first, second = _places(a, b)
    return first < second and (first * second != 0 or 2 in (-first, second))


def _places(a: str, b: str) -> list[int]:
    words = _tokens(a), _tokens(b)
    return [
        next((_PLACES[word] for word in own if word in _PLACES and word not in other), 0)
        for own, other in (words, words[::-1])
    ]


def _by_name(a: str, b: str) -> tuple[str, str]:
    """Numbers order names that are otherwise the same; else only words such as "encoder" do."""
    words = [[token for token in _tokens(name) if not token.isdigit()] for name in (a, b)]
    if words[0] == words[1]:
        ranks = [[int(token) for token in _tokens(name) if token.isdigit()] for name in (a, b)]
    else:
        ranks = [[place] for place in _places(a, b)]
    if ranks[0] == ranks[1]:
        raise _ambiguous(a, b)
    return (a, b) if ranks[0] < ranks[1] else (b, a)


def _ambiguous(a: str, b: str) -> InputError:
    return InputError(
        f"neither shapes nor names say whether {a} or {b} comes first; rename the first "
        "layer's arrays to 0.weight and 0.bias, the second's to 1.weight and 1.bias, and so on"
    )
