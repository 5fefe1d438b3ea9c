"""A fix for confirmed findings: the review's own suggestions if the tests bear them out, else the Scaffolder's."""

from codecs import BOM_UTF8
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from githarness.agents.proposal import Proposal
from githarness.findings import Finding
from githarness.report.model import StageResult
from githarness.workflows.crew import Crew
from githarness.workflows.proof import FailingTest, Trial, described
from githarness.workflows.stage import called_for, inspect, violations_of

_TASK = "Fix these findings, and nothing else. Leave one alone if it is wrong, and say why."
_TEST_LINES = 120


@dataclass(frozen=True)
class Fix:
    work: Proposal | None = None
    cured: set[str] = field(default_factory=set)  # the findings whose tests pass with it
    stage: StageResult | None = None  # if the Scaffolder was asked


def propose_fix(crew: Crew, findings: Sequence[Finding], trials: Sequence[Trial]) -> Fix:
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
