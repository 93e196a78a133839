"""What a user has to trust: checking loads the trusted folders and the front door alone."""

import re
import subprocess
import sys
import tomllib

import grimp
import pytest

from tests.import_contracts import AllowList, NoCircles, is_within
from tests.support import DATA, ENVIRONMENT, ROOT

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
(CONTRACT,) = (each for each in SETTINGS["contracts"] if each["type"] == "allow_list")
FRONT_DOOR = {"sat2stat", "sat2stat._exports", "solvers.display"}
FRONT_DOOR |= {"solvers", "stationarity", "stationarity.exact"}
SOLVERS = ["daqp", "highspy", "pulp", "pysat", "pysolvers", "scipy.optimize", "z3"]


def loaded_to_check(problem, evidence):
    script = "import sys, sat2stat; assert sat2stat.check_certificate(*sys.argv[1:])\n"
    script += "print(*sys.modules)"
    command = [sys.executable, "-c", script, DATA / "stored" / problem, DATA / "stored" / evidence]
    loaded = set(subprocess.check_output(command, env=ENVIRONMENT, text=True).split())
    return {name for name in loaded if is_within(name, SETTINGS["root_packages"] + SOLVERS)}


@pytest.mark.parametrize(
    ("problem", "evidence"),
    [
        ("refuted.json", "certificate-refuted.json"),
        ("cases.json", "certificate-cases.json"),
        ("network.npz", "witness.npz"),
        ("deep-network.npz", "deep-witness.npz"),
        ("near-function.npz", "near-witness.npz"),
    ],
)
def test_check_certificate_loads_nothing_that_searches(problem, evidence):
    watched = loaded_to_check(problem, evidence)
    assert "stationarity.exact.check" in watched
    watched -= {"stationarity.near", "stationarity.networks"}  # only docstrings
    assert {n for n in watched if not is_within(n, CONTRACT["trusted"])} == FRONT_DOOR


@pytest.mark.parametrize("name", ["refuted", "boxes", "cuts", "rays"])
def test_an_exact_check_loads_only_the_rules_that_its_proof_uses(name):
    loaded = loaded_to_check(f"{name}.json", f"certificate-{name}.json")
    unused = [f"solvers.kernel.{rule}" for rule in {"balls", "boxes", "cuts", "rays"} - {name}]
    unused += [f"stationarity.{job}" for job in ("near", "networks", "functions")]
    unused += [f"stationarity.files.{job}" for job in ("archive", "tables", "output")]
    assert [module for module in loaded if is_within(module, unused)] == []


@pytest.mark.parametrize(
    ("imported", "is_kept"),
    [("solvers.kernel.forms", True), ("math", True), ("solvers.exact", False), ("pysat", False)],
)
def test_the_allow_list_forbids_what_it_does_not_name(imported, is_kept):
    graph = grimp.ImportGraph()
    graph.add_import(importer="stationarity.exact.check.bounds", imported=imported)
    assert AllowList("trust", SETTINGS, CONTRACT).check(graph, False).kept == is_kept


def test_a_circle_through_a_package_is_found():
    graph, contract = grimp.ImportGraph(), NoCircles("circles", SETTINGS, {})
    graph.add_import(importer="a", imported="a.b")
    graph.add_import(importer="a.b", imported="c")
    assert contract.check(graph, False).kept
    graph.add_import(importer="c", imported="a")
    assert not contract.check(graph, False).kept


def test_the_page_on_trust_names_all_that_is_trusted():
    page = (ROOT / "docs/trust.md").read_text("utf-8").partition("## What is not trusted")[0]
    named = {name.replace("/", ".") for name in re.findall(r"`([\w/]+?)(?:\.py)?`", page)}
    assert set(CONTRACT["trusted"]) <= named
