"""Edits that keep a file's outer form, so that they reach what its reader does with the content."""

import copy
import io
import json
import zipfile
from pathlib import Path

import numpy as np

ODD_VALUES = [None, True, 0, 1, -1, 2, 5, 10**12, "0", "1", "-1", "1/2", "inf", "x", ""]
ODD_VALUES += [[], {}, [[]], [0], {"0": "1"}]
ODD_BYTES = [b"0", b"-", b"\n", b" ", b"\xff", b"\0", b"9" * 30, b"1e999", b'"', b",", b"[", b"nan"]
_ODD_DOUBLES = [np.nan, np.inf, -np.inf, -1, 0, -0.0, 1, 1e300, -1.7e308, 5e-324, 1e-200]
_ODD_INTEGERS = [0, 1, 2, 3, 32, 33, 47, 255, -1, 10**5, 10**7 + 1, 2**31, 2**63 - 1]
_ODD_NUMBERS = [
    b"0",
    b"1",
    b"-1",
    b"1/3",
    b"1/0",
    b"1e-999",
    b"1e300",
    b"9" * 300,
    b"1/" + b"7" * 999,
]
_TYPES = [*"? u1 i1 >i4 u8 f2 f4 >f8 g D U4 S3 m8[s] M8[s] V8".split(), [("a", "f8")]]  # noqa: SIM905
_SHAPES = [(), (0,), (-1,), (-1, -1), (10**12,), (0, 10**30), (1,) * 70, (2**32, 2**32), (True,)]
_DESCRIPTIONS = ["|O", "<U0", "|V0", "<U999999999", "(2,)f8", "x", "", 5, [], [("a",)], ("f8", 0)]


def mutated(document, rng):
    """One value somewhere in a JSON document replaced, removed, repeated or nudged."""
    places, pending = [], [document := copy.deepcopy(document)]
    for holder in pending:
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            pending += [holder[key]] if isinstance(holder[key], dict | list) else []
    holder, key = rng.choice(places)
    choice, value = rng.random(), holder[key]
    if choice < 0.15:
        del holder[key]
    elif choice < 0.3:
        other, place = rng.choice(places)
        holder[key] = copy.deepcopy(other[place])
    elif choice < 0.6 and type(value) is int:
        holder[key] = rng.choice([-value, value + 1, value - 1])
    elif choice < 0.6 and type(value) is float:
        holder[key] = rng.choice([value / 2, value * 2, -value, 10**400, *_ODD_DOUBLES])
    else:
        holder[key] = copy.deepcopy(rng.choice(ODD_VALUES))
    return document


def damaged(content, rng):
    start = rng.randrange(len(content))
    stop = rng.choice([start, start + 1, start + 1, start + 5, len(content)])
    return content[:start] + rng.choice([*ODD_BYTES, b"", rng.randbytes(1)]) + content[stop:]


def nudged(array, rng, sizes=(1e-12, 1e-6, 1e-3, 0.3, 2)):
    steps = [rng.choice([0, 1, -1, rng.gauss()]) for _ in range(np.size(array))]
    return np.array(array, float) + rng.choice(sizes) * np.reshape(steps, np.shape(array))


def _with_other_entry(array, rng):
    array = array.astype(float if array.dtype.kind == "f" else np.int64)
    place = rng.randrange(array.size)
    odd, step = (_ODD_DOUBLES, 1e-9) if array.dtype.kind == "f" else (_ODD_INTEGERS, 1)
    near = [array.flat[place] + step, array.flat[place] - step, rng.choice(array.flat)]
    array.flat[place] = rng.choice(rng.choice([odd, near]))
    return array


def _as_text(array, rng):
    """Exact numbers are stored as words, and a frozen model's certificate as JSON."""
    if array.dtype == np.uint8 and array.tobytes().startswith(b"{"):
        text = json.dumps(mutated(json.loads(array.tobytes()), rng)).encode()
    else:
        is_text = array.dtype == np.uint8
        words = array.tobytes().split() if is_text else [b"%.30e" % x for x in array.flat]
        place = rng.randint(0, max(len(words) - 1, 0))
        text = b" ".join([*words[:place], rng.choice(_ODD_NUMBERS), *words[place + 1 :]])
    return np.frombuffer(text, np.uint8)


def edited_array(array, rng):
    """With another entry, shape or type."""
    choice, flat = rng.random(), array.reshape(-1)
    if choice < 0.5 and array.size:
        return _with_other_entry(array, rng)
    if choice < 0.8:
        longer = [np.tile(flat, 2), np.resize(flat, 10**5), np.append(flat, flat[:1])]
        return rng.choice(
            [flat[1:], flat[:0], flat[::-1], array[None], array.T, flat.sum(), *longer]
        )
    return array.astype(rng.choice(_TYPES))


