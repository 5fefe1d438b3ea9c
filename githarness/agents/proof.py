"""Showing a finding with a test. The model writes it; the harness runs it and says what it proves."""

import json
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from posixpath import splitext

from githarness.agents.loop import Agent
from githarness.agents.permissions import TEST_FILES, WriteLimit
from githarness.agents.proposal import Proposal
from githarness.agents.session import AgentSession
from githarness.agents.stage import Inspection, carry_out, inspect, run_gate
from githarness.agents.tools import AgentFiles
from githarness.file_kinds import is_prose, is_test
from githarness.findings import Finding, Proof
from githarness.gates.test_runners import JUNIT, gate_for, why_no_failure
from githarness.git.change import FileVersion
from githarness.policy.model import Gate
from githarness.report.model import GateResult, StageResult
from githarness.review.replies import Reflection
from githarness.review.suggestions import with_suggestions
from githarness.secrets import mask
from githarness.text import collapse_whitespace, shorten
from githarness.tools.listing import plain_rows, render

_ATTEMPTS = 2
_TEST_CHARACTERS = 6000
_OUTPUT_CHARACTERS = 4000
_LINES_AROUND = 30
_TESTS_NAMED = 15
# This matches node's own stack frames, and node's summary that repeats each failure.
_NOISE = re.compile(r"(?m)^ +at .*\bnode:.*\n|^\u2716 failing tests:[\s\S]*")
_TASK = "Fix these findings, and nothing else. Leave one alone if it is wrong, and say why."
_TEST_LINES = 120


@dataclass(frozen=True)
class FailingTest:
    written: Proposal  # the test, and any file that it needs
    file: FileVersion
    gate: Gate
    failure: GateResult

    def passes_on(self, code: Proposal, session: AgentSession) -> bool:
        tested = code.fork()
        tested.absorb("test_engineer", self.written)
        # Skipping the test that failed is not passing it.
        gate = self.gate.model_copy(update={"min_tests": self.failure.tests})
        return (
            _run(gate, replace(AgentFiles.on_fork(session, "test_engineer"), proposal=tested)).status
            == "passed"
        )


@dataclass(frozen=True)
class ProofAttempt:
    finding: Finding
    obstacle: str = "the test passes neither on the base nor with a fix"
    failing: FailingTest | None = None  # only if it fails on the change for the stated reason
    passes_on_base: bool = False

    def outcome(self, has_fix: bool, fix_passes_gates: bool | None) -> Finding:
        passes = {"on the base": self.passes_on_base, "with the proposed fix": has_fix}
        places = [place for place in passes if passes[place]]
        if not self.failing or not places:
            note = f"Tried to reproduce it, but {self.obstacle}."
            return replace(self.finding, proof=Proof(note=note, has_fix=has_fix))
        proof = Proof(
            note=f"Reproduced: this test fails on the change, and passes {' and '.join(places)}.",
            test_path=self.failing.file.path,
            test=shorten("\n".join(self.failing.file.lines), _TEST_CHARACTERS),
            command=shlex.join(word for word in self.failing.gate.run if JUNIT not in word),
            output=_abridged(self.failing.failure.output),
            fix_passes_gates=fix_passes_gates if has_fix else None,
            has_fix=has_fix,
        )
        return replace(self.finding, evidence="reproduced", proof=proof)


class _NoProof(Exception):
    def __init__(self, obstacle: str, output: str = "") -> None:
        self.obstacle, self.output = obstacle, output


def attempt_proof(session: AgentSession, finding: Finding) -> ProofAttempt:
    if is_prose(finding.path):
        return ProofAttempt(finding, "no test can show a fault in prose")
    # The test must be in new files, so that it can also run on the base without any of the change.
    limit = WriteLimit(
        lambda path: is_test(path) and path not in session.start.files,
        f"You may write only new {TEST_FILES}.",
    )
    files = AgentFiles.on_fork(session, "test_engineer", limit)
    agent, feedback, obstacle = Agent(files, _task(files, finding)), None, ""
    for _ in range(_ATTEMPTS):
        stop = agent.work(feedback)
        if not files.proposal.change.files:
            did = "wrote no test" if stop.reason is None else "stopped"
            return ProofAttempt(finding, f"the Test Engineer {did}{_aside(stop.text)}")
        try:
            test = _failing_test(files)
            _require_stated_reason(test, finding, files)
        except _NoProof as refusal:
            obstacle = refusal.obstacle
            feedback = (
                f"That proves nothing: {obstacle}.\n{_abridged(refusal.output)}\n"
                "Correct the test, or say why the finding is wrong."
            )
        else:
            base = Proposal(session.start.between(session.job.change.base, session.job.change.base))
            return ProofAttempt(finding, failing=test, passes_on_base=test.passes_on(base, session))
    return ProofAttempt(finding, obstacle)


def described(findings: Sequence[Finding], proposal: Proposal) -> str:
    """Findings with the code around them, for an agent."""
    parts = []
    for finding in findings:
        parts.append(f"Finding ({finding.severity}) at line {finding.line}\n{_claim(finding)}")
        if version := proposal.files.get(finding.path):
            lines = range(finding.line - _LINES_AROUND, finding.end_line + _LINES_AROUND)
            parts.append(render(finding.path, plain_rows(version, lines)))
    return "\n\n".join(parts)


def _claim(finding: Finding) -> str:
    claim = {"path": finding.path, "title": finding.title, "scenario": finding.detail}
    return json.dumps(claim | {"suggestion": finding.suggestion}, ensure_ascii=False)


