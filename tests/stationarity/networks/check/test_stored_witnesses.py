"""Witnesses that a release made from models are still checked against those models."""

import numpy as np
import pytest

import sat2stat
from tests.support import DATA

pytest.importorskip("torch")
from tests.stationarity.networks.check import stored_models as models

pytestmark = pytest.mark.filterwarnings("ignore")
STORED = DATA / "stored" / "models"
ARRAYS = dict(np.load(STORED / "arrays.npz"))
# These are about another function than the one that was trained.
REJECTED = {
    "torch-frozen": "other data",
    "torch-deep-frozen": "other data",
    "torch-prelu": "another architecture",
    "onnx-prelu": "another architecture",
    "torch-batchnorm-first": "other data",
    "torch-weight-norm-decay": "folded weights",
    "torch-deep-weight-norm-decay": "folded weights",
    "sklearn-unshuffled": "other sample weights",
}


@pytest.mark.parametrize("stem", sorted(path.stem for path in STORED.glob("*-*.npz")))
def test_a_stored_witness_against_its_model(stem):
    source, name = stem.split("-", 1)
    if source == "sklearn":
        (model, y), objective = models.estimator_from(name, ARRAYS), {}
    else:
        y, objective = ARRAYS["y"], models.MODULES[name][1]
        is_file = source == "onnx"
        model = STORED / f"{name}.onnx" if is_file else models.module_from(name, ARRAYS).eval()
    check = sat2stat.check_certificate(model, STORED / f"{stem}.npz", ARRAYS["X"], y, **objective)
    assert check.valid == (stem not in REJECTED), check.reason
    assert REJECTED.get(stem, "within delta") in check.reason
