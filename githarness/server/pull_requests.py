"""The runs that webhooks start: the Action's review of a pull request or a merge group, under a check run."""

from dataclasses import replace

from githarness.errors import UsageError
from githarness.git.remotes import Fetcher
from githarness.git.repository import GitError
from githarness.hosts.gate_results import gates_due
from githarness.hosts.github.api import Json
from githarness.hosts.github.host import Conversation
from githarness.hosts.review import Trigger, is_outsider, review_merge_group, review_pull_request
from githarness.pipeline.job import Job
from githarness.report import markdown
from githarness.report.model import GateResult, Report, Status
from githarness.secrets import mask
from githarness.server import open_checks
from githarness.server.attempt import Attempt
from githarness.server.check_run import CheckRun
from githarness.server.clones import job_for
from githarness.server.gates import confined_gates
from githarness.server.installation import installation_on
from githarness.server.jobs import MOST_ATTEMPTS
from githarness.server.results import Outcome, storable
from githarness.server.schema import Run


def review(attempt: Attempt) -> Outcome:
    if attempt.run.head:  # before GitHub is asked anything, since it may never answer
        with attempt.database.begin() as session:
            open_checks.owe(session, attempt.run, attempt.run.head)
    return _Review(attempt).conduct()


class _Review:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt, self.config, self.run = attempt, attempt.config, attempt.run
        self.app = installation_on(self.config, self.run.repository)

    def conduct(self) -> Outcome:
        # Deliveries come late and out of order, so GitHub is asked what there is to review now.
        pull = self.app.api.get(f"pulls/{self.run.number}") if self.run.number else None
        if pull and pull["state"] == "closed":
            return self._without_review("CANCELED", "superseded", "The pull request is closed.")[0]
        head = pull["head"]["sha"] if pull else self.run.head
        with self.attempt.database.begin() as session:
            row = session.get_one(Run, self.run.id)
            row.head, row.title = head, storable(mask(pull["title"])) if pull else row.title
            open_checks.owe(session, self.run, str(head))
        check = CheckRun(self.app, self.run, str(head))
        try:
            outcome, page = self._review(pull, str(head))
        except KeyboardInterrupt:
            outcome, page = self._without_review("CANCELED", "interrupted", "The run was canceled.")
        except (GitError, OSError) as error:
            if self.run.attempts < MOST_ATTEMPTS:
                raise OSError(mask(str(error))) from None
            outcome, page = self._without_review("BLOCKED", "error", str(error))
        except UsageError as error:
            outcome, page = self._without_review("BLOCKED", "error", str(error))
        # An interruption that nobody asked for is a worker shutting down: the next one finishes the check.
        if outcome.report.reasons != ["interrupted"] or self._is_canceled():
            check.finish(self.app, outcome.report.status, page)
            with self.attempt.database.begin() as session:
                open_checks.settle(session, self.run, str(head))
        return outcome

    def _review(self, pull: Json | None, head: str) -> tuple[Outcome, str]:
        payload, pool = self.run.payload, "forks" if pull and is_outsider(pull) else "team"
        with self.attempt.clone(pool) as clone:
            remote = Fetcher(clone, self.config.github_url, self.app.token)
            base = (remote.tip(pull["base"]["ref"]) or pull["base"]["sha"]) if pull else payload["base"]
            job = job_for(clone, remote, base, head)
            gates = self._gates(job)
            if pull is None:
                report = review_merge_group(job, self.app.api, payload["ref"], gates)
                return Outcome(report), markdown.render(report)
            occasion = Trigger(trigger=payload.get("comment"), speaker=payload.get("speaker"), gates=gates)
            result = review_pull_request(job, self.app.api, pull["number"], occasion)
        if result.summary is None:
            report = replace(result.report, status="CANCELED")
            return Outcome(report), markdown.render(report)
        if not result.posted:
            raise OSError("The review was not posted. The App needs `Pull requests: write`.")
        return Outcome(result.report, dict(result.summary.outcomes)), result.summary.page(60_000)

    def _gates(self, job: Job) -> list[GateResult] | None:
        """None keeps the results that an earlier run stored for this change."""
        if not gates_due(job):
            return []
        if self.run.number and not self.run.payload.get("again"):
            state = Conversation(self.app.api, self.run.number).state()
            is_same = (state.head, state.base) == (job.change.head, job.change.base)
            if is_same and {each.id for each in state.gates or ()} == {each.id for each in gates_due(job)}:
                return None
        results = confined_gates(job)
        self.app = installation_on(self.config, self.run.repository)  # gates can outlast a token
        return results

    def _is_canceled(self) -> bool:
        with self.attempt.database.begin() as session:
            return bool(session.get_one(Run, self.run.id).cancel_reason)

    def _without_review(self, status: Status, reason: str, note: str) -> tuple[Outcome, str]:
        report = Report(run_id=self.run.id, status=status, reasons=[reason], notes=[mask(note)])
        return Outcome(report), markdown.render(report)
