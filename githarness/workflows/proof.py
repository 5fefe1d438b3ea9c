"""Showing a finding with a test. The model writes it; the harness runs it and says what it proves."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from githarness.agents.desk import Desk
from githarness.agents.loop import Agent
from githarness.agents.proposal import Proposal
from githarness.findings import Finding, Proof
from githarness.gates.single_test import gate_for, why_no_failure
from githarness.git.change import Version
from githarness.llm.errors import ModelError
from githarness.policy.model import Gate
from githarness.report.model import GateResult
from githarness.review.listing import plain_rows, render
from githarness.review.replies import Reflection
from githarness.secrets.paths import is_sample
from githarness.text import shorten
from githarness.workflows.job import Job
from githarness.workflows.stage import output_for_model, run_gate, violations_of

_ATTEMPTS = 2
_OUTPUT_SHOWN = 3000


@dataclass
class Trial:
    finding: Finding
    obstacle: str | None = None  # why there is no failing test
    written: Proposal | None = None
    test: Version | None = None
    gate: Gate | None = None
    failure: GateResult | None = None
    passes_on_base: bool = False
    passes_with_fix: bool = False

    @property
    def is_reproduced(self) -> bool:
        return not self.obstacle and (self.passes_on_base or self.passes_with_fix)

    def passes_on(self, desk: Desk) -> bool:
        """Whether the test passes once it is added to that desk's proposal."""
        if self.obstacle or not self.written or not self.gate:
            return False
        tested = desk.proposal.fork()
        tested.absorb("test_engineer", self.written)
        return run_gate(self.gate, replace(desk, proposal=tested)).status == "passed"

    def outcome(self, fix_passes_gates: bool | None) -> Finding:
        if not self.is_reproduced or not self.test or not self.failure:
            obstacle = self.obstacle or "the test passes neither on the base nor with a fix"
            return replace(self.finding, proof=Proof(note=f"Tried to reproduce it, but {obstacle}."))
        places = ["on the base"] * self.passes_on_base + ["with the proposed fix"] * self.passes_with_fix
        proof = Proof(
            note=f"Reproduced: this test fails on the change, and passes {' and '.join(places)}.",
            test_path=self.test.path,
            test=shorten("\n".join(self.test.lines), 6000),
            output=self.failure.output[-_OUTPUT_SHOWN:],
            fix_passes_gates=fix_passes_gates if self.passes_with_fix else None,
        )
        return replace(self.finding, evidence="reproduced", proof=proof)


def described(findings: Sequence[Finding], proposal: Proposal) -> str:
    """Findings with the code around them, for an agent."""
    parts = []
    for each in findings:
        claim = {"title": each.title, "scenario": each.detail, "suggestion": each.suggestion}
        parts.append(
            f"Finding ({each.severity}) at line {each.line}\n{json.dumps(claim, ensure_ascii=False)}"
        )
        if version := proposal.files.get(each.path):
            parts.append(render(each.path, plain_rows(version, range(each.line - 30, each.end_line + 30))))
    return "\n\n".join(parts)


def attempt_proof(job: Job, desk: Desk, finding: Finding, briefing: str) -> Trial:
    """`desk` holds a proposal of its own, which starts from the change."""
    proposal, trial = desk.proposal, Trial(finding)
    tests = [
        path
        for path in desk.visible("")
        if is_sample(path) and path.endswith(finding.path.rpartition(".")[2])
    ]
    nearest = sorted(tests, key=lambda path: -len(set(path.split("/")) & set(finding.path.split("/"))))[:15]
    task = "\n\n".join(
        [
            desk.bench.prompt("proof_task"),
            f"Existing tests: {', '.join(nearest) or 'none'}",
            described([finding], proposal),
        ]
    )
    agent, feedback = Agent(desk, task, briefing, lambda: None), None
    for _ in range(_ATTEMPTS):
        ending = agent.work(feedback)
        trial = _run_on_change(job, desk, finding)
        if not trial.test and ending.reason != "answered":
            trial.obstacle = f"the Test Engineer stopped ({ending.reason})"
        if not trial.obstacle or not trial.failure or ending.reason != "answered":
            break
        feedback = f"That proves nothing: {trial.obstacle}.\n{output_for_model(trial.failure, desk)}"
        feedback += "\nCorrect the test, or say why the finding is wrong."
    if not trial.obstacle:
        trial.obstacle = _fails_for_another_reason(trial, desk)
    base = Proposal(proposal.between(proposal.origin.base, proposal.origin.base))
    trial.passes_on_base = trial.passes_on(replace(desk, proposal=base))
    return trial


def _run_on_change(job: Job, desk: Desk, finding: Finding) -> Trial:
    proposal = desk.proposal
    written = sorted(
        (file.new for file in proposal.change.files if file.new), key=lambda each: "conftest" in each.path
    )
    if not written:
        return Trial(finding, "the Test Engineer wrote no test")
    if violations_of(job, proposal, desk.permissions).violations:
        return Trial(finding, "what the Test Engineer wrote was rejected")
    for test in written:
        if gate := gate_for(test, proposal.files, job.policy):
            result = run_gate(gate, desk)
            return Trial(finding, why_no_failure(result), proposal, test, gate, result)
    return Trial(finding, "no known runner takes its test")


def _fails_for_another_reason(trial: Trial, desk: Desk) -> str | None:
    assert trial.test and trial.failure
    finding, test = trial.finding, trial.test
    request = [
        f"Finding 1 ({finding.severity})\n{json.dumps([finding.title, finding.detail], ensure_ascii=False)}",
        render(test.path, plain_rows(test, range(1, 200))),
        "## Its output on the change\n"
        + json.dumps(output_for_model(trial.failure, desk)[-_OUTPUT_SHOWN:], ensure_ascii=False),
    ]
    try:
        reply = desk.bench.client("supervise").ask(
            "reflection", desk.bench.prompt("proof"), "\n\n".join(request), Reflection
        )
    except ModelError as error:
        return f"its failure could not be checked ({error.reason})"
    return None if reply.verdicts and reply.verdicts[0].keep else "the test fails for another reason"
