"""Gates get the project's credential-named files, and the model never gets their content."""

import sys

import pytest

from tests.agents.driving import BUGGY, FIXED, attempt, policy, python, sandboxed, write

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
