"""A push: what costs nothing comes first, then the review. Agents come last and never change the verdict."""

from collections.abc import Sequence, Set
from dataclasses import replace

from githarness.checks.pushed_secret import check_pushed_secrets
from githarness.git.pushing import Push
from githarness.report.model import FileResult, Report
from githarness.review.cache import ReviewCache
from githarness.workflows.job import Job
from githarness.workflows.judgement import apply_decisions
from githarness.workflows.review import how_to_approve, provable, run_checks, run_model
from githarness.workflows.run import Progress, Run, running, silent
from githarness.workflows.verdict import decide


def judge_push(
    pushes: Sequence[Push], jobs: Sequence[Job], skip: Set[str], progress: Progress = silent
) -> Report:
    with running(pushes[0].change, "pre-push", progress) as run:
        # Each ref has a report of its own until the end, and all share one record and one budget.
        runs = [replace(run, report=Report(run_id=run.report.run_id)) for _ in pushes]
        refs = list(zip(pushes, jobs, runs, strict=True))
        checked = [_checks(*ref) for ref in refs]
        is_sound = all(checked) and all(_gates(job, each, skip) for _, job, each in refs)
        for _, job, each in refs:
            if is_sound:
                each.budget = run.budget_for(job.settings, job.deadline)
                run_model(
                    job,
                    each,
                    ReviewCache(job.change),
                    "GITHARNESS_SKIP" if "model" in skip else None,
                    approved=False,
                )
                _judge(job, each.report)
            _merge(each.report, run.report)
        report = run.report
        report.notes += how_to_approve(jobs[0], report)
        failed = next((gate.id for gate in report.gates if gate.status == "failed" and gate.required), None)
        if failed:
            report.next_step = (
                f'For a proposed fix: githarness run --agent scaffolder "Make the gate {failed} pass"'
            )
        if is_sound and "model" not in skip:
            _agents(jobs[0], run, runs[0].report, skip)
    return run.report


def _checks(push: Push, job: Job, run: Run) -> bool:
    report = run.report
    if run_checks(job, run):
        report.files = [FileResult(file.path, "checked") for file in job.change.files]
    in_history = {finding.id: finding for finding in check_pushed_secrets(push)}
    at_head = [
        each if each.id not in in_history else replace(each, detail=in_history.pop(each.id).detail)
        for each in report.findings
    ]
    report.findings = [*at_head, *in_history.values()]
    return _judge(job, report)


def _gates(job: Job, run: Run, skip: Set[str]) -> bool:
    if not any("push" in gate.on for gate in job.policy.gates):
        return True
    if "gates" in skip:
        run.report.notes.append("The gates did not run: GITHARNESS_SKIP leaves them out.")
        return True
    from githarness.workflows.gates import run_gates

    run_gates(job, run, "push")
    return _judge(job, run.report)


def _agents(job: Job, run: Run, reviewed: Report, skip: Set[str]) -> None:
    from githarness.workflows.assignments import assignments

    if "agents" in skip:
        run.report.notes.append("The agents did not run: GITHARNESS_SKIP leaves them out.")
    elif any(each.state == "reviewed" for each in reviewed.files) and not any(
        each.state == "failed" for each in reviewed.files
    ):
        work = assignments(job)
        findings = provable(reviewed)
        if work or findings:
            from githarness.workflows.team import help_with

            help_with(job, run, work, findings)


def _judge(job: Job, report: Report) -> bool:
    apply_decisions(job, report, approves=lambda _: False, dismissed={})
    decide(job, report)
    return report.status == "SUCCEEDED"


def _merge(part: Report, whole: Report) -> None:
    is_first = not whole.files and not whole.reasons
    known = {finding.id for finding in whole.findings}
    whole.findings += [finding for finding in part.findings if finding.id not in known]
    whole.files += [file for file in part.files if file not in whole.files]
    whole.gates += part.gates
    whole.reasons = list(dict.fromkeys(whole.reasons + part.reasons))
    whole.notes = list(dict.fromkeys(whole.notes + part.notes))
    whole.dropped |= {why: whole.dropped.get(why, 0) + number for why, number in part.dropped.items()}
    whole.model = whole.model or part.model
    gravest = ("SUCCEEDED", "BLOCKED", "FAILED").index
    whole.status = part.status if is_first else max(whole.status, part.status, key=gravest)
