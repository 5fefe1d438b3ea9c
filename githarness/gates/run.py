"""Running one gate, and deciding from its exit code and its count of tests whether it passed."""

import os
import re
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from githarness.gates import test_runners
from githarness.gates.counting import BrokenReport, JUnitCounts, OutputCounter, read_junit
from githarness.gates.failures import MOST_NAMED, FailedTest, narrowed
from githarness.globs import matches
from githarness.policy.model import Gate
from githarness.processes import CannotStart, Finished, relative_to, without_secrets
from githarness.report.model import GateResult
from githarness.secrets import mask
from githarness.text import plural, printable, shorten
from githarness.workspace.create import Workspace
from githarness.workspace.files import is_plain_file, walk

_NOT_FOUND = re.compile(
    r"([^\s:'\u2018]+)['\u2019]?: (?:(?:command )?not found|No such file or directory)$", re.MULTILINE
)
_NOT_RECOGNIZED = re.compile(r"^'(.+)' is not recognized as an internal or external command", re.MULTILINE)
_NO_MODULE = re.compile(r".*python[\w.]*: No module named (\S+)\s*")


class GateRun(NamedTuple):
    result: GateResult
    only_failed: Gate | None = None  # the gate narrowed to the tests that failed, if it can be


def compared(result: GateResult, on_base: GateResult) -> GateResult:
    """Add what the run of `only_failed` on the base shows. It shows nothing unless its tests could run."""
    if on_base.status == "blocked" or on_base.exit_code is None:
        return result
    both = [name for name in result.failed_tests if name in on_base.failed_tests]
    is_known = both or on_base.tests or (on_base.tests == 0 and on_base.exit_code in (0, 5))
    return replace(result, failed_on_base=both) if is_known else result


def run_gate(gate: Gate, workspace: Workspace) -> GateRun:
    started = time.monotonic()
    roll_back = workspace.checkpoint() if gate.retries else None
    for attempts in range(1, gate.retries + 2):
        if roll_back and attempts > 1:
            roll_back()
        failed: list[FailedTest] = []
        try:
            result = _attempt(gate, workspace, failed)
        except CannotStart as error:
            result = GateResult(id=gate.id, status="blocked", reason=str(error))
        if result.status != "failed":
            break
    reason = result.reason
    if result.status == "passed" and attempts > 1:
        reason = f"Passed only on a retry, at attempt {attempts}. It may be flaky."
    seconds = round(time.monotonic() - started, 3)
    failed = list(dict.fromkeys(failed))[:MOST_NAMED] if result.status == "failed" else []
    names = (without_secrets(relative_to([workspace.root], test.name), workspace.secrets) for test in failed)
    result = replace(
        result,
        required=gate.required,
        attempts=attempts,
        seconds=seconds,
        reason=reason and mask(reason),
        failed_tests=[shorten(printable(name), 300) for name in names],
    )
    return GateRun(result, narrowed(gate, failed, workspace.root) if failed else None)


def _attempt(gate: Gate, workspace: Workspace, failed: list[FailedTest]) -> GateResult:
    """The tests that fail are added to `failed`."""
    cwd = Path(os.path.realpath(workspace.root / gate.cwd))
    if not cwd.is_dir() or not cwd.is_relative_to(workspace.root):
        raise CannotStart(f"Its `cwd`, {gate.cwd}, is not a folder in this change.")
    junit = Path(tempfile.mkdtemp(dir=workspace.scratch)) / "junit.xml"
    arguments = [workspace.redirect(word).replace(test_runners.JUNIT, str(junit)) for word in gate.run]
    own = {name: value.replace(test_runners.JUNIT, str(junit)) for name, value in gate.env.items()}
    env = workspace.environment(gate.cwd, own)
    arguments = test_runners.with_count(arguments)
    earlier, counter = _report_files(gate, cwd), OutputCounter()
    timeout = min(gate.timeout_ms, 10**9) / 1000
    finished = workspace.run(arguments, cwd=cwd, env=env, timeout=timeout, on_line=counter.feed)
    failed += counter.failures.tests
    result = GateResult(id=gate.id, status="failed", exit_code=finished.exit_code, output=finished.output)
    if cause := workspace.take_refusal() or (counter.tests is None and _missing_program(finished)):
        return replace(result, status="blocked", reason=cause)
    if finished.exit_code is None or finished.excess:
        return replace(result, reason=finished.excess or f"Timed out after {timeout:g} s.")
    if test_runners.writes_junit(gate):
        files = [file for file in (junit, *walk(junit)) if file.suffix == ".xml" and is_plain_file(file)]
    else:
        files = [file for file, _ in _report_files(gate, cwd) - earlier]
    try:
        cases = read_junit(files) if files else None
    except BrokenReport as error:
        return replace(result, reason=str(error))
    if cases and not failed:
        failed += cases.failures
    tests = cases.ran if cases else None if test_runners.writes_junit(gate) else counter.tests
    reason = _failure_reason(gate, finished.exit_code, tests, cases)
    if not reason and not cases and counter.has_failures and gate.min_tests != 0:
        reason = "It reported failed tests, although it exited with 0."
    return replace(result, status="failed" if reason else "passed", tests=tests, reason=reason)


def _report_files(gate: Gate, cwd: Path) -> set[tuple[Path, int]]:
    patterns = test_runners.report_patterns(gate.run)
    files = (file for file in (walk(cwd) if patterns else ()) if file.suffix == ".xml")
    reports = (file for file in files if matches(patterns, file.relative_to(cwd).as_posix()))
    return {(file, file.lstat().st_mtime_ns) for file in reports if is_plain_file(file)}


def _missing_program(finished: Finished) -> str | None:
    """Report a program that the command tried to start and did not find, such as jest for `npm test`."""
    output_end = finished.output[-1000:]
    missing = _NOT_FOUND.search(output_end) if finished.exit_code == 127 else None
    if finished.exit_code and not missing:  # Python and cmd.exe have no exit code of their own for it
        missing = _NO_MODULE.fullmatch(output_end) or _NOT_RECOGNIZED.search(output_end)
    return f"`{missing[1]}` was not found. Install the project's dependencies." if missing else None


def _failure_reason(gate: Gate, exit_code: int, tests: int | None, cases: JUnitCounts | None) -> str | None:
    least = test_runners.least_tests(gate)
    if cases and cases.failed:
        return f"{plural(cases.failed, 'test')} failed{'' if exit_code else ', although it exited with 0'}."
    if least and tests == 0 and exit_code in (0, 5):  # 5 is how pytest and unittest say so
        return "No test ran. Skipped tests do not count."
    if exit_code:
        return f"Exited with {exit_code}." if exit_code > 0 else f"Ended by signal {-exit_code}."
    if least and tests is None:
        if test_runners.writes_junit(gate):
            return "It wrote no report to `{junit}`, so nothing shows that tests ran."
        return (
            "It printed no count of tests. Have it write JUnit XML to `{junit}`, "
            "or set `minTests` to 0 if it runs none."
        )
    if tests is not None and tests < least:
        return f"Only {plural(tests, 'test')} ran, and `minTests` is {least}."
    return None
