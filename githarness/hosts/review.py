"""Reviewing a pull request: the same engine as a commit's, with the conversation as its memory."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from githarness.findings import Finding
from githarness.hosts.decisions import Decided, approval_key, ask_approval, bind_new_commands, decided_on
from githarness.hosts.gate_results import completed, gates_due
from githarness.hosts.github.api import Api, ApiError, Json
from githarness.hosts.github.host import Conversation, author_of
from githarness.hosts.publishing import mark_fixed, post_review, post_summary
from githarness.hosts.state import ModelPart, State
from githarness.hosts.summary import WAIVABLE, Summary, summary_of
from githarness.hosts.tracking import PullRequestCache
from githarness.pipeline.decisions import HostDecisions, needs_approval
from githarness.pipeline.job import Job
from githarness.pipeline.model_review import ModelReview
from githarness.pipeline.run import Run, running
from githarness.pipeline.sequence import Pipeline, Step, run_pipeline
from githarness.report.model import FileResult, GateResult, Report


@dataclass(frozen=True)
class Trigger:
    """Why this run takes place, and what it may do."""

    asks_model: bool = True  # False: only judge what an earlier run stored
    model_opted_out: bool = False
    trusts_forks: bool = False  # whether a fork gets the model without being asked for
    trigger: int | None = None  # the comment that started the run
    speaker: str | None = None  # whose comment or review started it
    gates: Sequence[GateResult] | None = None  # None: another job is still to report them


@dataclass
class PullRequestResult:
    report: Report
    summary: Summary | None = None
    posted: bool = False


def is_outsider(pull: Json) -> bool:
    """Whose runs get no secrets."""
    head, base = ((pull[side].get("repo") or {}).get("full_name") for side in ("head", "base"))
    return head != base or author_of(pull) == "dependabot[bot]"


def review_pull_request(job: Job, api: Api, number: int, occasion: Trigger) -> PullRequestResult:
    with running(job.change, "pr") as run:
        return _PullRequestPipeline(job, run, Conversation(api, number), occasion).conduct()
    return PullRequestResult(run.report)


class _PullRequestPipeline(Pipeline):
    def __init__(self, job: Job, run: Run, conversation: Conversation, occasion: Trigger) -> None:
        super().__init__(job, run, ("checks", "gates", "model"))
        self.conversation, self.occasion, self.change = conversation, occasion, job.change
        self.model_ran, self.reported = False, list[Finding]()
        self.state: State = conversation.state()
        self.shown_head = self.state.head
        self.tracker = PullRequestCache(self.state, self.change)
        if (self.state.head, self.state.base) != (self.change.head, self.change.base):
            self.state.model = self.state.gates = None

    def run_checks(self) -> None:
        super().run_checks()
        self.decided = self._decisions()

    def ask_model(self) -> None:
        self.model_ran = not self._is_superseded() and self._model_part(self.decided)
        if self.model_ran:
            # The model took time, in which people may have pushed or decided.
            self.conversation = Conversation(self.conversation.api, self.conversation.number)
            self.decided = self._decisions()

    def host_decisions(self) -> HostDecisions:
        return HostDecisions(lambda each: self._key(each) in self.decided.approved_by, self.decided.dismissed)

    def judge(self) -> bool:
        report, state, waiver = self.report, self.state, self.decided.waiver
        if self._is_superseded():
            report.reasons = ["superseded"]
            report.notes = ["The pull request has a newer head, or is closed. Nothing was posted."]
            return False
        report.findings = self.tracker.reconcile(report.findings)
        if self.is_within_limits:
            self.tracker.save(report.findings, model_ran=self.model_ran)
        state.head, state.base, state.usage = self.change.head, self.change.base, state.usage + report.usage
        self.reported = list(report.findings)
        if waiver and WAIVABLE.intersection(report.reasons):
            report.reasons = [reason for reason in report.reasons if reason not in WAIVABLE]
            report.waived_by = waiver.author
        return super().judge()

    def conduct(self) -> PullRequestResult:
        run_pipeline(self)
        report, state, decided, reported = self.report, self.state, self.decided, self.reported
        if self._is_superseded():
            return PullRequestResult(report)
        pending = [gate.id for gate in gates_due(self.job)] if state.gates is None else []
        approvers = {
            each.id: decided.approved_by.get(self._key(each))
            for each in reported
            if needs_approval(self.job, each)
        }
        url = (self.conversation.pull["base"].get("repo") or {}).get("html_url")
        summary = summary_of(report, state, decided, reported, approvers, pending, url)
        return PullRequestResult(report, summary, self._publish(summary))

    def _is_superseded(self) -> bool:
        pull = self.conversation.pull
        return bool(pull["head"]["sha"] != self.change.head or pull.get("state") == "closed")

    def _key(self, finding: Finding) -> str:
        return approval_key(finding, self.change)

    def _decisions(self) -> Decided:
        asked = [self._key(each) for each in self.report.findings if needs_approval(self.job, each)]
        ask_approval(self.conversation, self.state, self.change.head, asked)
        bind_new_commands(self.conversation, self.state, self.shown_head, self.occasion.trigger)
        return decided_on(self.conversation, self.state)

    def _model_part(self, decided: Decided) -> bool:
        """Fill in the model's part of the report, and say whether the model was open to this run."""
        occasion, report, outsider = self.occasion, self.report, is_outsider(self.conversation.pull)
        model_pass = ModelReview.of(self.job)
        if occasion.model_opted_out:
            ModelReview.of(self.job, "the workflow").run(self.run, self.tracker)
        elif model_pass.route and self._may_spend(decided):
            self.approved = all(
                self._key(each) in decided.approved_by for each in report.findings if each.needs_approval
            )
            self.review_with(self.tracker)
            self._store_model_part(model_pass)
            return True
        elif self.state.model:
            self._restore_model_part(self.state.model, model_pass)
        elif outsider:
            how = "This pull request's runs get no key; someone with write access can comment `/githarness review`."
            ModelReview(self.job, None, how).run(self.run, self.tracker)
        else:
            absence = (
                model_pass.absence
                if occasion.asks_model
                else "The review job stored no review of this head: see its log."
            )
            ModelReview(self.job, None, absence).run(self.run, self.tracker)
            if model_pass.files:
                report.reasons.append("model-missing")
                report.files = [
                    replace(each, state="failed", reason="No model reviewed it.")
                    if each.path not in model_pass.left_out
                    else each
                    for each in report.files
                ]
                self._store_model_part(model_pass)
        return False

    def _may_spend(self, decided: Decided) -> bool:
        occasion, conversation = self.occasion, self.conversation
        if self.state.model and occasion.speaker and not conversation.may_write(occasion.speaker):
            return False  # anyone can comment, and each retry of a failed review costs money
        is_open = not is_outsider(conversation.pull) or occasion.trusts_forks or decided.review_asked
        return occasion.asks_model and is_open

    def _store_model_part(self, model_pass: ModelReview) -> None:
        report, earlier = self.report, self.state.model
        self.state.model = ModelPart(
            reasons=list(report.reasons),
            notes=list(report.notes),
            failed=[
                each
                for each in report.files
                if each.state != "reviewed" and each.path not in model_pass.left_out
            ],
            unverified=[
                self.tracker.record_of(each) for each in report.findings if each.evidence == "unverified"
            ],
            label=report.model or (earlier.label if earlier else None),
        )

    def _restore_model_part(self, part: ModelPart, model_pass: ModelReview) -> None:
        report, known = self.report, model_pass.left_out | {each.path: each for each in part.failed}
        report.files = [
            known.get(file.path) or FileResult(file.path, "reviewed") for file in self.change.files
        ]
        report.reasons += part.reasons
        report.notes += part.notes
        report.model = part.label
        unverified = filter(None, map(self.tracker.finding_of, part.unverified))
        report.findings += [replace(each, evidence="unverified") for each in unverified]

    def run_gates(self) -> None:
        """Take the results of the job that ran the gates."""
        if self.occasion.gates is not None:
            self.state.gates = completed(self.job, self.occasion.gates)
        self.report.gates = list(self.state.gates or [])

    def _publish(self, summary: Summary) -> bool:
        try:
            if self.occasion.asks_model:
                post_review(self.conversation, self.change, self.report.findings, self.state)
                mark_fixed(self.conversation, self.state)
            post_summary(self.conversation, summary.comment())
        except ApiError as error:
            if not is_outsider(self.conversation.pull):
                self.report.notes.append(f"Could not comment, which takes `pull-requests: write`. {error}")
            return False
        return True


