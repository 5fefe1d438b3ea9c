"""Gates get the project's credential-named files, and the model never gets their content."""

import sys
from hashlib import sha256

import pytest

from tests.agents.driving import BUGGY, FIXED, attempt, policy, python, sandboxed, shell, write
from tests.support.credentials import github_token

pytestmark = sandboxed
CONTENT = "machine example.test login walrus"
PRINTS = "print(open({!r}).read()[::-1])\n"


@pytest.fixture(params=["tests/fixtures/.netrc", "tests/server.key", ".npmrc"])
def fixture(project, request):
    check = f"import calc; assert len(open({request.param!r}).read()) > 9; assert calc.add(2, 3) == 5"
    gate = {"id": "unit", "run": [sys.executable, "-c", check]}
    project.commit({"calc.py": BUGGY, request.param: CONTENT} | policy(gates=[gate]))
    return request.param


def test_a_gate_reads_it(project, model, fixture):
    report, _ = attempt(project, model, write("calc.py", FIXED))
    assert (report["status"], report["gates"][0]["status"]) == ("SUCCEEDED", "passed")


def test_neither_a_command_nor_a_gate_shows_it_and_both_say_so(project, model, fixture):
    prints = PRINTS.format(fixture)
    report, told = attempt(project, model, python(prints + "exit(1)"), write("calc.py", prints + BUGGY))
    assert report["reasons"] == ["gate-failed"] and "surlaw" not in model.all_text
    for text in (told[0], report["gates"][0]["output"]):
        assert f"credentials taken out of {fixture}" in text


def test_an_uncommitted_secret_file_stays_from_gates(project, model):
    gate = {"id": "unit", "run": [sys.executable, "-c", "import os; assert not os.path.exists('.env')"]}
    project.commit({"calc.py": BUGGY} | policy(gates=[gate]))
    project.write({".env": CONTENT})
    assert attempt(project, model, write("calc.py", FIXED))[0]["status"] == "SUCCEEDED"


def in_lfs(project, text):
    """Store a file's content as Git LFS does, and return its pointer."""
    name = sha256(text.encode()).hexdigest()
    project.write({f".git/lfs/objects/{name[:2]}/{name[2:4]}/{name}": text})
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{name}\nsize {len(text)}\n"


def test_commands_and_gates_get_the_content_of_lfs_files(project, model):
    gate = {
        "id": "unit",
        "run": ["sh", "-c", "grep 1,2 rows.csv && grep ghp_ keys.csv && git diff --exit-code"],
    }
    files = {"rows.csv": in_lfs(project, "1,2\n"), "keys.csv": in_lfs(project, github_token())}
    project.commit({"calc.py": BUGGY} | files | policy(gates=[gate]))
    command = shell("sh", "-c", "touch rows.csv; cat rows.csv; tr _ - < keys.csv")
    report, told = attempt(project, model, command, command, write("calc.py", FIXED))
    assert report["status"] == "SUCCEEDED" and report["proposal"]["files"] == ["calc.py"]
    assert all("1,2" in result for result in told[:2]) and "ghp-" not in model.all_text


def test_a_gate_follows_a_path_in_a_script_to_the_proposal(project, model):
    files = {"calc.py": BUGGY, "check.sh": f"grep -F 'a + b' {project.root}/calc.py"}
    project.commit(files | policy(gates=[{"id": "unit", "run": ["sh", "check.sh"]}]))
    assert attempt(project, model, write("calc.py", FIXED))[0]["status"] == "SUCCEEDED"


@pytest.mark.parametrize("step", ["command", "gate"])
def test_a_sparse_partial_clone_fetches_only_what_a_gate_names(project, model, tmp_path, step):
    files = {"calc.py": BUGGY, "far/add.py": "def add(): pass", "web/key.py": f'KEY = "{github_token()}"'}
    project.commit(files | policy(gates=[{"id": "unit", "run": ["grep", "-r", "ghp_", "web"]}]))
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", "--filter=blob:none", "--sparse", project.root.as_uri(), str(tmp_path / "c"))
    project.root = tmp_path / "c"
    calls = [shell("sh", "-c", "tr _ - < web/key.py")] if step == "command" else []
    report, told = attempt(project, model, *calls, write("calc.py", FIXED))
    assert report["status"] == "SUCCEEDED", report
    assert not calls or "KEY = " in told[0]
    assert "ghp-" not in model.all_text
    missing = project.git("rev-list", "--objects", "--missing=print", "HEAD")
    assert f"?{project.git('rev-parse', 'HEAD:far/add.py')}" in missing
