"""The runs that webhooks start: the Action's review of a pull request or a merge group, under a check run."""

from dataclasses import replace

from githarness.errors import UsageError
from githarness.gates.sandboxed import run_gate_in_sandbox
from githarness.git.remotes import Fetcher
from githarness.git.repository import GitError
from githarness.hosts.base import Json
from githarness.hosts.gate_results import decode, encode, gates_due
from githarness.hosts.github.action import review_merge_group, review_pull_request, with_entries_ahead
from githarness.hosts.github.host import GitHubHost, is_outsider
from githarness.hosts.review import Trigger
from githarness.hosts.state import Discussion
from githarness.pipeline.events import GateFinished
from githarness.pipeline.job import Job
from githarness.pipeline.run import record_event
from githarness.processes import interruptible
from githarness.report import markdown
from githarness.report.model import GateResult, Reason, Report, Status
from githarness.secrets import mask
from githarness.server.db import findings, precedents
from githarness.server.db.queue import MOST_ATTEMPTS, RunResult
from githarness.server.db.schema import RunRow, storable
from githarness.server.worker import github_app
from githarness.server.worker.attempt import Attempt, job_for
from githarness.server.worker.github_app import CheckRun, installation_on
from githarness.state.runs import RunRecord
from githarness.workspace.sandbox import find_sandbox

_NO_SANDBOX = "It runs the pull request's code, and this worker has no sandbox. Install bubblewrap there."


def review(attempt: Attempt) -> RunResult:
    if attempt.run.head:  # Recorded before any request, since GitHub may never answer.
        with attempt.database.begin() as session:
            github_app.mark_pending(session, attempt.run, attempt.run.head)
    return _CheckedReview(attempt).execute()


class _CheckedReview:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt, self.config, self.run = attempt, attempt.config, attempt.run
        self.app = installation_on(self.config, self.run.repository)

    def execute(self) -> RunResult:
        # Deliveries come late and out of order, so GitHub is asked what there is to review now.
        pull = self.app.api.get(f"pulls/{self.run.number}") if self.run.number else None
        if pull:
            with self.attempt.database.begin() as session:
                findings.set_closed(session, self.run.repository, pull["number"], pull["state"] == "closed")
        if pull and pull["state"] == "closed":
            return self._without_review("CANCELED", "superseded", "The pull request is closed.")[0]
        head = pull["head"]["sha"] if pull else self.run.head
        with self.attempt.database.begin() as session:
            row = session.get_one(RunRow, self.run.id)
            row.head = head
            if pull:
                row.title = storable(mask(pull["title"]))
                row.author = self.run.author = (pull["user"] or {}).get("login")
            github_app.mark_pending(session, self.run, str(head))
        check = CheckRun(self.app, self.run, str(head))
        try:
            run_result, page = self._review(pull, str(head))
        except KeyboardInterrupt:
            run_result, page = self._without_review("CANCELED", "interrupted", "The run was canceled.")
        except (GitError, OSError) as error:
            if self.run.attempts < MOST_ATTEMPTS:
                raise OSError(mask(str(error))) from None
            run_result, page = self._without_review("BLOCKED", "error", str(error))
        except UsageError as error:
            run_result, page = self._without_review("BLOCKED", "error", str(error))
        # An interruption that nobody asked for is a worker shutting down: the next one finishes the check.
        if run_result.report.reasons != ["interrupted"] or self._is_canceled():
            check.finish(self.app, run_result.report.status, page)
            with self.attempt.database.begin() as session:
                github_app.mark_finished(session, self.run, str(head))
        return run_result

    def _review(self, pull: Json | None, head: str) -> tuple[RunResult, str]:
        payload, pool = self.run.payload, "forks" if pull and is_outsider(pull) else "team"
        with self.attempt.clone(pool) as clone:
            remote = Fetcher(clone, self.config.github_url, self.app.token)
            base = (remote.tip(pull["base"]["ref"]) or pull["base"]["sha"]) if pull else payload["base"]
            job = job_for(clone, remote, base, head)
            if pull is None:
                job = with_entries_ahead(job, remote, payload["ref"])
            gates = self._gates(job)
            if pull is None:
                report = review_merge_group(job, self.app.api, payload["ref"], gates)
                return RunResult(report), markdown.render(report)
            with self.attempt.database.begin() as session:
                earlier = precedents.earlier(session, self.run.repository, pull["number"])
            trigger = Trigger(
                comment_id=payload.get("comment"),
                speaker=payload.get("speaker"),
                gates=gates,
                precedents=earlier,
            )
            result = review_pull_request(job, self.app.api, pull["number"], trigger)
        if result.summary is None:
            report = replace(result.report, status="CANCELED")
            return RunResult(report), markdown.render(report)
        if not result.posted:
            raise OSError("The review was not posted. The App needs `Pull requests: write`.")
        with self.attempt.database.begin() as session:
            precedents.replace(session, self.run.repository, pull["number"], result.summary.precedents)
        return RunResult(result.report, dict(result.summary.outcomes)), result.summary.page(60_000)

    def _gates(self, job: Job) -> list[GateResult] | None:
        """Run the gates that are due. Return None if an earlier run stored their results for this change."""
        if not gates_due(job):
            return []
        if self.run.number and not self.run.payload.get("again"):
            state = Discussion(GitHubHost(self.app.api, self.run.number)).state()
            is_same = (state.head, state.base) == (job.change.head, job.change.base)
            if is_same and {gate.id for gate in state.gates or ()} == {gate.id for gate in gates_due(job)}:
                return None
        results = _run_gates_in_sandbox(job)
        self.app = installation_on(self.config, self.run.repository)  # gates can outlast a token
        return results

    def _is_canceled(self) -> bool:
        with self.attempt.database.begin() as session:
            return bool(session.get_one(RunRow, self.run.id).cancel_reason)

    def _without_review(self, status: Status, reason: Reason, note: str) -> tuple[RunResult, str]:
        report = Report(run_id=self.run.id, status=status, reasons=[reason], notes=[mask(note)])
        return RunResult(report), markdown.render(report)


def _run_gates_in_sandbox(job: Job) -> list[GateResult]:
    change, due, results = job.change, gates_due(job), []
    if not due:
        return []
    sandbox, keys = find_sandbox(job.settings), list(filter(None, [job.settings.models.api_key_env]))
    record = RunRecord(change.repository.state_dir, "gates", base=change.base, head=change.head)
    with interruptible():
        for gate in due:
            results.append(
                run_gate_in_sandbox(
                    change.repository,
                    change.head,
                    gate,
                    sandbox=sandbox,
                    key_variables=keys,
                    base=change.base,
                )
                if sandbox
                else GateResult(id=gate.id, status="blocked", attempts=0, reason=_NO_SANDBOX)
            )
            record_event(record, GateFinished(results[-1]))
    return decode(encode(change.head, results), change.head)  # cut to what a comment can hold
