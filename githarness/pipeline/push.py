"""A push: what costs nothing comes first, then the review. Agents come last and never change the verdict."""

import shlex
from collections.abc import Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from githarness.checks.secret import check_pushed_secrets
from githarness.git.pushing import Push, upcoming
from githarness.git.repository import Repository
from githarness.pipeline.decisions import apply_decisions
from githarness.pipeline.draft import keep_evidence
from githarness.pipeline.job import Job
from githarness.pipeline.record import Progress, Run, running, silent
from githarness.pipeline.run import how_to_approve, provable, run_checks, run_model
from githarness.pipeline.verdict import decide
from githarness.report.model import FileResult, Report
from githarness.review.cache import LocalCache

_GRAVITY = ("SUCCEEDED", "BLOCKED", "FAILED")


class _Ref(NamedTuple):
    push: Push
    job: Job
    run: Run  # with a report of its own; all refs share one record and one budget


def judge_push(
    pushes: Sequence[Push], jobs: Sequence[Job], skip: Set[str], progress: Progress = silent
) -> Report:
    with running(pushes[0].change, "pre-push", progress) as run:
        report = run.report
        refs = [
            _Ref(push, job, replace(run, report=Report(run_id=report.run_id)))
            for push, job in zip(pushes, jobs, strict=True)
        ]
        checked = [_passes_checks(ref) for ref in refs]
        is_sound = all(checked) and all(_passes_gates(ref, skip) for ref in refs)
        if is_sound:
            run.seconds_checking = sum(ref.run.seconds_checking for ref in refs)
            for ref in refs:
                ref.run.budget = run.budget_for(ref.job.settings, ref.job.deadline)
                _review(ref, skip)
        _merge(refs, report)
        if not is_sound:
            report.notes.append("The model did not run, so this cost nothing.")
        elif "model" not in skip:
            _call_agents(refs, run, skip)
        shown = {finding.id: finding for finding in report.findings}  # now with their proofs
        for ref in (each for each in refs if each.push.has_new_code):
            findings = [shown.get(each.id, each) for each in ref.run.report.findings]
            keep_evidence(ref.job.change, replace(ref.run.report, findings=findings))
    return run.report


def _passes_checks(ref: _Ref) -> bool:
    report = ref.run.report
    if run_checks(ref.job, ref.run):
        report.files = [FileResult(file.path, "checked") for file in ref.job.change.files]
    ref.run.progress("scanning the commits for secrets")
    with ref.run.checking():
        in_history = {finding.id: finding for finding in check_pushed_secrets(ref.push)}
    at_head = [
        replace(each, detail=in_history.pop(each.id).detail) if each.id in in_history else each
        for each in report.findings
    ]
    report.findings = [*at_head, *in_history.values()]
    passes = _judge(ref)
    report.notes += _how_to_approve(ref)
    return passes


def _how_to_approve(ref: _Ref) -> list[str]:
    change = ref.job.change
    if not (notes := how_to_approve(ref.job, ref.run.report)):
        return []
    usual = upcoming(change.repository)
    if usual and (usual.change.head, usual.commits) == (change.head, ref.push.commits):
        return notes
    # After a merge, the base exists only for this run.
    start = change.base if Repository.find(change.repository.root).commit(change.base) else change.trusted
    named = f"{start[:12]}..{change.head[:12]}" if start else change.head[:12]
    return [note.replace("githarness approve", f"githarness approve {named}") for note in notes]


def _passes_gates(ref: _Ref, skip: Set[str]) -> bool:
    report = ref.run.report
    if not ref.push.has_new_code or not any("push" in gate.on for gate in ref.job.policy.gates):
        return True
    if "gates" in skip:
        report.notes.append("The gates did not run: GITHARNESS_SKIP leaves them out.")
        return True
    from githarness.pipeline.gates import run_gates

    run_gates(ref.job, ref.run, "push")
    if failed := [gate.id for gate in report.gates if gate.status == "failed" and gate.required]:
        task = shlex.quote(f"Make the gate {failed[0]} pass")
        report.next_step = f"For a proposed fix: githarness run --agent scaffolder {task}"
    return _judge(ref)


def _review(ref: _Ref, skip: Set[str]) -> None:
    off_by = "GITHARNESS_SKIP" if "model" in skip else None
    run_model(ref.job, ref.run, LocalCache(ref.job.change), off_by, approved=False)
    _judge(ref)


def _call_agents(refs: list[_Ref], run: Run, skip: Set[str]) -> None:
    """A proposal builds on one commit, so they work on one ref: the one with most to prove."""
    if "agents" in skip:
        run.report.notes.append("The agents did not run: GITHARNESS_SKIP leaves them out.")
        return
    ref = max(refs, key=lambda each: len(provable(each.run.report)))
    states = {file.state for file in ref.run.report.files}
    if "reviewed" not in states or "failed" in states:
        return
    from githarness.agents.push_tasks import assignments

    work = assignments(ref.job, run)
    # No test can show a fault in prose.
    findings = provable(ref.run.report)
    if work or findings:
        from githarness.agents.after_review import run_agents

        run.report.notes += [f"The agents worked on {ref.push.ref} only."] * (len(refs) > 1)
        run_agents(ref.job, run, work, findings)


def _judge(ref: _Ref) -> bool:
    apply_decisions(ref.job, ref.run.report, approves=lambda _: False, dismissed={})
    decide(ref.job, ref.run.report)
    return ref.run.report.status == "SUCCEEDED"


def _merge(refs: list[_Ref], whole: Report) -> None:
    parts = [ref.run.report for ref in refs]
    whole.status = max((part.status for part in parts), key=_GRAVITY.index)
    whole.findings = list({each.id: each for part in parts for each in part.findings}.values())
    whole.files = list(dict.fromkeys(each for part in parts for each in part.files))
    whole.reasons = list(dict.fromkeys(each for part in parts for each in part.reasons))
    whole.notes = list(dict.fromkeys(each for part in parts for each in part.notes))
    for ref, part in zip(refs, parts, strict=True):
        whole.gates += part.gates
        whole.dropped |= {why: whole.dropped.get(why, 0) + number for why, number in part.dropped.items()}
        whole.model, whole.next_step = whole.model or part.model, whole.next_step or part.next_step
        if len(refs) > 1 and part.status != "SUCCEEDED":
            whole.notes.append(f"{part.status.title()}: {ref.push.ref}")
