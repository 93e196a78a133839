"""Every guard of the witnesses' readers has a file that only it stops."""

import json

import numpy as np
import pytest

import sat2stat
from stationarity.files.archive import read_arrays, write_arrays
from stationarity.networks.check import witness_file
from tests import guards
from tests.stationarity.networks.check.forged_witnesses import CONVEX_KINK, UNREADABLE
from tests.stationarity.networks.check.test_deep_witness import FITS


@pytest.fixture(scope="module")
def unreadable(tmp_path_factory):
    folder = tmp_path_factory.mktemp("witnesses")
    sat2stat.save_certificate(CONVEX_KINK, folder / "honest.npz")
    assert reading(folder / "honest.npz") == "accepted"
    with np.load(folder / "honest.npz") as stored:
        honest = dict(stored)
    for name, (settings, changes) in UNREADABLE.items():
        header = json.dumps(json.loads(str(honest["header"])) | settings)
        arrays = honest | {"header": np.array(header)} | changes
        np.savez(folder / f"{name}.npz", **{k: v for k, v in arrays.items() if v is not None})
    return [folder / f"{name}.npz" for name in UNREADABLE]


@pytest.fixture(scope="module")
def unreadable_deep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deep")
    sat2stat.save_certificate(FITS, path := folder / "honest.npz")
    honest = read_arrays(path)
    assert reading(path) == "accepted"

    def header(key, **changes):
        return honest | {key: np.array(json.dumps(json.loads(str(honest[key])) | changes))}

    changed = [
        header("header", version=3),
        header("header", decays=[]),
        header("header", dropout=0.5),
        header("header", l1_penalty=-1),
        header("proof_header", format="sat2stat-function"),
        honest | {"W": np.ones(1)},
        honest | {"proof_W": np.ones(1)},
    ]
    paths = [folder / f"{number}.npz" for number in range(len(changed))]
    for path, arrays in zip(paths, changed, strict=True):
        write_arrays(path, arrays)
    return paths


def reading(path):
    return guards.outcome(sat2stat.load_certificate, path, refusals=sat2stat.InputError)


def test_unreadable_files_are_refused_by_name(unreadable, unreadable_deep):
    for path in unreadable + unreadable_deep:
        with pytest.raises(sat2stat.InputError) as refusal:
            sat2stat.load_certificate(path)
        assert str(refusal.value).startswith(f"{path}: ")


@pytest.mark.parametrize("guard", guards.guards_of(witness_file), ids=str)
def test_each_guard_alone_stops_a_file(guard, unreadable, unreadable_deep):
    with guard.removed():
        assert any(reading(path) != "rejected" for path in unreadable + unreadable_deep)
