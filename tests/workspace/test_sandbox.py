"""Choosing a back end. Seatbelt, Docker and Podman are checked by their argument lists only."""

import csv
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.errors import UsageError
from githarness.settings import SandboxSettings, Settings, parse_repository_settings
from githarness.workspace.sandbox import FileAccess, container, find_sandbox, seatbelt
from tests.support.hooks import executable

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses POSIX paths")


@pytest.fixture
def view(tmp_path):
    copy, cache = tmp_path / 'a "copy",b', tmp_path / "cache"
    copy.mkdir()
    cache.mkdir()
    (cache / "token").touch()
    return FileAccess([copy], [cache, tmp_path / "absent"], [tmp_path, cache / "token"])


@pytest.mark.parametrize("engine", ["docker", "podman"])
@pytest.mark.parametrize("network", [False, True])
def test_container_arguments(view, engine, network):
    settings = SandboxSettings(image="node:22", network=network, memory_mb=512)
    arguments = container(engine, "name", view, view.writable[0], {"A": "b"}, settings)
    assert {"--memory=512m", "--cap-drop=ALL", "--read-only", "--pull=never", "--env=A=b"} <= set(arguments)
    assert ("--network=none" not in arguments) == network and arguments[
        arguments.index("--") + 1
    ] == "node:22"
    mounts = csv.reader(each.removeprefix("--mount=") for each in arguments if each.startswith("--mount="))
    (copy,), cache = view.writable, view.readable[0]
    assert list(mounts) == [
        ["type=bind", f"source={copy}", f"target={copy}"],
        ["type=bind", f"source={cache}", f"target={cache}", "readonly"],
        ["type=bind", "source=/dev/null", f"target={cache}/token", "readonly"],
    ]


@pytest.mark.parametrize("network", [False, True])
def test_seatbelt_arguments(view, tmp_path, network):
    arguments = seatbelt(view, {"A": "b"}, SandboxSettings(network=network))
    profile = arguments[arguments.index("-p") + 1]
    assert "(deny default)" in profile and ("network" in profile) == network and str(tmp_path) not in profile
    assert arguments[1:6:2] == [
        f"P0={view.writable[0]}",
        f"P1={tmp_path}/cache",
        f"P2={tmp_path}/cache/token",
    ]
    copy, cache, token = profile.splitlines()[-3:]
    assert "file-write" in copy and "file-write" not in cache and token.startswith("(deny file-read-data")


def test_a_back_end_must_really_run_a_command(tmp_path, monkeypatch):
    executable(tmp_path / "docker", f"#!/bin/sh\necho $1 >> {tmp_path}/calls\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    settings = Settings(sandbox=SandboxSettings(image=tmp_path.name))
    assert [find_sandbox(settings), find_sandbox(settings)] == [None, None]
    assert Path(tmp_path, "calls").read_text() == "run\nrm\n"


def test_none_turns_it_off():
    assert find_sandbox(Settings(sandbox=SandboxSettings(backend="none"))) is None


@pytest.mark.parametrize(
    ("keys", "named"), [({"backend": "docker"}, "image"), ({"read_paths": ["."]}, "read_paths")]
)
def test_unusable_settings_are_errors(keys, named):
    with pytest.raises(UsageError, match=named):
        find_sandbox(Settings(sandbox=SandboxSettings(**keys)))


@pytest.mark.parametrize(
    "line", ['backend = "none"', 'image = "a"', "network = true", "memory_mb = 9", 'read_paths = ["/"]']
)
def test_a_repository_cannot_configure_it(line):
    with pytest.raises(UsageError, match="a repository cannot set `sandbox"):
        parse_repository_settings(f"sandbox.{line}".encode(), "githarness.toml")


PLACES = ["a", "a/b", "a/b/c", "a/bb", "aa"]


@given(kinds=st.dictionaries(st.sampled_from(PLACES), st.sampled_from(["writable", "readable", "hidden"])))
def test_the_innermost_entry_decides(tmp_path_factory, kinds):
    top = tmp_path_factory.getbasetemp() / "places"
    for place in PLACES:
        (top / place).mkdir(parents=True, exist_ok=True)
    lists = (
        [top / place for place in kinds if kinds[place] == kind]
        for kind in ("writable", "readable", "hidden")
    )
    view = FileAccess(*lists)
    for place in PLACES:
        around = sorted(each for each in kinds if f"{place}/".startswith(f"{each}/"))
        assert view.can_read(top / place) == bool(around and kinds[around[-1]] != "hidden")
