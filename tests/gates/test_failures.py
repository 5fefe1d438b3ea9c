"""Naming the tests that failed, and running only those on the base."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.gates.counting import OutputCounter
from githarness.hosts.gate_results import decode
from tests.support.gates import needs, results, script, set_gates

# Each has a test that always fails, one that fails once `VALUE` is 2, and one that logs that it ran.
PYTHON = """import unittest
class T(unittest.TestCase):
    def test_old(self): assert 0
    def test_new(self): assert VALUE == 1
    def test_new_too(self): open('LOG', 'a').write('x')
"""
GO = """package a
import ("os"; "testing")
func TestOld(t *testing.T) { print("working"); t.Fail() }
func TestNew(t *testing.T) { if VALUE != 1 { t.Fail() } }
func TestNewToo(t *testing.T) { f, _ := os.OpenFile("LOG", os.O_APPEND|os.O_WRONLY, 0); f.WriteString("x") }
"""
RUST = """use std::io::Write;
#[test] fn old() { panic!() }
#[test] fn new() { assert!(VALUE == 1) }
#[test] fn new_too() { std::fs::File::options().append(true).open("LOG").unwrap().write(b"x").unwrap(); }
"""
SCRIPT = """it('old (1)', () => { throw Error() })
it('new', () => { if (VALUE != 1) throw Error() })
it('new too', () => { require('fs').appendFileSync('LOG', 'x') })
"""
SUITE = f"describe('a suite', () => {{\n{SCRIPT}}})"
CRATE = {"Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n'}


def npm(command):
    return {"package.json": json.dumps({"scripts": {"test": command}})}


def case(command, path, source, old, files=None, program=None):
    program = program or command.split()[0]
    return pytest.param(
        command, path, source, old, files or {}, marks=needs(program), id=f"{program}: {command}"
    )


@pytest.mark.parametrize(
    ("command", "path", "source", "old", "files"),
    [
        case("pytest -q . --junitxml={junit}", "test_a.py", PYTHON, "test_a.py::T::test_old"),
        case("pytest -n1", "test_a.py", PYTHON, "test_a.py::T::test_old"),
        case("python3 -m unittest", "test_a.py", PYTHON, "test_a.T.test_old"),
        case("go test ./...", "a_test.go", GO, "a.TestOld", {"go.mod": "module a\ngo 1.18\n"}),
        case("cargo test", "src/lib.rs", RUST, "old", CRATE),
        case(
            "npm test",
            "a.test.js",
            f"const {{it}} = require('node:test')\n{SCRIPT}",
            "old (1)",
            npm("node --test"),
        ),
        case(
            "npm run test",
            "a.js",
            f"const {{it}} = require('node:test')\n{SCRIPT}",
            "old (1)",
            npm(
                "rm -f tsconfig.jest.json jest.config.js && cp a.js built.test.js && node --test && echo done"
            ),
        ),
        case("npm test", "a.test.js", SUITE, "a.test.js \u203a a suite \u203a old (1)", npm("jest"), "jest"),
        case("vitest run --globals", "a.test.js", SUITE, "a.test.js > a suite > old (1)"),
        case("mocha", "test/a.js", SUITE, "a suite old (1)"),
    ],
)
def test_real_runners(project, tmp_path, command, path, source, old, files):
    (log := tmp_path / "log").touch()
    source = source.replace("LOG", log.as_posix())
    set_gates(project, command.split(), files=files | {path: source.replace("VALUE", "1")})
    project.stage({path: source.replace("VALUE", "2")})
    (gate,) = results(project)
    new = old.replace(" (1)", "").replace("old", "new").replace("Old", "New")
    assert (set(gate["failedTests"]), gate["failedOnBase"]) == ({old, new}, [old]), gate["output"]
    assert log.read_text() == "x"


@pytest.mark.parametrize("command", [["pytest"], ["pytest", "-rN"], ["sh", "-c", "PYTHONPATH=. pytest"]])
def test_the_base_gets_what_earlier_gates_built_and_a_new_test_is_the_changes(project, tmp_path, command):
    lint = script(f"open({str(tmp_path / 'linted')!r}, 'a').write('x')")
    tests = "def test_old(): assert 0\ndef test_built(): assert open('built').read() == '1'\n"
    build = script("import shutil; shutil.copy('value', 'built')")
    set_gates(project, lint, build, command, files={"test_a.py": tests, "value": "1"})
    project.stage({"value": "2", "test_b.py": "def test_added(): assert 0"})
    text = project.run("gates").stdout
    new, old = text.partition("not on the base:")[2].split("Failed on the base too:")
    assert "test_built" in new and "test_added" in new and "test_old" in old and "test_old" not in new
    assert (tmp_path / "linted").read_text() == "x"


def test_nothing_is_claimed_of_a_base_that_was_not_run(project):
    set_gates(project, script("print('FAIL: test_a (m.T.test_a)'); exit(1)"))
    project.stage({"a": ""})
    (gate,) = results(project)
    assert (gate["failedTests"], gate["failedOnBase"]) == (["m.T.test_a"], None)


def test_a_stored_result_without_these_fields_loads():
    (gate,) = decode('{"head": "h", "gates": [{"id": "a", "status": "failed"}]}', "h")
    assert (gate.failed_tests, gate.failed_on_base) == ([], None)


PREFIXES = [
    "[0] ",
    "[test:unit] ",
    "web-1  | ",
    "@a/b:test: ",
    "packages/a test: ",
    "#9 1.25 ",
    "12:00:01 ",
    "[a]: ",
]


@given(st.lists(st.sampled_from(PREFIXES), max_size=3).map("".join))
def test_counts_and_names_survive_prefixes(prefix):
    for lines, name in [
        (["FAILED a.py::test[x - y] - assert 0", "1 failed, 1 passed in 0.1s"], "a.py::test[x - y]"),
        (["  \u25cf adds", "Tests:       1 failed, 1 passed, 2 total"], "adds"),
        (["FAIL: test_a (m.T)", "Ran 2 tests in 0.1s", "FAILED (failures=1)"], "m.T.test_a"),
        (["  1 passing (4ms)", "  1 failing", "  1) sums", "       adds:"], "sums adds"),
        (["working--- PASS: TestA (0.00s)", "--- FAIL: TestB (0.00s)", "FAIL\tshop\t0.1s"], "shop.TestB"),
    ]:
        counter = OutputCounter()
        for line in lines:
            counter.feed(prefix + line)
        assert (counter.tests, [test.name for test in counter.failures.tests]) == (2, [name])
        assert counter.has_failures
