"""What is open on the current branch, and which of its reviews are running or missing."""

from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TypeVar

from githarness.errors import UsageError
from githarness.findings import RANK, Finding
from githarness.git import selectors
from githarness.git.change import Change
from githarness.git.remotes import BRANCHES, Remote, current_branch, default_tips, merge_base, shallow_commits
from githarness.git.repository import Repository
from githarness.pipeline.background import QueuedRun, RunQueue, WorkState
from githarness.pipeline.decisions import Dismissals, local_decisions
from githarness.pipeline.job import Job
from githarness.pipeline.model_review import ModelReview
from githarness.pipeline.tracking import History, Located, Tracker
from githarness.policy.model import POLICY_FILE
from githarness.report import wording
from githarness.report.model import BackgroundRun, FileResult, FindingsReport, Report
from githarness.review.coverage import Coverage
from githarness.state.runs import past_runs
from githarness.threads import in_background

T = TypeVar("T")

_NOT_REVIEWED = "no model has reviewed these edits"
_USUAL_DEFAULTS = ("main", "master")


@dataclass
class OpenFindings:
    job: Job  # the branch with its uncommitted edits
    report: FindingsReport
    edited: list[str]  # the ids of those whose code is no longer in the working tree

    @property
    def findings(self) -> list[Finding]:
        return self.report.findings

    def named(self, start: str) -> Finding:
        if finding := by_start(start, {finding.id: finding for finding in self.findings}):
            return finding
        local = local_decisions(self.job.change)
        team = local.for_team | {dismissal.id for dismissal in self.job.policy.dismissed}
        if id := by_start(start, {id: id for id in local.dismissed}):
            how = f"delete its entry from {POLICY_FILE}." if id in team else f"githarness dismiss {id} --undo"
            raise UsageError(f"{id} is dismissed. To open it again: {how}")
        raise UsageError(
            f"No open finding has an id that starts with `{start}`. `githarness findings` lists them."
        )


def by_start(start: str, by_id: dict[str, T]) -> T | None:
    """The one whose id starts so. Raises UsageError if there are several."""
    ids = sorted(id for id in by_id if start and id.startswith(start.lower()))
    if ids[1:]:
        raise UsageError(f"`{start}` starts several ids: {', '.join(ids)}. Type more of it.")
    return by_id[ids[0]] if ids else None


def open_findings(repository: Repository, *, worktree: bool = False) -> OpenFindings:
    """Those in the last commit, the index or the working tree. With `worktree`, only those in the working tree."""
    uncommitted = selectors.worktree(repository)
    view, head = uncommitted.repository, uncommitted.trusted
    base, start = _branch_start(view)
    job = Job.of(Change(view, base, uncommitted.head, "commit", head))
    # The queue is read first, or a review that ends in between would be neither running nor recorded.
    unfinished = RunQueue(repository.state_dir).unfinished()
    history = History.read(repository.state_dir)
    committed = Change(view, base, head or base, "commit", head)
    found = _own(job, Tracker(job.change, history.records), uncommitted.head, start)
    notes, edited = [], []
    if not worktree:
        on_disk = {located.reported.id for located in found}
        for change in (committed, _staged(repository, base)):
            if change:
                others = _own(job, Tracker(change, history.records), change.head, start)
                found = list({located.reported.id: located for located in [*others, *found]}.values())
        if edited := [located.reported.id for located in found if located.reported.id not in on_disk]:
            notes.append(
                f"Your uncommitted edits change the code of {wording.some_of(edited)}. Commit them to close it."
            )
    report = FindingsReport(run_id="", status="SUCCEEDED", findings=_in_order(found), notes=notes)
    branch = current_branch(repository) if unfinished else None
    own = [
        (queued, state)
        for queued, state in unfinished
        if (state == "running" and queued.was_made_on(repository.root, branch))
        or (
            any(queued.is_in(committed, tree) for tree in (committed.head, uncommitted.head))
            and not (start and queued.is_in(committed, start))
        )
    ]
    _add_reviews(report, replace(job, change=committed), history, own)
    for queued in RunQueue(repository.state_dir).all():
        if (result := agents_result(queued, committed, committed.head, uncommitted.head)) and result.proposal:
            report.proposal = replace(result.proposal, diff="")
    return OpenFindings(job, report, edited)


