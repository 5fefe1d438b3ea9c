"""Showing a finding with a test. The model writes it; the harness runs it and says what it proves."""

import json
import re
import shlex
from codecs import BOM_UTF8
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from posixpath import splitext

from githarness.agents.crew import TEST_FILES, Crew
from githarness.agents.files import AgentFiles
from githarness.agents.proposal import Proposal
from githarness.agents.stage import called_for, inspect, run_gate, violations_of
from githarness.file_kinds import is_test
from githarness.findings import Finding, Proof
from githarness.gates.test_runners import JUNIT, gate_for, why_no_failure
from githarness.git.change import FileVersion
from githarness.policy.model import Gate
from githarness.report.model import GateResult, StageResult
from githarness.review.replies import Reflection
from githarness.secrets import mask
from githarness.text import collapse_whitespace, shorten
from githarness.tools.listing import plain_rows, render

_ATTEMPTS = 2
_TEST_CHARACTERS = 6000
_OUTPUT_CHARACTERS = 4000
_LINES_AROUND = 30
_TESTS_NAMED = 15
# Where the copy lies, node's own stack frames, and its second telling of each failure.
_NOISE = re.compile(
    r"(?m)(?<![^\s(])[^\s(]*/sandboxed-\d+/[\w-]+/tree/[^/]+/"
    r"|^ +at .*\bnode:.*\n|^\u2716 failing tests:[\s\S]*"
)
_TASK = "Fix these findings, and nothing else. Leave one alone if it is wrong, and say why."
_TEST_LINES = 120


@dataclass(frozen=True)
class FailingTest:
    written: Proposal  # the test, and any file that it needs
    file: FileVersion
    gate: Gate
    failure: GateResult

    def passes_on(self, code: Proposal, crew: Crew) -> bool:
        tested = code.fork()
        tested.absorb("test_engineer", self.written)
        # Skipping the test that failed is not passing it.
        gate = self.gate.model_copy(update={"min_tests": self.failure.tests})
        return _run(gate, replace(crew.desk("test_engineer"), proposal=tested)).status == "passed"


@dataclass(frozen=True)
class ProofAttempt:
    finding: Finding
    obstacle: str = "the test passes neither on the base nor with a fix"
    failing: FailingTest | None = None  # only if it fails on the change for the stated reason
    passes_on_base: bool = False

    def outcome(self, passes_with_fix: bool, fix_passes_gates: bool | None) -> Finding:
        places = ["on the base"] * self.passes_on_base + ["with the proposed fix"] * passes_with_fix
        if not self.failing or not places:
            return replace(self.finding, proof=Proof(note=f"Tried to reproduce it, but {self.obstacle}."))
        proof = Proof(
            note=f"Reproduced: this test fails on the change, and passes {' and '.join(places)}.",
            test_path=self.failing.file.path,
            test=shorten("\n".join(self.failing.file.lines), _TEST_CHARACTERS),
            command=shlex.join(each for each in self.failing.gate.run if JUNIT not in each),
            output=_abridged(self.failing.failure.output),
            fix_passes_gates=fix_passes_gates if passes_with_fix else None,
        )
        return replace(self.finding, evidence="reproduced", proof=proof)


class _NoProof(Exception):
    def __init__(self, obstacle: str, output: str = "") -> None:
        self.obstacle, self.output = obstacle, output


def attempt_proof(crew: Crew, finding: Finding) -> ProofAttempt:
    # Only new files: then the same test, and nothing else of the change, can be laid over the base.
    desk = crew.desk("test_engineer", lambda path: is_test(path) and path not in crew.start.files)
    agent, feedback, obstacle = crew.agent(desk, _task(desk, finding), f"new {TEST_FILES}"), None, ""
    for _ in range(_ATTEMPTS):
        ending = agent.work(feedback)
        if not desk.proposal.change.files:
            did = "wrote no test" if ending.reason is None else "stopped"
            return ProofAttempt(finding, f"the Test Engineer {did}{_aside(ending.text)}")
        try:
            test = _failing_test(crew, desk)
            _require_stated_reason(test, finding, desk)
        except _NoProof as refusal:
            obstacle = refusal.obstacle
            feedback = (
                f"That proves nothing: {obstacle}.\n{_abridged(refusal.output)}\n"
                "Correct the test, or say why the finding is wrong."
            )
        else:
            base = Proposal(crew.start.between(crew.job.change.base, crew.job.change.base))
            return ProofAttempt(finding, failing=test, passes_on_base=test.passes_on(base, crew))
    return ProofAttempt(finding, obstacle)


def described(findings: Sequence[Finding], proposal: Proposal) -> str:
    """Findings with the code around them, for an agent."""
    parts = []
    for each in findings:
        parts.append(f"Finding ({each.severity}) at line {each.line}\n{_claim(each)}")
        if version := proposal.files.get(each.path):
            lines = range(each.line - _LINES_AROUND, each.end_line + _LINES_AROUND)
            parts.append(render(each.path, plain_rows(version, lines)))
    return "\n\n".join(parts)


def _claim(finding: Finding) -> str:
    claim = {"path": finding.path, "title": finding.title, "scenario": finding.detail}
    return json.dumps(claim | {"suggestion": finding.suggestion}, ensure_ascii=False)


def _task(desk: AgentFiles, finding: Finding) -> str:
    stem, suffix = splitext(finding.path)
    folders, name = set(stem.split("/")), stem.rpartition("/")[2]
    tests = [path for path in desk.visible("") if is_test(path) and path.endswith(suffix)]
    tests.sort(key=lambda path: (name not in path, -len(folders.intersection(path.split("/")))))
    existing = f"Existing tests: {', '.join(tests[:_TESTS_NAMED]) or 'none'}"
    return "\n\n".join([desk.session.prompt("proof_task"), existing, described([finding], desk.proposal)])


