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
# These are about another objective than the trained one, and the answer says which.
REMARKS = {
    "torch-frozen": "lets 0.weight, 0.bias vary",
    "torch-deep-frozen": "lets 0.weight, 0.bias vary",
    "torch-prelu": "holds 1.weight fixed",
    "onnx-prelu": "fixed, which the model lets train",
    "torch-batchnorm-first": "holds 0.weight, 0.bias fixed",
    "sklearn-unshuffled": "not those of scikit-learn's uneven batches",
}
REJECTED = {
    "torch-weight-norm-decay": "folded weights",
    "torch-deep-weight-norm-decay": "folded weights",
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
    assert (REJECTED | REMARKS).get(stem, "within delta") in check.reason


@pytest.mark.parametrize("name", ["frozen", "deep-frozen", "prelu", "batchnorm-first"])
def test_an_optimizer_states_the_variables(name):
    module = models.module_from(name, ARRAYS).eval()
    optimizer = models.torch.optim.SGD(module.parameters())
    given = module, STORED / f"torch-{name}.npz", ARRAYS["X"], ARRAYS["y"]
    assert not sat2stat.check_certificate(*given, **models.MODULES[name][1], optimizer=optimizer)
