"""The proofs take no short cut, and the manual quotes them as they are."""

import re
import subprocess
from pathlib import Path

from tests.support import ROOT

LEAN = ROOT / "lean"
SOURCES = [path for path in LEAN.rglob("*.lean") if ".lake" not in path.parts]
SHORT_CUTS = re.compile(
    r"\b(sorry|sorryAx|admit|axiom|native_decide|bv_decide|unsafe|implemented_by|extern)\b|\+native"
)
STANDARD_AXIOMS = {"propext", "Classical.choice", "Quot.sound"}
QUOTED = re.findall(r"```lean\n(.*?)```", (ROOT / "docs" / "lean.md").read_text(), re.DOTALL)


def test_no_short_cuts():
    assert SOURCES
    for path in SOURCES:
        assert not SHORT_CUTS.search(path.read_text()), path


def test_the_manual_quotes_the_source():
    """A definition is quoted whole, and a theorem up to its proof."""
    source = "\n".join(path.read_text() for path in SOURCES)
    assert QUOTED
    for declaration in "\n".join(QUOTED).strip().split("\n\n"):
        ending = r"\s+:=" if declaration.startswith("theorem") else r"\n(?! )"
        assert re.search(re.escape(declaration) + ending, source), declaration


def test_the_quoted_theorems_rest_on_the_standard_axioms(lean_bin):
    theorems = re.findall(r"^theorem (\S+)", "".join(QUOTED), re.MULTILINE)
    modules = [path.relative_to(LEAN).with_suffix("").parts for path in SOURCES]
    lines = [f"import {'.'.join(parts)}" for parts in modules if parts[0] == "Stationarity"]
    lines += ["open Stationarity Reductions", *(f"#print axioms {name}" for name in theorems)]
    script = Path("Axioms.lean").resolve()
    script.write_text("\n".join(lines))
    done = subprocess.run(
        ["lake", "env", "lean", script], cwd=LEAN, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    used = re.findall(r"depends on axioms: \[(.*?)\]", done.stdout, re.DOTALL)
    assert len(used) == len(theorems) > 0
    assert {name.strip() for names in used for name in names.split(",")} <= STANDARD_AXIOMS
