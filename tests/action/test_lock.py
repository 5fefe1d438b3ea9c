"""The action's lock files."""

import runpy
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

FOLDER = Path(__file__).parents[2] / "action"
WANTED = runpy.run_path(str(FOLDER / "lock.py"))["wanted"]()


@pytest.mark.parametrize("name", WANTED)
def test_the_lock_pins_every_dependency_by_hash_and_names_no_registry(name):
    text = (FOLDER / name).read_text()
    assert "://" not in text
    pinned = {}
    for entry in text.replace("\\\n", "").splitlines():
        if not entry.startswith("#"):
            requirement, *hashes = entry.split("--hash=sha256:")
            locked = Requirement(requirement)
            (exact,) = locked.specifier
            assert exact.operator == "==" and hashes, entry
            pinned.setdefault(canonicalize_name(locked.name), []).append(exact.version)
    for wanted in map(Requirement, WANTED[name]):
        versions = pinned.get(canonicalize_name(wanted.name), [])
        assert list(wanted.specifier.filter(versions)), f"{wanted} is not locked: run `python action/lock.py`"
