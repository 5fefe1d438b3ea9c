"""Reviewing a pull request, or its commit in a merge queue: the one pipeline, with a host's state and decisions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from githarness.findings import Finding
from githarness.hosts.answers import Replies
from githarness.hosts.base import CodeHost, HostError
from githarness.hosts.decisions import (
    PullRequestDecisions,
    approval_key,
    ask_approval,
    may_write,
    read_decisions,
    snapshot_new_commands,
)
from githarness.hosts.gate_results import completed, gates_due
from githarness.hosts.publishing import WAIVABLE, Summary, mark_closed, post_review, post_summary
from githarness.hosts.state import Discussion, PullRequestState, StoredModelReview
from githarness.hosts.tracking import PullRequestCache
from githarness.pipeline.decisions import Dismissals, HostDecisions, needs_approval, unapproved_edits
from githarness.pipeline.job import Job
from githarness.pipeline.model_review import ModelReview
from githarness.pipeline.run import Run, running
from githarness.pipeline.sequence import Pipeline, run_pipeline
from githarness.policy.model import POLICY_FILE
from githarness.report.model import FileResult, GateResult, Report
from githarness.review.intent import Intent
from githarness.review.precedents import Precedent


@dataclass(frozen=True)
class Trigger:
    """Why this run takes place, and what it may do."""

    asks_model: bool = True  # if not, the run only judges what an earlier one stored
    model_opted_out: bool = False
    trusts_forks: bool = False  # whether a fork gets the model without being asked for
    comment_id: int | None = None  # the comment that started the run
    speaker: str | None = None  # whose comment or review started it
    gates: Sequence[GateResult] | None = None  # None while another job is still to report them
    precedents: Sequence[Precedent] = ()  # from earlier pull requests, newest first


@dataclass
class PullRequestResult:
    report: Report
    summary: Summary | None = None  # None if the run was interrupted or superseded
    posted: bool = False


def run_pull_request_review(job: Job, host: CodeHost, trigger: Trigger) -> PullRequestResult:
    with running(job.change, "pr") as run:
        pipeline = _PullRequestPipeline(job, run, host, trigger)
        run_pipeline(pipeline)
        if not pipeline.is_superseded:
            return pipeline.publish()
    return PullRequestResult(run.report)


def run_merge_queue_review(job: Job, host: CodeHost | None, gates: Sequence[GateResult] | None) -> Report:
    """Run the checks and gates again, under what was decided on the pull request in `host`, if it is known."""
    with running(job.change, "merge-group") as run:
        run_pipeline(_MergeQueuePipeline(job, run, ("checks", "gates", "model"), host=host, gates=gates))
    return run.report


class _PullRequestPipeline(Pipeline):
    def __init__(self, job: Job, run: Run, host: CodeHost, trigger: Trigger) -> None:
        super().__init__(job, run, ("checks", "gates", "model"))
        self.trigger, self.change, self.discussion = trigger, job.change, Discussion(host)
        pull = self.discussion.pull
        self.job = self.unapproved_job = replace(job, intent=Intent(pull.branch, pull.title, pull.body))
        self.state = self.discussion.state()
        self.cache = PullRequestCache(self.state, self.change)
        self.decisions = PullRequestDecisions()
        self.model_ran = False
        self.before_decisions: list[Finding] = []
        if (self.state.head, self.state.base) != (self.change.head, self.change.base):
            self.state.model = self.state.gates = None

    @property
    def is_superseded(self) -> bool:
        return self.discussion.pull.head != self.change.head or self.discussion.pull.is_closed

    def run_checks(self) -> None:
        if edit := _policy_edit(self.job):
            key = approval_key(edit, self.change)
            # The checks depend on the policy, and the stored state on them, so this asks on a copy.
            state = self.state.model_copy(deep=True)
            if key in self._decisions_on(state, [key]).approved_by:
                self.job = self.job.with_approved_policy()
        super().run_checks()
        self._read_decisions()

    def run_gates(self) -> None:
        """Take the results of the job that ran the gates, or else those stored for this head."""
        if self.trigger.gates is not None:
            self.state.gates = completed(self.unapproved_job, self.trigger.gates)
        self.report.gates = [] if self.state.gates is None else completed(self.job, self.state.gates)

    def ask_model(self) -> None:
        """Have the model review, or take its stored review of this head, or say why there is none."""
        if self.is_superseded:
            return
        self._learn_from_dismissals()
        review = ModelReview.of(self.job)
        if self.trigger.model_opted_out:
            ModelReview.of(self.job, "the workflow").run(self.run, self.cache)
        elif review.route and self._may_spend():
            self.approved = all(
                self._approver(finding) for finding in self.report.findings if finding.needs_approval
            )
            self.review_with(self.cache)
            self._store_model_review(review)
            self.model_ran = True
            # The model took time, in which people may have pushed or decided.
            self.discussion = Discussion(self.discussion.host)
            self._read_decisions()
        elif self.state.model:
            self._restore_model_review(self.state.model, review)
        elif self.discussion.pull.is_outsider:
            how = "This pull request's runs get no key; someone with write access can comment `/githarness review`."
            ModelReview(self.job, None, how).run(self.run, self.cache)
        else:
            self._report_missing_review(review)

    def host_decisions(self) -> HostDecisions:
        return HostDecisions(lambda finding: bool(self._approver(finding)), self.decisions.dismissed)

    def judge(self) -> bool:
        report, state, waiver = self.report, self.state, self.decisions.waiver
        if self.is_superseded:
            report.reasons = ["superseded"]
            report.notes = ["The pull request has a newer head, or is closed. Nothing was posted."]
            return False
        report.findings = self.cache.reconcile(report.findings)
        if self.is_within_limits:
            self.cache.save(report.findings, model_ran=self.model_ran, unchecked=self._crashed)
        state.head, state.base, state.usage = self.change.head, self.change.base, state.usage + report.usage
        self.before_decisions = list(report.findings)
        if waiver and WAIVABLE.intersection(report.reasons):
            report.reasons = [reason for reason in report.reasons if reason not in WAIVABLE]
            report.waived_by = waiver.author
        return super().judge()

    def publish(self) -> PullRequestResult:
        discussion, summary = self.discussion, self._summary()
        try:
            if self.trigger.asks_model:
                post_review(discussion, self.change, self.report.findings, self.state)
                mark_closed(discussion, self.state, summary.outcomes)
            post_summary(discussion, summary.comment())
        except HostError as error:
            if not discussion.pull.is_outsider:
                self.report.notes.append(
                    f"Could not comment, which takes `{discussion.host.write_permission}`. {error}"
                )
            return PullRequestResult(self.report, summary)
        if self.trigger.asks_model:
            self._reply()
        return PullRequestResult(self.report, summary, posted=True)

    def _reply(self) -> None:
        """This comes last, so that no answer delays the verdict or spends what the review needs."""
        opted_out = self.trigger.model_opted_out
        replies = Replies(self.job, self.run, self.discussion, self.state, self.before_decisions, opted_out)
        try:
            replies.post(self.trigger.comment_id)
        except HostError as error:
            self.report.notes.append(f"Could not reply to a comment; the next run tries again. {error}")

    def _summary(self) -> Summary:
        report, decisions = self.report, self.decisions
        lines, outcomes = [], {}
        still_open = {finding.id for finding in report.findings}
        for finding in self.before_decisions:
            if finding.id not in still_open:
                approver = self._approver(finding) if needs_approval(self.job, finding) else None
                who = approver or decisions.dismissed_by.get(finding.id, "The policy")
                outcomes[finding.id] = outcome = "approved" if approver else "dismissed"
                why = f" ({reason})" if (reason := decisions.reasons.get(finding.id)) else ""
                lines.append(f"{who} {outcome} `{finding.id}` in `{finding.path}`: {finding.title}{why}")
        lines += [
            f"The thread of `{id}` was edited, so it takes `/githarness dismiss {id}`."
            for id in decisions.edited
            if id in still_open
        ]
        if report.waived_by and (waiver := decisions.waiver):
            lines.append(f"{waiver.author} waived the missing model review of this head: {waiver.reason}")
        pending = [gate.id for gate in gates_due(self.job)] if self.state.gates is None else []
        discussion = self.discussion
        return Summary(
            report,
            self.state,
            lines + decisions.refusals,
            pending,
            discussion.pull.files_url,
            outcomes,
            decisions.precedents(self.state, discussion.pull.author),
            sum((answer.usage for answer in discussion.answers.values()), self.state.usage),
            discussion.host.comment_hint,
        )

    def _learn_from_dismissals(self) -> None:
        author = self.discussion.pull.author
        here = self.decisions.precedents(self.state, author)
        earlier = [precedent for precedent in self.trigger.precedents if precedent.author != author]
        self.job = replace(self.job, precedents=[*here, *earlier])
        # Those of earlier pull requests are not followed, since they leave the list by age.
        self.cache.follow_dismissals(
            Dismissals(self.job, self.decisions.dismissed).cover,
            [
                *(precedent.id for precedent in here),
                *(dismissal.id for dismissal in self.job.policy.dismissed),
            ],
            self.decisions.lapsed,
        )

    def _approver(self, finding: Finding) -> str | None:
        return self.decisions.approved_by.get(approval_key(finding, self.change))

    def _read_decisions(self) -> None:
        self.decisions = self._decisions_on(self.state, _approval_keys(self.job, self.report))

    def _decisions_on(self, state: PullRequestState, approval_keys: list[str]) -> PullRequestDecisions:
        ask_approval(self.discussion, state, self.change.head, approval_keys)
        snapshot_new_commands(self.discussion, state, self.trigger.comment_id)
        return read_decisions(self.discussion, state)

    def _may_spend(self) -> bool:
        trigger, discussion = self.trigger, self.discussion
        if self.state.model and trigger.speaker and not may_write(discussion, trigger.speaker):
            return False  # anyone can comment, and each retry of a failed review costs money
        is_trusted = not discussion.pull.is_outsider or trigger.trusts_forks or self.decisions.review_asked
        return trigger.asks_model and is_trusted

    def _report_missing_review(self, review: ModelReview) -> None:
        report, not_stored = self.report, "The review job stored no review of this head: see its log."
        ModelReview(self.job, None, review.absence if self.trigger.asks_model else not_stored).run(
            self.run, self.cache
        )
        if review.files:
            report.reasons.append("model-missing")
            report.files = [
                review.left_out.get(path) or FileResult(path, "failed", "No model reviewed it.")
                for path in self.change.by_path
            ]
            self._store_model_review(review)

    def _store_model_review(self, review: ModelReview) -> None:
        report, earlier = self.report, self.state.model
        self.state.model = StoredModelReview(
            reasons=list(report.reasons),
            notes=list(report.notes),
            failed=[
                file for file in report.files if file.state != "reviewed" and file.path not in review.left_out
            ],
            states="".join(file.state[0] for file in report.files),
            unverified=[
                self.cache.record_of(finding)
                for finding in report.findings
                if finding.evidence == "unverified"
            ],
            label=report.model or (earlier.label if earlier else None),
            overview=report.overview,
        )

    def _restore_model_review(self, stored: StoredModelReview, review: ModelReview) -> None:
        report, known = self.report, review.left_out | {file.path: file for file in stored.failed}
        report.files = [
            known.get(file.path) or stored.unlisted(file.path, index)
            for index, file in enumerate(self.change.files)
        ]
        report.reasons += stored.reasons
        report.notes += stored.notes
        report.model, report.overview = stored.label, stored.overview
        unverified = filter(None, map(self.cache.finding_of, stored.unverified))
        report.findings += [replace(finding, evidence="unverified") for finding in unverified]


@dataclass(kw_only=True)
class _MergeQueuePipeline(Pipeline):
    host: CodeHost | None
    gates: Sequence[GateResult] | None

    def run_checks(self) -> None:
        super().run_checks()
        edit = _policy_edit(self.job)
        if edit and self.host_decisions().approves(edit):
            self.job = self.job.with_approved_policy()
            self.report.findings, self.report.reasons, self.report.notes = [], [], []
            self.is_within_limits = True
            super().run_checks()

    def run_gates(self) -> None:
        self.report.gates = [] if self.gates is None else completed(self.job, self.gates)

    def ask_model(self) -> None:
        self.report.notes.append("In a merge queue no model runs: it reviewed the pull request.")

    def host_decisions(self) -> HostDecisions:
        if not self.host or not self.report.findings:
            return HostDecisions()
        job, discussion = self.job, Discussion(self.host)
        state = discussion.state()
        # A fork's runs store nothing, but an approving review of its last head covers all of it.
        asked = state.asked_approval.setdefault(discussion.pull.head, _approval_keys(job, self.report))
        decisions = read_decisions(discussion, state)
        return HostDecisions(
            lambda finding: decisions.approves_place(approval_key(finding, job.change), asked),
            decisions.dismissed,
        )


def _policy_edit(job: Job) -> Finding | None:
    """The finding whose approval puts the change's own policy in force."""
    edits = unapproved_edits(job) if job.loaded_policy.source == "edited" else []
    return next((edit.finding for edit in edits if edit.path == POLICY_FILE), None)


def _approval_keys(job: Job, report: Report) -> list[str]:
    return [approval_key(finding, job.change) for finding in report.findings if needs_approval(job, finding)]
