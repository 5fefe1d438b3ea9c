import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.gates.counting import OutputCounter
from githarness.gates.test_runners import runs_tests
from tests.support.gates import results, script, set_gates

REPORTS = [
    "=== {ran} passed, {skipped} skipped, 2 warnings in 0.12s ===",
    "{ran} passed, {skipped} deselected in 61.00s (0:01:01)",
    "Ran {total} tests in 0.001s\n\nOK (skipped={skipped})",
    "test result: ok. {ran} passed; 0 failed; {skipped} ignored; 0 measured; 0 filtered out",
    "     Summary [   0.01s] {ran} tests run: {ran} passed, {skipped} skipped",
    "Test Suites: 1 passed, 1 total\nTests:       {skipped} skipped, {ran} passed, {total} total",
    " Test Files  1 passed (1)\n      Tests  {ran} passed | {skipped} skipped ({total})",
    "packages/a test:       Tests  {ran} passed | {skipped} skipped ({total})",
    "  {ran} passing (4ms)\n  {skipped} pending",
    "# tests {total}\n# pass {ran}\n# fail 0\n# skipped {skipped}",
    "[INFO] Tests run: 9, Failures: 0, Errors: 0, Skipped: 0, Time elapsed: 1 s -- in A\n"
    "[INFO] Tests run: {total}, Failures: 0, Errors: 0, Skipped: {skipped}",
    "{total} examples, 0 failures, {skipped} pending",
    "Passed!  - Failed:     0, Passed:   {ran}, Skipped:   {skipped}, Total:   {total}",
]


def counted(text):
    counter = OutputCounter()
    for line in text.split("\n"):
        counter.feed(line)
    return counter.tests


@given(st.integers(0, 10**6), st.integers(0, 10**6), st.text(st.characters(exclude_categories=["Nd"])))
def test_counts_what_ran_among_any_noise(ran, skipped, noise):
    for report in REPORTS:
        text = report.format(ran=ran, skipped=skipped, total=ran + skipped)
        assert counted(f"{noise}\n{text}\n{noise}") == ran, text


@given(st.lists(st.sampled_from([*" ".join(REPORTS).split(), "\n", "7", "9" * 5000])))
def test_garbled_output_never_raises_or_counts_below_zero(words):
    assert (counted(" ".join(words)) or 0) >= 0


@pytest.mark.parametrize("text", ["ok  \texample.com/a\t0.1s", "All 12 checks passed", "5 passed"])
def test_other_output_is_no_count(text):
    assert counted(text) is None


@pytest.mark.parametrize(
    "report",
    [
        "=== {} failed, 2 passed, 1 xfailed in 0.12s ===",
        "2 passed, {} errors in 0.12s",
        "test result: FAILED. 2 passed; {} failed; 3 ignored; 0 measured; 0 filtered out",
        "Tests:       {} failed, 2 passed, 3 total",
        "Test Suites: {} failed, 1 passed, 2 total",
        "  2 passing (4ms)\n  {} failing",
        "# pass 2\n# fail {}",
        "# pass 2\n# cancelled {}",
        "[INFO] Tests run: 9, Failures: 0, Errors: {}, Skipped: 1",
        "3 examples, {} failures, 1 pending",
        "Failed!  - Failed:     {}, Passed:   2, Skipped:   1, Total:   4",
        "67% tests passed, {} tests failed out of 3",
    ],
)
def test_notices_printed_failures(report):
    for failures in (0, 1, 10):
        counter = OutputCounter()
        for line in report.format(failures).split("\n"):
            counter.feed(line)
        assert counter.has_failures == bool(failures)


def test_printed_failures_outweigh_the_exit_code_and_unrun_tests_do_not_count(project):
    reports = ["1 failed, 1 passed in 0.1s", "--- FAIL: TestA (0.00s)", "FAILED (errors=1)"]
    gates = [script(f"print({report!r})") for report in reports]
    unrun = "import pytest\n@pytest.mark.xfail(run=False)\ndef test_a(): assert 0\n"
    set_gates(project, *gates, ["pytest"], {"run": gates[0], "minTests": 0}, files={"test_a.py": unrun})
    *piped, expected, waived = results(project)
    assert all("although it exited with 0" in gate["reason"] for gate in piped)
    assert (expected["status"], expected["tests"], waived["status"]) == ("failed", 0, "passed")