def open_on(repository: Repository, branch: str | None) -> list[Finding]:
    """The findings at the tip of a branch. With None, those in the working tree."""
    change = selectors.revision(repository, BRANCHES + branch) if branch else selectors.worktree(repository)
    tracker = Tracker(change, History.read(repository.state_dir).records)
    return _in_order(_own(Job.of(change), tracker, change.head, None))


def _branch_start(repository: Repository) -> tuple[str, str | None]:
    """What the current branch is compared with, and the commit whose findings are the default branch's to fix."""
    target, branch = selectors.usual_target(repository), current_branch(repository)
    head, start = repository.commit("HEAD"), target and merge_base(repository, target, "HEAD")
    if not (head and start):
        return repository.empty_tree, None
    if target in default_tips(repository):
        default = Remote.for_branch(repository, branch or "HEAD").default_branch
        return start, None if branch in ([default] if default else _USUAL_DEFAULTS) else start
    has_left = branch not in _USUAL_DEFAULTS if branch else start != head
    if has_left and any(repository.commit(BRANCHES + name) == target for name in _USUAL_DEFAULTS):
        return start, start
    # With nothing to say what is published, a branch answers for its last commit, and for every finding.
    if head in shallow_commits(repository):
        return head, None
    return repository.commit("HEAD^") or repository.empty_tree, None


def _staged(repository: Repository, base: str) -> Change | None:
    with suppress(UsageError):  # the index has conflicts
        return replace(selectors.staged(repository), base=base)
    return None


def _own(job: Job, tracker: Tracker, tree: str, start: str | None) -> list[Located]:
    """The tree's findings that are not dismissed, less those that the default branch already had."""
    dismissals, found = Dismissals(job), tracker.open_in(tree)
    found = [
        located for located in found if not dismissals.cover(located.reported, located.record.statement_id)
    ]
    merged = {located.reported.id for located in tracker.open_in(start)} if start and found else set()
    return [located for located in found if located.reported.id not in merged]


def _in_order(found: Sequence[Located]) -> list[Finding]:
    return sorted(
        (each.finding for each in found), key=lambda each: (-RANK[each.severity], each.path, each.line)
    )


def _add_reviews(
    report: FindingsReport, job: Job, history: History, own: Sequence[tuple[QueuedRun, WorkState]]
) -> None:
    change = job.change
    report.reviews = [_described(queued, state) for queued, state in own]
    waiting = {
        path
        for queued, state in own
        if state == "running" and queued.kind == "review"
        for path in queued.paths
    }
    failed = {path: queued.failure for queued, state in own if state != "running" for path in queued.paths}
    review, coverage = ModelReview.of(job), Coverage(history.steps)
    results = {
        file.path: FileResult(file.path, "reviewed")
        if coverage.covers(file, None)
        else FileResult(file.path, "checked", None if file.path in waiting else _NOT_REVIEWED)
        for file in review.files
    }
    results |= {path: FileResult(path, "failed", why) for path, why in failed.items()}
    report.files = list(results.values())
    if failed:
        report.status, report.reasons = "BLOCKED", ["model-failed"]
        report.notes.append(_how_to_make_up([queued for queued, state in own if state != "running"], change))
    elif waiting:
        report.status, report.reasons = "BLOCKED", ["unfinished"]
    if review.absence:
        report.notes.append(f"Only the built-in checks run here. {review.absence}")
    elif any(file.reason == _NOT_REVIEWED for file in report.files) and change.repository.commit(change.base):
        report.notes.append(f"To have a model review them: githarness review --base {change.base[:12]}")


