"""The stored files of later versions, and of the optional parts of a format, still open."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.io

import sat2stat
from sat2stat.manifest import read_progress
from stationarity.networks.models.training import read_model
from tests.support import DATA, run

STORED = DATA / "stored"


@pytest.mark.parametrize("part", ["boxes", "cuts", "rays"])
def test_certificates_of_version_2(part):
    assert sat2stat.check_certificate(STORED / f"{part}.json", STORED / f"certificate-{part}.json")


@pytest.mark.parametrize(
    ("problem", "evidence", "proved"),
    [
        ("mpec", "penalty", "stationary (B-stationary)"),
        ("mpec", "sharp", "stationary (a sharp local minimum)"),
        ("disc", "tangent", "not-stationary (not B-stationary)"),
    ],
)
def test_certificates_of_version_3(problem, evidence, proved):
    paths = STORED / f"{problem}.json", STORED / f"certificate-{evidence}.json"
    assert sat2stat.check_certificate(*paths).reason == proved


def test_two_layer_witness_of_version_2():
    outcome = sat2stat.check_certificate(STORED / "network.npz", STORED / "witness-2.npz")
    assert outcome.valid
    assert "log(cosh(out - y)) * 0.1, without weight decay" in outcome.reason


def test_witness_with_a_frozen_model():
    witness = sat2stat.load_certificate(STORED / "near-frozen.npz")
    assert witness.frozen is not None
    assert sat2stat.check_certificate(
        lambda x: 2 * abs(x[0]) + 2 * abs(x[1]) - abs(x[0] + x[1]), witness
    )


def test_progress_of_an_unfinished_suite():
    found = [(line.entry.answer, line.sought) for line in read_progress(STORED / "unfinished")]
    assert found == [("unknown", 0), ("not-stationary", 60)] * 2


def test_deep_witness_of_version_2():
    paths = STORED / "deep-network-2.npz", STORED / "deep-witness-2.npz"
    outcome = sat2stat.check_certificate(*paths)
    assert outcome.valid
    assert "0.125/2 |0.bias|^2 + 0.25/2 |2.weight|^2" in outcome.reason


@pytest.mark.parametrize(("suffix", "load"), [("npz", np.load), ("mat", scipy.io.loadmat)])
def test_exports_keep_the_arrays_of_version_1(suffix, load):
    def arrays(path):
        held = {name: value for name, value in load(path).items() if not name.startswith("_")}
        return {k: (v.toarray() if hasattr(v, "toarray") else v).tolist() for k, v in held.items()}

    problem = sat2stat.AbsLinear([1, 0], [1, -2], [[1, 0], [1, 1]], L=[[0, 0], [3, 0]])
    sat2stat.export(problem, f"new.{suffix}")
    assert arrays(STORED / f"export.{suffix}").items() <= arrays(f"new.{suffix}").items()


def test_the_command_of_a_stored_disagreement_reproduces_it():
    shutil.copytree(STORED / "disagreement", ".", dirs_exist_ok=True)
    before = json.loads(Path("report.json").read_text())
    assert run(*shlex.split(before["command"])[1:]).returncode == 1
    (path,) = Path("sat2stat-disagreements").glob("*/report.json")
    after = json.loads(path.read_text())
    assert before.keys() <= after.keys()
    assert all(after[key] == before[key] for key in ("version", "sat", "verdict", "faults"))


def test_deep_onnx_graph():
    """The outputs are those of ONNX Runtime."""
    stored = read_model(STORED / "deep-network.onnx")
    assert stored(np.arange(16.0)[None] / 8 - 1)[0] == pytest.approx([0.2892818, 0.4558582])
