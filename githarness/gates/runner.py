"""Running one gate and weighing its evidence."""

import re
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from githarness.gates import commands
from githarness.gates.counting import Tally
from githarness.gates.junit import BrokenReport, Cases, read_junit
from githarness.policy.model import Gate
from githarness.processes import CannotStart, Finished, find_program, run_command
from githarness.report.model import GateResult
from githarness.secrets import mask
from githarness.text import count
from githarness.workspace.layout import Workspace

Wrap = Callable[[list[str]], list[str]]

_NOT_FOUND = re.compile(
    r"([^\s:'\u2018]+)['\u2019]?: (?:(?:command )?not found|No such file or directory)$", re.MULTILINE
)
_NO_MODULE = re.compile(r".*python[\w.]*: No module named (\S+)\s*")


def run_gate(gate: Gate, workspace: Workspace, wrap: Wrap | None = None) -> GateResult:
    """`wrap` may rewrite the argument list, for instance to put a sandbox around it."""
    started = time.monotonic()
    for attempts in range(1, gate.retries + 2):  # noqa: B007
        try:
            result = _attempt(gate, workspace, wrap)
        except CannotStart as error:
            result = GateResult(id=gate.id, status="blocked", reason=str(error))
        if result.status != "failed":
            break
    reason = result.reason
    if result.status == "passed" and attempts > 1:
        reason = f"Passed only on a retry, at attempt {attempts}. It may be flaky."
    seconds = round(time.monotonic() - started, 3)
    return replace(
        result, required=gate.required, attempts=attempts, seconds=seconds, reason=reason and mask(reason)
    )


def _attempt(gate: Gate, workspace: Workspace, wrap: Wrap | None) -> GateResult:
    cwd = workspace.root / gate.cwd
    if not cwd.is_dir() or not cwd.resolve().is_relative_to(workspace.root):
        raise CannotStart(f"Its `cwd`, {gate.cwd}, is not a folder in this change.")
    junit = Path(tempfile.mkdtemp(dir=workspace.scratch)) / "junit.xml"
    arguments = [workspace.redirect(each).replace(commands.JUNIT, str(junit)) for each in gate.run]
    own = {name: value.replace(commands.JUNIT, str(junit)) for name, value in gate.env.items()}
    env = workspace.environment(gate.cwd, own)
    arguments = commands.with_count(arguments)
    if wrap:
        find_program(arguments[0], cwd, env)  # the wrapper would report a missing one as a failure
        arguments = wrap(arguments)
    earlier, tally = _report_files(gate, cwd), Tally()
    timeout = min(gate.timeout_ms, 10**9) / 1000
    finished = run_command(
        arguments, cwd=cwd, env=env, timeout=timeout, on_line=tally.feed, secrets=workspace.secrets
    )
    result = GateResult(id=gate.id, status="failed", exit_code=finished.exit_code, output=finished.output)
    if cause := workspace.take_refusal() or (tally.tests is None and _missing_program(finished)):
        return replace(result, status="blocked", reason=cause)
    if finished.exit_code is None:
        return replace(result, reason=f"Timed out after {timeout:g} s.")
    if commands.writes_junit(gate):
        files = [file for file in (junit, *junit.glob("**/*.xml")) if file.is_file()]
    else:
        files = [file for file, _ in _report_files(gate, cwd) - earlier]
    try:
        cases = read_junit(files) if files else None
    except BrokenReport as error:
        return replace(result, reason=str(error))
    tests = cases.ran if cases else None if commands.writes_junit(gate) else tally.tests
    reason = _shortfall(gate, finished.exit_code, tests, cases)
    return replace(result, status="failed" if reason else "passed", tests=tests, reason=reason)


def _report_files(gate: Gate, cwd: Path) -> set[tuple[Path, int]]:
    files = (file for pattern in commands.report_patterns(gate.run) for file in cwd.glob(pattern))
    return {(file, file.lstat().st_mtime_ns) for file in files}


def _missing_program(finished: Finished) -> str | None:
    """One that the command itself tried to start, as `npm test` starts jest."""
    last_words = finished.output[-1000:]
    missing = _NOT_FOUND.search(last_words) if finished.exit_code == 127 else None
    missing = missing or (_NO_MODULE.fullmatch(last_words) if finished.exit_code else None)
    return f"`{missing[1]}` was not found. Install the project's dependencies." if missing else None


def _shortfall(gate: Gate, exit_code: int, tests: int | None, cases: Cases | None) -> str | None:
    least = commands.least_tests(gate)
    if cases and cases.failed:
        return f"{count(cases.failed, 'test')} failed{'' if exit_code else ', although it exited with 0'}."
    if least and tests == 0 and exit_code in (0, 5):  # 5 is how pytest and unittest say so
        return "No test ran. Skipped tests do not count."
    if exit_code:
        return f"Exited with {exit_code}." if exit_code > 0 else f"Ended by signal {-exit_code}."
    if least and tests is None:
        if commands.writes_junit(gate):
            return "It wrote no report to `{junit}`, so nothing shows that tests ran."
        return (
            "It printed no count of tests. Have it write JUnit XML to `{junit}`, "
            "or set `minTests` to 0 if it runs none."
        )
    if tests is not None and tests < least:
        return f"Only {count(tests, 'test')} ran, and `minTests` is {least}."
    return None