@dataclass(kw_only=True)
class _MergeGroupPipeline(Pipeline):
    api: Api
    head_ref: str
    gates: Sequence[GateResult] | None

    def run_gates(self) -> None:
        self.report.gates = [] if self.gates is None else completed(self.job, self.gates)

    def ask_model(self) -> None:
        self.report.notes.append("In a merge queue no model runs: it reviewed the pull request.")

    def host_decisions(self) -> HostDecisions:
        job, findings = self.job, self.report.findings
        # Each entry of the queue is built on the one before it, so it adds only the pull request in its name.
        numbers = re.findall(r"/pr-(\d+)-[0-9a-f]+$", self.head_ref)
        if not numbers or not findings:
            return HostDecisions()
        conversation = Conversation(self.api, int(numbers[0]))
        state = conversation.state()
        # A fork's runs store nothing, but an approving review of its last head covers all of it.
        keys = [approval_key(each, job.change) for each in findings if needs_approval(job, each)]
        asked = state.asked_approval.setdefault(conversation.pull["head"]["sha"], keys)
        decided = decided_on(conversation, state)
        return HostDecisions(
            lambda finding: bool(decided.approver_of_place(approval_key(finding, job.change), asked)),
            decided.dismissed,
        )


def review_merge_group(job: Job, api: Api, head_ref: str, gates: Sequence[GateResult] | None) -> Report:
    with running(job.change, "merge-group") as run:
        steps: tuple[Step, ...] = ("checks", "gates", "model")
        run_pipeline(_MergeGroupPipeline(job, run, steps, api=api, head_ref=head_ref, gates=gates))
    return run.report
