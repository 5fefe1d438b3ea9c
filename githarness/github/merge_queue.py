"""A merge queue's commit: the built-in checks and gates again, under what was decided on its pull requests."""

import re
from collections.abc import Sequence

from githarness.findings import Finding
from githarness.github.api import Api
from githarness.github.conversation import Conversation
from githarness.github.decisions import approval_key, decided_on
from githarness.github.gate_results import completed
from githarness.report.model import FileResult, GateResult, Report
from githarness.workflows.job import Job
from githarness.workflows.judgement import apply_decisions, needs_approval
from githarness.workflows.review import run_checks
from githarness.workflows.run import running
from githarness.workflows.verdict import decide


def review_merge_group(job: Job, api: Api, head_ref: str, gates: Sequence[GateResult] | None) -> Report:
    # Each entry of the queue is built on the one before it, so it adds only the pull request in its name.
    numbers = re.findall(r"/pr-(\d+)-[0-9a-f]+$", head_ref)
    with running(job.change, "merge-group") as run:
        report = run.report
        if run_checks(job, run):
            report.files = [FileResult(file.path, "checked") for file in job.change.files]
            report.notes.append("In a merge queue no model runs: it reviewed the pull request.")
        if numbers and report.findings:
            conversation = Conversation(api, int(numbers[0]))
            state = conversation.state()
            # A fork's runs store nothing, but an approving review of its last head covers all of it.
            keys = [approval_key(each, job.change) for each in report.findings if needs_approval(job, each)]
            asked = state.asked_approval.setdefault(conversation.pull["head"]["sha"], keys)
            decided = decided_on(conversation, state)

            def approves(finding: Finding) -> bool:
                return bool(decided.approver_of_place(approval_key(finding, job.change), asked))

            apply_decisions(job, report, approves=approves, dismissed=decided.dismissed)
        else:
            apply_decisions(job, report, approves=lambda _: False, dismissed={})
        report.gates = [] if gates is None else completed(job, gates)
        decide(job, report)
    return run.report
