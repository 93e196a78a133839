"""Sets of files change as one, and folders are searched through their links."""

import os
from pathlib import Path

import pytest

from solvers.kernel.errors import InputError
from stationarity.files import files, output

OLD = {"a": b"old", "b": b"old", "stale": b"old"}
NEW = {"a": b"new", "b": b"new", "c": b"new"}


def held(pattern="*"):
    return {path.name: path.read_bytes() for path in Path().glob(pattern) if path.is_file()}


@pytest.mark.parametrize("failure", [OSError("no room"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", range(6))
def test_two_sets_are_never_mixed(monkeypatch, step, failure):
    output.write_folder(Path(), OLD)
    rename, steps = os.replace, iter(range(99))

    def failing(source, target):
        assert len(set(held("[!.]*").values())) <= 1  # what a kill would leave
        if next(steps) == step:
            raise failure
        rename(source, target)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises((InputError, KeyboardInterrupt)):
        output.write_folder(Path(), NEW, ["stale"])
    assert held() == OLD
    output.write_folder(Path(), NEW, ["stale"])
    assert held() == NEW


def test_a_failed_write_names_its_file_and_changes_none():
    output.write_folder(Path(), OLD)
    Path("c").mkdir()
    with pytest.raises(InputError, match=r"^c: cannot be written: it is a folder"):
        output.write_folder(Path(), NEW, ["stale"])
    assert held() == OLD


def test_a_file_outside_the_set_appears_at_once():
    with output.together(["a"]):
        output.write_text("a", "1")
        output.write_text("scratch", "2")
        assert held("[!.]*") == {"scratch": b"2"}
    assert held() == {"a": b"1", "scratch": b"2"}


def test_linked_folders_are_followed_once():
    output.write_folder(Path(), dict.fromkeys(["in/z/a.cnf", "far/b.cnf", "beside.cnf"], b""))
    links = {
        "in/alias": "z",
        "in/out": "../far",
        "in/out2": "../far",
        "in/up": "..",
        "far/back": "../in",
    }
    for name, target in (links | {"in/knot": "knot"}).items():
        os.symlink(target, name)
    assert files.files_in("in", [".cnf"]) == ["in/out/b.cnf", "in/z/a.cnf"]