def test_recognises_test_commands():
    tests = "pytest|.venv/bin/python -m pytest|uv run --frozen pytest|pnpm -r test|npm run test|npx jest"
    tests += "|cargo +nightly test|node --test|./gradlew :app:test|mvn -q verify|python3 -m unittest"
    others = "ruff check test|pip install pytest|npm run lint|go vet ./...|mypy test|python -m mypy pytest"
    assert [each for each in tests.split("|") if not runs_tests(each.split())] == []
    assert [each for each in others.split("|") if runs_tests(each.split())] == []


def writes(xml):
    return script(f"import sys; open(sys.argv[1], 'w').write({xml!r})", "{junit}")


def test_weighs_each_kind_of_evidence(project):
    flaky = "import os, sys; seen = os.path.exists('../seen'); open('../seen', 'w'); sys.exit(not seen)"
    from_cmd = "'jest' is not recognized as an internal or external command,"
    cases = [
        (writes("<testsuites><testcase/><testcase><skipped/></testcase></testsuites>"), "passed", 1, ""),
        (writes("<testsuite><testcase><failure/></testcase></testsuite>"), "failed", 1, "exited with 0"),
        (writes("<testsuite tests='9'><testcase><skipped/></testcase></testsuite>"), "failed", 0, "No test"),
        (writes("<testsuite><testcase/>"), "failed", None, "cannot be read"),
        (script("print('3 passed in 0.1s')", "{junit}"), "failed", None, "wrote no report"),
        ({"run": script(""), "minTests": 1}, "failed", None, "no count"),
        ({"run": script("print('3 passed in 0.1s')"), "minTests": 4}, "failed", 3, "Only 3"),
        ({"run": script(flaky), "retries": 2}, "passed", None, "attempt 2"),
        ({"run": ["no-such-program"], "retries": 2}, "blocked", None, "not found"),
        ({"run": script(f"raise SystemExit({from_cmd!r})")}, "blocked", None, "`jest` was not found"),
        ({"run": script(""), "cwd": "nowhere"}, "blocked", None, "nowhere"),
        ({"run": script(""), "paths": ["docs/**"]}, "skipped", None, "paths"),
    ]
    set_gates(project, *(case[0] for case in cases))
    for gate, (_, status, tests, reason) in zip(results(project), cases, strict=True):
        assert (gate["status"], gate["tests"]) == (status, tests) and reason in (gate["reason"] or ""), gate
    (record,) = (project.root / ".git/githarness/runs").iterdir()
    types = [json.loads(line)["type"] for line in record.read_text().splitlines()]
    assert types.count("gate.finished") == len(cases)


@pytest.mark.parametrize(
    ("gates", "exit_code", "closing"),
    [
        ([], 0, "No gates"),
        ([{"run": script(""), "on": []}], 0, "Gates passed · 1 gate passed"),
        ([{"run": script("1/0"), "required": False}], 0, "No required gate failed · 1 gate failed"),
        ([script("1/0"), ["no-such-program"]], 1, "Failed · 1 gate failed (g0), 1 blocked (g1)"),
        ([["no-such-program"]], 3, "Blocked · 1 gate blocked"),
    ],
)
def test_the_closing_line_speaks_of_gates(project, gates, exit_code, closing):
    set_gates(project, *gates)
    result = project.run("gates")
    assert result.returncode == exit_code and closing in result.stdout.splitlines()[-1]


def test_markdown_keeps_output_inside_its_fence(project):
    set_gates(project, script("print('```\\n# heading'); raise SystemExit(1)"))
    assert "````\n```\n# heading\n````" in project.run("gates", "--format", "markdown").stdout


def test_review_imports_none_of_this(project):
    imports = project.run("review", env={"PYTHONVERBOSE": "1"}).stderr
    assert "githarness.pipeline.sequence" in imports
    assert "githarness.workspace" not in imports and "githarness.gates" not in imports
