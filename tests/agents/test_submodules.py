"""The files of submodules are masked and hidden like any other, by their path from the root."""

import sys

import pytest

from tests.agents.driving import BUGGY, FIXED, attempt, policy, sandboxed, shell, write
from tests.support.credentials import github_token
from tests.support.project import Project

pytestmark = sandboxed
PRINTS = "print(open('sub/{}').read().replace('_', '-'))\n"


@pytest.fixture
def with_library(project, tmp_path):
    def add(files, **keys):
        inner, library = Project(tmp_path / "inner"), Project(tmp_path / "library")
        inner.commit(files)
        submodule = ("-c", "protocol.file.allow=always", "submodule")
        library.git(*submodule, "add", str(inner.root), "inner")
        library.commit(files | {"code": "pinned\n"})
        project.git(*submodule, "add", str(library.root), "sub")
        project.git(*submodule, "update", "--init", "--recursive")
        project.commit({"calc.py": BUGGY} | policy(**keys))

    return add


def gate(check="pass"):
    return {"id": "unit", "run": [sys.executable, "-c", f"import calc; {check}; assert calc.add(2, 3) == 5"]}


def test_neither_a_command_nor_a_gate_shows_a_credential(project, model, with_library):
    with_library({"key.py": f'KEY = "{github_token()}"\n', ".netrc": "login a_walrus"}, gates=[gate()])
    prints = "".join(map(PRINTS.format, ["key.py", ".netrc", "inner/key.py", "inner/.netrc"]))
    command = shell("sh", "-c", "(cat sub/key.py sub/inner/key.py sub/.netrc; git log -p) | tr _ -")
    report, told = attempt(project, model, command, write("calc.py", prints + BUGGY))
    assert "ghp-" not in model.all_text and "a-walrus" not in model.all_text
    assert "KEY = " in told[0] and report["gates"][0]["output"].count("KEY = ") == 2


def test_a_local_only_file_reaches_gates_but_not_the_model(project, model, with_library):
    with_library({"vault/rates": "fee_7319"}, gates=[gate()], localOnly=["sub/**/vault/**"])
    command = shell("sh", "-c", "cat sub/code sub/vault/rates sub/inner/vault/rates | tr _ -")
    report, told = attempt(project, model, command, write("calc.py", PRINTS.format("vault/rates") + BUGGY))
    assert "pinned" in told[0] and "fee-7319" not in model.all_text
    assert "fee-7319" in report["gates"][0]["output"]


def test_a_gate_reads_tracked_secret_files(project, model, with_library):
    check = "assert open('sub/tests/server.key').read() == open('sub/inner/.npmrc').read() == 'real'"
    with_library({"tests/server.key": "real", ".npmrc": "real"}, gates=[gate(check)])
    assert attempt(project, model, write("calc.py", FIXED))[0]["status"] == "SUCCEEDED"