def _how_to_make_up(missed: Sequence[QueuedRun], change: Change) -> str:
    found = (change.repository.commit_with_tree(queued.head) for queued in missed)
    commits = list(dict.fromkeys(commit[:12] for commit in found if commit)) or ["COMMIT"]
    first, last = commits[0], commits[-1]
    if first == last:
        command = f"githarness review {first}"
    elif change.repository.commit(f"{first}^"):
        command = f"githarness review {first}~..{last}"
    else:
        command = f"githarness review {first}; githarness review {first}..{last}"
    is_published = any(queued.is_in(change, change.base) for queued in missed)
    return f"{'To review those files' if is_published else 'A push will review those files. To do so now'}: {command}"


def _described(queued: QueuedRun, state: WorkState) -> BackgroundRun:
    reason = None if state == "running" else queued.failure
    started = datetime.fromtimestamp(queued.created, UTC).isoformat(timespec="seconds")
    return BackgroundRun(queued.kind, state, queued.paths, started, reason)


def agents_result(queued: QueuedRun, change: Change, tree: str, edited: str | None = None) -> Report | None:
    """What the agents made of a push that the tree holds, while their proposal is of use and undecided.

    `edited` is that tree with the uncommitted edits.
    """
    report = queued.report if queued.kind == "agents" else None
    if not (report and report.proposal and queued.is_in(change, tree)):
        return None
    runs = past_runs(change.repository.state_dir, report.run_id)
    is_decided = any(event["type"] == "proposal.decided" for run in runs for event in run.events)
    # The person may have been quicker to fix what the proposal is for.
    tried = {finding.id for finding in report.findings if finding.proof}
    records = [
        record for record in History.read(change.repository.state_dir).records if record.finding.id in tried
    ]
    return (
        None if is_decided or (records and not Tracker(change, records).open_in(edited or tree)) else report
    )


@dataclass
class News:
    """What a hook tells of earlier reviews."""

    unseen: list[Finding]  # open findings that nobody has been shown in full
    still_open: list[Finding]
    fixed: int
    failures: list[QueuedRun]
    agents: list[Report]


def start_for_news(repository: Repository) -> Future[str | None]:
    """Begin asking git where the branch starts, which `news_for` needs only once the checks have run."""
    return in_background(
        lambda: _branch_start(repository)[1] if History.exists(repository.state_dir) else None
    )


def news_for(job: Job, shown: Sequence[Finding], start: str | None) -> News:
    """How the change leaves the earlier findings. All of it, and `shown`, then counts as seen."""
    change, state_dir = job.change, job.change.repository.state_dir
    history, queue, reported = History.read(state_dir), RunQueue(state_dir), {finding.id for finding in shown}
    tracker = Tracker(change, history.records, quick=change.stage == "commit")
    before, after = (_own(job, tracker, tree, start) for tree in (change.base, change.head))
    earlier = [located for located in after if located.reported.id not in reported]
    open_now = {located.reported.id for located in tracker.open_in(change.head)}
    published = change.base if change.stage == "commit" else change.head
    failures = [
        queued
        for queued, state in queue.unfinished()
        if state != "running" and not queued.is_seen and queued.is_in(change, published)
    ]
    agents = {
        queued.id: result
        for queued in queue.all()
        if not queued.is_seen and (result := agents_result(queued, change, published))
    }
    queue.mark({*agents, *(queued.id for queued in failures)}, is_seen=True)
    mark_seen(change.repository, {located.reported.id for located in after})
    return News(
        _in_order([located for located in earlier if not located.record.is_seen]),
        [located.reported for located in earlier],
        sum(located.reported.id not in open_now for located in before),
        failures,
        list(agents.values()),
    )


def mark_seen(repository: Repository, ids: set[str]) -> None:
    records = History.read(repository.state_dir).records if ids else []
    if any(record.finding.id in ids and not record.is_seen for record in records):
        # If this cannot be written, the findings are only shown once more.
        with suppress(OSError), History.editing(repository.state_dir) as history:
            for record in history.records:
                record.is_seen |= record.finding.id in ids
