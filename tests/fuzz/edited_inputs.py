"""The trials of `edited_witnesses` on points, models and exact certificates.

Each returns whether an independent judge agrees with what was accepted, or None if nothing was.
"""

import json
from itertools import product
from pathlib import Path

import numpy as np

from stationarity.files.archive import read_arrays
from stationarity.near.check.argument_files import read_named
from stationarity.near.check.arguments import point_from
from stationarity.networks.models.training import read_model
from tests.fuzz import edited_certificates as certificates
from tests.fuzz.file_edits import (
    damaged,
    edited_array,
    edited_onnx,
    mutated,
    npy_bytes,
    nudged,
    write_edited,
)

STORED = certificates.DATA / "stored"


def point_file(rng):
    x, kind = np.array([[0.5, -2.0], [1e-3, 7.0]]), rng.choice(["npy", "npz", "json", "csv"])
    if kind == "npz":
        write_edited("point", {"x": x, "lower": x - 1}, rng)
    elif kind == "npy":
        Path("point").write_bytes(rng.choice([npy_bytes(x, rng), npy_bytes(edited_array(x, rng))]))
    elif kind == "json":
        Path("point").write_text(json.dumps(mutated({"x": x.tolist()}, rng)))
    else:
        Path("point").write_bytes(damaged(b"0.5,-2\n1e-3,7\n", rng))
    found = point_from(read_named("point", "x"))
    if kind == "csv":  # every number that is read stands in the file
        text = Path("point").read_bytes().replace(b",", b" ")
        return set(found.flat) <= {_number(word.strip(b'"[]')) for word in text.split()}
    text = Path("point").read_bytes().replace(b'"1/2"', b"0.5")
    given = json.loads(text) if kind == "json" else np.load("point")
    given = np.array(given if kind == "npy" else given["x"], float)
    return np.array_equal(found.astype(float), given)


def _number(word):
    try:
        return float(word)
    except ValueError:
        return None


def state_dict(rng):
    write_edited("model.npz", read_arrays(STORED / "deep-network.npz"), rng)
    network, arrays = read_model("model.npz").network, np.load("model.npz")
    rows = expected = nudged(np.zeros((3, network.input_size)), rng, [1])
    layers = sorted((key for key in arrays if key.endswith(".weight")), key=lambda k: (len(k), k))
    for key in layers:
        bias = np.ravel(arrays.get(key.replace("weight", "bias"), 0)).astype(float)
        expected = expected @ arrays[key].astype(float).T + bias
        expected = expected if key == layers[-1] else np.maximum(expected, 0)
    return np.allclose(network(rows), expected, equal_nan=True)


def onnx_graph(rng):
    import onnx
    import onnxruntime
    from onnx.reference import ReferenceEvaluator

    model = edited_onnx(onnx.load(STORED / "deep-network.onnx"), rng)
    onnx.save(model, "model.onnx")
    stored = read_model("model.onnx")
    declared = model.graph.input[0].type.tensor_type
    shape = [side.dim_value if side.dim_value > 0 else 2 for side in declared.shape.dim]
    images = nudged(np.zeros(shape), rng, [1]).astype(np.float32)
    ours = stored(images.reshape(len(images), -1).astype(float))
    onnxruntime.set_default_logger_severity(4)
    (options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
    try:
        (theirs,) = onnxruntime.InferenceSession("model.onnx", options).run(None, {"x": images})
    except Exception:  # it is stricter than ONNX's own evaluator, and has no one type of error
        (theirs,) = ReferenceEvaluator(model).run(None, {"x": images})
    return np.allclose(np.ravel(ours), theirs.ravel(), 1e-3, 1e-3) or not np.isfinite(theirs).all()


def _graph_values(problem, ways):
    values = {f"x{i}": way for i, way in enumerate(ways)}

    def level(form):
        return sum(factor * values[name] for name, factor in form.items())

    for node in problem["nodes"]:
        arms = [level(form) for form in node.get("max", [])]
        values[node["name"]] = np.max(arms, axis=0) if arms else abs(level(node["abs"]))
    return level(problem["output"])


def boxes_or_rays(rng):
    """The function and the goal change together, which leaves the rule itself to refuse."""
    names = (kind := rng.choice(certificates.ROUTES)), f"certificate-{kind}"
    problem, proof = (json.loads((STORED / f"{name}.json").read_text()) for name in names)
    (part,), count = proof["upper"]["proof"]["parts"], problem["variables"]
    name = rng.choice(list(problem["output"]))
    problem["output"][name] += rng.choice([-6, -3, -2, -1, -0.5, -0.125, 0, 1])
    part["goal"][str(int(name[1:]) + count * (name[0] == "t"))] = str(problem["output"][name])
    for _ in range(rng.choice([0, 1, 1, 2])):
        part |= mutated({key: part[key] for key in part.keys() - {"type", "goal"}}, rng)
    if rng.random() < 0.3:
        certificates.edit(proof, rng)
    texts = json.dumps(problem), json.dumps(proof)
    if (outcome := certificates.package_outcome(*texts)) != certificates.referee_outcome(*texts):
        return False
    ways = np.array([*product(range(-9, 10), repeat=count)]).T
    return _graph_values(problem, ways).min() >= 0 if outcome == "valid" else None