def _task(files: AgentFiles, finding: Finding) -> str:
    stem, suffix = splitext(finding.path)
    folders, name = set(stem.split("/")), stem.rpartition("/")[2]
    tests = [path for path in files.visible("") if is_test(path) and path.endswith(suffix)]
    tests.sort(key=lambda path: (name not in path, -len(folders.intersection(path.split("/")))))
    existing = f"Existing tests: {', '.join(tests[:_TESTS_NAMED]) or 'none'}"
    return "\n\n".join(
        [files.session.job.prompt("proof_task"), existing, described([finding], files.proposal)]
    )


def _failing_test(files: AgentFiles) -> FailingTest:
    proposal = files.proposal
    if violations := inspect(files).violations:
        raise _NoProof(f"the test was rejected{_aside(violations[0])}")
    for file in proposal.change.files:
        if file.new and (gate := gate_for(file.new, proposal.files, files.session.job.policy)):
            result = _run(gate, files)
            if obstacle := why_no_failure(result):
                raise _NoProof(obstacle, result.output)
            return FailingTest(proposal, file.new, gate, result)
    raise _NoProof("no known runner takes a test of that name and place")


def _run(gate: Gate, files: AgentFiles) -> GateResult:
    """Run a test without the files that the model may not see, since the model reads the output."""
    result = run_gate(gate, files, is_hidden=files.permissions.hidden_from_commands)
    if result.exit_code is None:
        files.session.budget.check_time()  # a test that the deadline cut short has not failed
    return result


def _require_stated_reason(test: FailingTest, finding: Finding, files: AgentFiles) -> None:
    request = [
        f"Finding 1 ({finding.severity})\n{_claim(finding)}",
        render(test.file.path, plain_rows(test.file, range(1, 300))),
        f"## Its output on the change\n{json.dumps(_abridged(test.failure.output), ensure_ascii=False)}",
    ]
    client = files.session.client("supervise")
    reply = client.ask("reflection", files.session.job.prompt("proof"), "\n\n".join(request), Reflection)
    if not reply.verdicts or not reply.verdicts[0].keep:
        why = _aside(reply.verdicts[0].reason) if reply.verdicts else ""
        raise _NoProof(f"the test fails for another reason{why}", test.failure.output)


def _abridged(output: str) -> str:
    """Shorten a test's output. Both ends are kept, since runners differ in which one holds the failure."""
    output = _NOISE.sub("", output)
    half = _OUTPUT_CHARACTERS // 2
    return output if len(output) <= _OUTPUT_CHARACTERS else f"{output[:half]}\n…\n{output[-half:]}"


def _aside(words: str) -> str:
    return f" ({shorten(collapse_whitespace(mask(words)), 300).rstrip('.')})" if words.strip() else ""


@dataclass(frozen=True)
class Fix:
    work: Proposal | None = None
    # The findings whose tests pass with it, and those without a test whose file the Scaffolder edited.
    fixed: set[str] = field(default_factory=set)
    stage: StageResult | None = None  # if the Scaffolder was asked


def propose_fix(session: AgentSession, findings: Sequence[Finding], attempts: Sequence[ProofAttempt]) -> Fix:
    tests = {attempt.finding.id: attempt.failing for attempt in attempts if attempt.failing}

    def fixed_by(work: Proposal, ids: Iterable[str]) -> set[str]:
        return {id for id in ids if tests[id].passes_on(work, session)}

    suggested = [finding for finding in findings if finding.suggestion and finding.id in tests]
    files, proven = _with_suggestions(session, suggested), set()
    if suggested and not inspect(files).reason:
        proven = fixed_by(files.proposal, (finding.id for finding in suggested))
    if not (rest := [finding for finding in findings if finding.id not in proven]):
        return Fix(files.proposal, proven)

    work = _with_suggestions(session, [finding for finding in suggested if finding.id in proven]).proposal
    # The Scaffolder can run the tests, but they are no part of its work.
    with_tests = work.fork()
    for test in tests.values():
        with_tests.absorb("test_engineer", test.written)
    files = replace(files, proposal=with_tests.fork())
    task = [
        _TASK,
        described([_moved(finding, work) for finding in rest], work),
        *(_must_pass(test) for id, test in tests.items() if id not in proven),
    ]
    stage = run_stage(files, "\n\n".join(task), lambda: inspect(files))
    untested = set[str]()
    if not stage.reason:
        work.absorb("scaffolder", files.proposal)
        edited = files.proposal.change.by_path
        untested = {finding.id for finding in rest if finding.path in edited} - tests.keys()
    return Fix(work, fixed_by(work, tests) | untested, stage) if work.change.files else Fix(stage=stage)


def _moved(finding: Finding, work: Proposal) -> Finding:
    """The finding at its lines after this work's edits."""
    file = work.change.by_path.get(finding.path)
    above = [edit for edit in file.edits if edit.old.stop <= finding.line] if file else []
    shift = sum(len(edit.new) - len(edit.old) for edit in above)
    return replace(finding, line=finding.line + shift, end_line=finding.end_line + shift)


def run_stage(files: AgentFiles, task: str, check: Callable[[], Inspection]) -> StageResult:
    """Run an agent's stage after a review. An agent that finds nothing to change is not checked."""
    agent = Agent(files, f"# Task\n{task}")
    return carry_out(agent, lambda: check() if files.proposal.parts else Inspection(), _ATTEMPTS)


def _must_pass(test: FailingTest) -> str:
    heading = f"{test.file.path} fails now, and must pass after your fix:"
    return "\n".join([heading, *test.file.lines[:_TEST_LINES]])


def _with_suggestions(session: AgentSession, findings: Sequence[Finding]) -> AgentFiles:
    files = AgentFiles.on_fork(session, "scaffolder")
    for path in {finding.path for finding in findings} & files.proposal.files.keys():
        version = files.proposal.files[path]
        data, _ = with_suggestions(version, (finding for finding in findings if finding.path == path))
        files.proposal.write("scaffolder", {path: (version.mode, data)})
    return files
