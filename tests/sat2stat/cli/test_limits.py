"""Limits refuse within 2 GB of memory, and a failed write leaves no partial file."""

import gzip
import json
import os
import resource
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

import sat2stat
from reductions.sources.formulas import random_ksat
from stationarity.files import output
from tests.support import COMMAND, ENVIRONMENT

NETWORK = ["--loss", "squared", "--loss-reduction", "sum", "--weight-decay", "0"]


def limited(kind, amount, *arguments, **options):
    done = subprocess.run(
        [*COMMAND, *arguments],
        **{"stdout": subprocess.PIPE, **options},
        stderr=subprocess.PIPE,
        text=True,
        env=ENVIRONMENT,
        preexec_fn=lambda: resource.setrlimit(kind, (amount, amount)),
        check=False,
        timeout=240,
    )
    assert "Traceback" not in done.stderr
    return done


def bomb(chunk, megabytes):
    Path("in").write_bytes(gzip.compress(chunk * (2**20 // len(chunk))) * megabytes)


def problem(**fields):
    Path("in").write_text(json.dumps(fields))


def huge_archive():
    with zipfile.ZipFile("in", "w") as archive:
        archive.writestr("W.npy", b"")
        archive.infolist()[0].file_size = 3 * 2**30


def formula(variables, ratio=4):
    sat2stat.write_dimacs(random_ksat(variables, 0, ratio), "in")


def long_data():
    with open("in", "wb") as stream:
        np.savez(stream, X=np.zeros((5000, 1)), y=np.arange(5000) % 2)


@pytest.mark.parametrize(
    ("prepare", "command"),
    [
        (lambda: bomb(b" ", 3000), ["validate", "in"]),
        (lambda: bomb(b"1 ", 200), ["validate", "in"]),
        (lambda: bomb(b" ", 3000), ["check-certificate", "in", "in"]),
        (lambda: Path("in").write_text("p cnf 2000000000 1\n1 0\n"), ["validate", "in"]),
        (lambda: formula(2000), ["reduce", "in", "--to", "anft-chain"]),
        (
            lambda: formula(9000, 0.01),
            ["reduce", "in", "--to", "plt", "--scramble", "0", "--dense"],
        ),
        (lambda: formula(4000), ["reduce", "in", "--to", "plt", "--scramble", "0", "--dense"]),
        (
            lambda: problem(kind="plt", Y={"shape": [1, 10**10], "entries": []}, groups=[[]]),
            ["test", "in"],
        ),
        (lambda: problem(kind="plt", Y=[["9" * 200_000]], groups=[[0]]), ["test", "in"]),
        (lambda: problem(kind="plt", Y=[["1e99999999"]], groups=[[0]]), ["test", "in"]),
        (lambda: problem(kind="graph", variables=10**10, nodes=[], output=0), ["test", "in"]),
        (
            lambda: sat2stat.save_problem(sat2stat.reduce(random_ksat(9000, 0)).problem, "in"),
            ["export", "in", "-o", "out.npz"],
        ),
        (huge_archive, ["network", "in", *NETWORK]),
        (long_data, ["convex", "in"]),
    ],
)
def test_limit_refuses_within_two_gigabytes(prepare, command):
    prepare()
    done = limited(resource.RLIMIT_AS, 2 * 10**9, *command)
    assert (done.returncode, "limit" in done.stderr) == (2, True), done.stderr


def test_full_disk_keeps_the_old_file():
    formula(500)
    Path("out.json").write_text("old")
    done = limited(resource.RLIMIT_FSIZE, 1000, "reduce", "in", "--to", "plt", "-o", "out.json")
    assert (done.returncode, "cannot be written" in done.stderr) == (2, True)
    assert (sorted(os.listdir()), Path("out.json").read_text()) == (["in", "out.json"], "old")


def test_full_disk_under_the_sat_solvers_proof():
    formula(100, 5)
    done = limited(resource.RLIMIT_FSIZE, 1000, "validate", "in", "--to", "plt", "--json")
    assert (done.returncode, json.loads(done.stdout)["certificate"]) == (3, "none")


def test_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    done = limited(resource.RLIMIT_CORE, 0, "validate", "--sample", stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, "")


def test_interrupt_leaves_no_partial_file():
    with pytest.raises(KeyboardInterrupt), output.whole_file("out") as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert not os.listdir()
