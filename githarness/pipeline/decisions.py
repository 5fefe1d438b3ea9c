"""Applying people's decisions to findings: dismissals and approvals."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from githarness.checks.protected_path import ProtectedEdit, protected_edits
from githarness.errors import UsageError
from githarness.findings import RANK, Finding, Severity
from githarness.git.change import Change, FileChange
from githarness.pipeline.job import Job
from githarness.policy.loading import parse_policy
from githarness.policy.model import POLICY_FILE
from githarness.prompt_library import library_in_repository
from githarness.report.model import Report
from githarness.review.code import statement_id
from githarness.settings import files_in, load_settings
from githarness.state.decisions import LocalDecisions


@dataclass(frozen=True)
class HostDecisions:
    """What people have decided on the code host."""

    approves: Callable[[Finding], bool] = lambda _: False
    dismissed: Mapping[str, Severity] = field(default_factory=dict)


def unapproved_edits(job: Job, files: Sequence[FileChange] | None = None) -> list[ProtectedEdit]:
    decisions = LocalDecisions(job.change.repository.state_dir) if job.trusts_clone else None
    return [
        edit
        for edit in protected_edits(files or job.change.files, job.loaded_policy, _prompt_folders(job))
        if not (decisions and decisions.approves(edit.path, edit.content, edit.replaced))
    ]


def local_decisions(change: Change) -> LocalDecisions:
    """The clone's decisions. One made for the team lasts while the policy on disk or in the change lists it."""
    repository, listed = change.repository, set[str]()
    decisions = LocalDecisions(repository.state_dir)
    readers = (files_in(repository.root), partial(repository.read_file, change.head))
    for read in readers if decisions.for_team else ():
        with suppress(UsageError):  # a broken policy is reported where it is loaded
            if content := read(POLICY_FILE):
                listed |= {dismissal.id for dismissal in parse_policy(content).dismissed}
    decisions.follow_policy(listed)
    return decisions


class Dismissals:
    """What has been dismissed in this clone, in the policy and on the code host."""

    def __init__(self, job: Job, on_host: Mapping[str, Severity] | None = None) -> None:
        self._change = job.change
        local = local_decisions(job.change).covered if job.trusts_clone else []
        team = [
            (id, each.severity) for each in job.policy.dismissed for id in (each.id, each.statement) if id
        ]
        self._ranks: dict[str | None, int] = {}
        for id, severity in (*local, *team, *(on_host or {}).items()):
            self._ranks[id] = max(RANK[severity], self._ranks.get(id, 0))

    def cover(self, finding: Finding, known_statement_id: str | None = None) -> bool:
        """Whether one names the finding or its statement, and was given for as grave a finding."""
        if not self._ranks or finding.rule == "protected-path":
            return False
        rank, change = RANK[finding.severity], self._change
        if self._ranks.get(finding.id, 0) >= rank:
            return True
        statement = known_statement_id or statement_id(finding, change.version_in(change.head, finding.path))
        return self._ranks.get(statement, 0) >= rank


def apply_decisions(job: Job, report: Report, host: HostDecisions) -> None:
    """Take dismissed and approved findings out of the report, and mark those that await approval."""
    dismissals, shown = Dismissals(job, host.dismissed), []
    for finding in report.findings:
        if dismissals.cover(finding):
            report.drop("dismissed")
            report.dismissed.append(finding)
        elif not needs_approval(job, finding):
            shown.append(finding)
        elif host.approves(finding) and not _breaks_githarness(finding):
            report.drop("approved")
        else:
            shown.append(replace(finding, needs_approval=True))
    report.findings = shown


def needs_approval(job: Job, finding: Finding) -> bool:
    return finding.needs_approval or (
        job.change.stage == "pr" and finding.rule in job.policy.review.approval_for
    )


def _breaks_githarness(finding: Finding) -> bool:
    return finding.rule == "protected-path" and finding.severity == "critical"


def _prompt_folders(job: Job) -> set[str]:
    """The prompt libraries that the settings in use name, and those before and after the change."""
    change, settings = job.change, [job.settings]
    if any(path.endswith((".md", ".toml")) for file in change.files for path in file.paths):
        for tree in (change.trusted, change.head):
            try:
                settings.append(load_settings(partial(change.repository.read_file, tree)))
            except UsageError:
                continue  # broken settings name no folder, and are reported where they are read
    return {folder for each in settings if (folder := library_in_repository(each))}