def npy_bytes(array, rng=None):
    """With `rng`, its header lies."""
    array, stream = np.asarray(array), io.BytesIO()
    if rng is None:
        np.save(stream, array)
        return stream.getvalue()
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    odd = {"descr": _DESCRIPTIONS, "fortran_order": [True, 1, None], "shape": _SHAPES}
    key = rng.choice(list(odd))
    text = repr(header | {key: rng.choice(odd[key])}).encode() + b"\n"
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text + array.tobytes()


@np.errstate(all="ignore")
def write_edited(path, arrays, rng):
    """An archive in which one or two arrays are changed, removed, renamed or misdescribed."""
    members = {key: npy_bytes(array) for key, array in arrays.items()}
    for key in rng.sample(sorted(arrays), min(len(arrays), rng.choice([1, 1, 1, 2]))):
        array, choice = arrays[key], rng.random()
        may_be_text = key.removeprefix("proof_") in ("x", "point", "rationals", "frozen")
        if choice < 0.04:
            del members[key]
        elif choice < 0.1:
            members[rng.choice([*arrays, "extra", key + "0", "9" * 5000 + key])] = members[key]
        elif choice < 0.2:
            members[key] = npy_bytes(array, rng)
        elif key.endswith("header"):
            members[key] = npy_bytes(json.dumps(mutated(json.loads(str(array)), rng)))
        else:
            edit = _as_text if may_be_text and choice < 0.6 else edited_array
            members[key] = npy_bytes(edit(array, rng))
    with zipfile.ZipFile(Path(path), "w") as archive:
        for key, content in members.items():
            archive.writestr(f"{key}.npy", content)


_ATTRIBUTES = "strides pads dilations kernel_shape group ceil_mode count_include_pad axis".split()  # noqa: SIM905
_ATTRIBUTES += ["alpha", "beta", "transA", "transB", "auto_pad", "storage_order"]
_OPERATORS = "Relu LeakyRelu Abs Neg Add Sub Mul Div Max Min MaxPool AveragePool Conv Gemm".split()  # noqa: SIM905
_OPERATORS += ["MatMul", "Concat", "PRelu", "Pad", "Softmax", "Sigmoid", "ReduceMax", "Reshape"]
_SETTINGS = [0, 1, 2, -1, 10**9, 0.5, -2.0, np.nan, "SAME_UPPER", "SAME_LOWER", "VALID", "x", [1]]
_SETTINGS += [
    [0, 0],
    [1, 2],
    [2, 2],
    [3, 3],
    [-1, 1],
    [10**9, 1],
    [1] * 4,
    [0, 1, 1, 0],
    [10**9] * 4,
]


def edited_onnx(model, rng):
    """With another attribute, operator, wire, weight, input size or opset."""
    import onnx

    graph, choice = (model := copy.deepcopy(model)).graph, rng.random()
    node, tensor = rng.choice(graph.node), rng.choice(graph.initializer)
    if choice < 0.45:
        own = [attribute.name for attribute in node.attribute]
        name = rng.choice(rng.choice([own or _ATTRIBUTES, _ATTRIBUTES]))
        if name in own:
            del node.attribute[own.index(name)]
        node.attribute.append(onnx.helper.make_attribute(name, rng.choice(_SETTINGS)))
    elif choice < 0.6:
        node.op_type = rng.choice(_OPERATORS)
    elif choice < 0.78:
        wires, names = rng.choice([node.input] * 4 + [node.output]), ["", tensor.name]
        place = rng.randrange(len(wires))
        other = rng.choice(names + [each.output[0] for each in graph.node])
        wires[place : place + 1] = rng.choice([[other], [other], [], [wires[place], other]])
    elif choice < 0.86:
        array = onnx.numpy_helper.to_array(tensor)
        array = rng.choice(
            [_with_other_entry(array, rng), array[1:], array[None], array.T, array[:0]]
        )
        with np.errstate(all="ignore"):
            array = array.astype(rng.choice(["f4", "f4", "f4", "f8", "f2", "i8", "?", "D"]))
        tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    elif choice < 0.97:
        size, declared = rng.choice(_ODD_INTEGERS), graph.input[0].type.tensor_type
        if choice < 0.9:
            tensor.dims[rng.randrange(len(tensor.dims))] = size
        elif choice < 0.92:
            declared.elem_type = rng.randrange(20)
        else:
            # A large image within the limit is no fault, but ONNX's evaluator is slow on it.
            rng.choice(declared.shape.dim).dim_value = size if size != 10**5 else 300
    else:
        model.opset_import[0].version = rng.choice([0, 1, 7, 11, 21, 999])
    return model