def _failing_test(crew: Crew, desk: AgentFiles) -> FailingTest:
    proposal = desk.proposal
    if violations := violations_of(crew.job, proposal, desk.permissions).violations:
        raise _NoProof(f"the test was rejected{_aside(violations[0])}")
    for file in proposal.change.files:
        if file.new and (gate := gate_for(file.new, proposal.files, crew.job.policy)):
            result = _run(gate, desk)
            if obstacle := why_no_failure(result):
                raise _NoProof(obstacle, result.output)
            return FailingTest(proposal, file.new, gate, result)
    raise _NoProof("no known runner takes a test of that name and place")


def _run(gate: Gate, desk: AgentFiles) -> GateResult:
    """A model reads the output, so the test runs without the files that it may not see."""
    seen = desk.proposal.fork()
    seen.put(desk.persona.name, dict.fromkeys(filter(desk.permissions.hidden_from_commands, seen.files)))
    result = run_gate(gate, replace(desk, proposal=seen))
    if result.exit_code is None:
        desk.session.budget.check_time()  # a test that the deadline cut short has not failed
    return result


def _require_stated_reason(test: FailingTest, finding: Finding, desk: AgentFiles) -> None:
    request = [
        f"Finding 1 ({finding.severity})\n{_claim(finding)}",
        render(test.file.path, plain_rows(test.file, range(1, 300))),
        f"## Its output on the change\n{json.dumps(_abridged(test.failure.output), ensure_ascii=False)}",
    ]
    client = desk.session.client("supervise")
    reply = client.ask("reflection", desk.session.prompt("proof"), "\n\n".join(request), Reflection)
    if not reply.verdicts or not reply.verdicts[0].keep:
        why = _aside(reply.verdicts[0].reason) if reply.verdicts else ""
        raise _NoProof(f"the test fails for another reason{why}", test.failure.output)


def _abridged(output: str) -> str:
    """Both ends are kept, since runners differ in which one holds the failure."""
    output = _NOISE.sub("", output)
    half = _OUTPUT_CHARACTERS // 2
    return output if len(output) <= _OUTPUT_CHARACTERS else f"{output[:half]}\n…\n{output[-half:]}"


def _aside(words: str) -> str:
    return f" ({shorten(collapse_whitespace(mask(words)), 300).rstrip('.')})" if words.strip() else ""


@dataclass(frozen=True)
class Fix:
    work: Proposal | None = None
    cured: set[str] = field(default_factory=set)  # the findings whose tests pass with it
    stage: StageResult | None = None  # if the Scaffolder was asked


def propose_fix(crew: Crew, findings: Sequence[Finding], trials: Sequence[ProofAttempt]) -> Fix:
    tests = {trial.finding.id: trial.failing for trial in trials if trial.failing}

    def cured_by(work: Proposal) -> set[str]:
        return {id for id, test in tests.items() if test.passes_on(work, crew)}

    if all(each.suggestion and each.id in tests for each in findings):
        desk = crew.desk("scaffolder")
        _apply_suggestions(findings, desk.proposal)
        is_allowed = not violations_of(crew.job, desk.proposal, desk.permissions).reason
        if is_allowed and cured_by(desk.proposal) == tests.keys():
            return Fix(desk.proposal, set(tests))

    # The Scaffolder can run the tests, but they are no part of its work.
    with_tests = crew.start.fork()
    for test in tests.values():
        with_tests.absorb("test_engineer", test.written)
    desk = replace(crew.desk("scaffolder"), proposal=with_tests.fork())
    task = [_TASK, described(findings, crew.start), *map(_must_pass, tests.values())]
    stage = crew.stage(desk, "\n\n".join(task), lambda: inspect(crew.job, desk, []))
    if stage.reason or not desk.proposal.change.files:
        return Fix(stage=stage)
    work = crew.start.fork()
    work.absorb("scaffolder", desk.proposal)
    return Fix(work, cured_by(work), stage)


def passes_gates(crew: Crew, work: Proposal) -> bool | str | None:
    """None if no gate applies; in words, why they could not say."""
    desk = replace(crew.desk("scaffolder"), proposal=work)
    gates = inspect(crew.job, desk, called_for(crew.gates, crew.job, work)).gates
    if any(gate.status == "failed" and gate.exit_code is not None for gate in gates):
        return False
    if unfinished := next((gate for gate in gates if gate.status != "passed"), None):
        return f"{unfinished.id} did not finish ({(unfinished.reason or '').rstrip('.')})"
    return True if gates else None


def _must_pass(test: FailingTest) -> str:
    heading = f"{test.file.path} fails now, and must pass after your fix:"
    return "\n".join([heading, *test.file.lines[:_TEST_LINES]])


def _apply_suggestions(findings: Sequence[Finding], proposal: Proposal) -> None:
    """From the bottom up, so that line numbers hold. Of two that overlap, one is left out."""
    edited_from: dict[str, int] = {}
    for each in sorted(findings, key=lambda each: -each.line):
        version = proposal.files.get(each.path)
        if not version or not each.suggestion or each.end_line >= edited_from.get(each.path, 2**31):
            continue
        edited_from[each.path] = each.line
        mark = BOM_UTF8 * version.data.startswith(BOM_UTF8)
        lines = version.data.removeprefix(mark).split(b"\n")
        ending = b"\r" * lines[0].endswith(b"\r")
        lines[each.line - 1 : each.end_line] = [
            line.encode() + ending for line in each.suggestion.split("\n")
        ]
        proposal.write("scaffolder", {each.path: (version.mode, mark + b"\n".join(lines))})
