"""A pull request's title and description, from the branch and its last judged push. No model is asked."""

import re
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from githarness.errors import UsageError
from githarness.findings import Finding
from githarness.git import selectors
from githarness.git.change import Change
from githarness.git.history import commits_in, messages
from githarness.git.remotes import BRANCHES, Remote, current_branch
from githarness.git.repository import Repository
from githarness.pipeline.decisions import local_decisions
from githarness.policy.comparison import loosenings
from githarness.policy.loading import parse_policy
from githarness.policy.model import POLICY_FILE, Policy
from githarness.report import wording
from githarness.report.markdown import fill
from githarness.report.model import GateResult, Report
from githarness.report.pr_template import filled_in, without_instructions
from githarness.review.overview import overview_of_branch
from githarness.secrets import mask
from githarness.state.store import Store
from githarness.text import collapse_whitespace, printable, shorten, split_lines

_KIND = "pushes-v1"  # a new layout takes a new name

PushRecord = dict[str, Any]
_LONGEST_TITLE = 200
_TEMPLATE = re.compile(r"(?i)(\.github/|docs/)?pull_request_template(\.md|\.txt)?")
_TRAILER = re.compile(r"(?im)^([\w-]+-by|change-id): .*$")


def save_push_record(change: Change, report: Report) -> None:
    """Store a push's findings and gates. Notes and output stay out, since they speak of this machine."""
    evidence = {
        "headline": wording.headline(report),
        "coverage": wording.coverage(report),
        "by_model": any(file.state == "reviewed" for file in report.files),
        "gates": [asdict(replace(gate, output="", reason=mask(gate.reason or ""))) for gate in report.gates],
        "findings": list(map(_stored, report.findings)),
        "dismissed": list(map(_stored, report.dismissed)),
    }
    Store(change.repository.state_dir, _KIND).put(change.head, evidence)


def note_reproduced(change: Change, ids: Container[str]) -> None:
    """Add to a push's record what the agents have shown since."""
    store = Store(change.repository.state_dir, _KIND)
    if record := store.get(change.head):
        for finding in record["findings"]:
            finding["evidence"] = "reproduced" if finding["id"] in ids else finding["evidence"]
        store.put(change.head, record)


def _stored(finding: Finding) -> dict[str, Any]:
    return {
        "id": finding.id,
        "severity": finding.severity,
        "title": finding.title,
        "path": mask(finding.path),
        "line": finding.line,
        "evidence": finding.evidence,
        "code": finding.excerpt.code if finding.excerpt and not finding.excerpt.removed else (),
    }


def push_record_for(change: Change, commits: Iterable[str]) -> PushRecord | None:
    """The record of the push of `change.head`, with the findings of earlier pushes whose code is still there.

    A push is judged by what it adds, so the last one alone would leave those out.
    """
    store = Store(change.repository.state_dir, _KIND)
    last: PushRecord | None = store.get(change.head)
    if last is None:
        return None
    findings = {finding["id"]: finding for finding in _all_in(last)}
    for earlier in filter(None, map(store.get, commits)):
        for finding in _all_in(earlier):
            if finding["id"] not in findings and (line := _line_now(change, finding)):
                findings[finding["id"]] = finding | {"line": line}
    local = local_decisions(change)
    reasons = {
        dismissal.id: mask(dismissal.reason) for dismissal in _policy_in(change, change.trusted).dismissed
    }
    reasons |= {id: local.reasons[id] for id in local.dismissed}
    # The policy dismisses only up to a severity, so what the push left open stays open.
    graver = {finding["id"] for finding in last["findings"]} - local.dismissed.keys()
    dismissed = findings.keys() & reasons.keys() - graver
    return last | {
        "findings": [finding for id, finding in findings.items() if id not in dismissed],
        "dismissed": [
            finding | {"reason": reasons[id]} for id, finding in findings.items() if id in dismissed
        ],
    }


def _all_in(record: PushRecord) -> list[dict[str, Any]]:
    return [*record["findings"], *record.get("dismissed", ())]


def _policy_in(change: Change, tree: str | None) -> Policy:
    """A policy that is missing or broken counts as the defaults. The hooks report a broken one."""
    with suppress(UsageError):
        if content := change.repository.read_file(tree, POLICY_FILE):
            return parse_policy(content)
    return Policy.model_construct()


def _line_now(change: Change, finding: dict[str, Any]) -> int | None:
    version, code = change.version_in(change.head, finding["path"]), finding["code"]
    lines = version.lines if version and code else []
    starts = (index + 1 for index in range(len(lines)) if lines[index : index + len(code)] == code)
    return min(starts, key=lambda line: abs(line - finding["line"]), default=None)


class CommitMessage(NamedTuple):
    id: str
    subject: str
    paragraphs: list[str]


@dataclass(frozen=True)
class Draft:
    remote: Remote
    branch: str
    base: str
    head: str
    title: str
    body: str


def draft_for(repository: Repository, branch: str | None, base: str | None) -> Draft:
    branch = branch or current_branch(repository)
    if not branch:
        raise UsageError("No branch is checked out. Name one: `githarness draft BRANCH`.")
    remote = Remote.for_branch(repository, branch)
    head = repository.commit(BRANCHES + branch) or remote.tips.get(branch)
    if not head:
        raise UsageError(f"There is no branch `{branch}` with a commit. Check its spelling.")
    base = base or remote.default_branch
    if not base or base not in remote.tips:
        missing = f"branch `{base}`" if base else "default branch"
        raise UsageError(f"The remote's {missing} is not known here. Fetch it, or name another with --base.")
    if base == branch:
        raise UsageError(f"`{branch}` is the branch to merge into. Switch to another, or name one.")
    change = selectors.branch(repository, remote.tips[base], head)
    commits = _commits(repository, f"{remote.tips[base]}..{head}")
    if not commits:
        raise UsageError(f"`{branch}` has no commit that `{base}` lacks, so there is nothing to propose.")
    title = shorten(printable(commits[0].subject or branch), _LONGEST_TITLE)
    template = without_instructions(_own_template(change, remote.default_tip or change.base))
    body = filled_in(template, _sections(change, commits))
    return Draft(remote, branch, base, head, title, "\n".join(map(printable, split_lines(body))))


def _commits(repository: Repository, span: str) -> list[CommitMessage]:
    commits = []
    for commit, message in messages(repository, "--reverse", "--topo-order", span):
        subject, _, rest = mask(message).partition("\n")
        # An item of a list is a paragraph of its own.
        paragraphs = map(collapse_whitespace, re.split(r"\n\s*\n|\n(?=[-*] )", _TRAILER.sub("", rest)))
        commits.append(CommitMessage(commit, collapse_whitespace(subject), list(filter(None, paragraphs))))
    return commits


def _sections(change: Change, commits: list[CommitMessage]) -> dict[str, str]:
    on_branch = commits_in(change.repository, f"{change.trusted}..{change.head}")
    evidence = push_record_for(change, on_branch)
    values = {
        "commits": commits,
        "files": change.files,
        "overview": overview_of_branch(change, on_branch),
        "loosened": loosenings(_policy_in(change, change.base), _policy_in(change, change.head)),
        "mask": mask,
        "head": change.head[:10],
        "evidence": evidence,
        "gates": [GateResult(**gate) for gate in evidence["gates"]] if evidence else [],
    }
    return {name: fill("pr_draft.md.j2", section=name, **values) for name in ("summary", "gates", "findings")}


def _own_template(change: Change, commit: str) -> str:
    """GitHub takes it from the default branch, and looks in `.github/` first."""
    found = change.versions_in(commit, lambda path: bool(_TEMPLATE.fullmatch(path)))
    first = min(found, key=lambda version: (version.path[0] != ".", "/" in version.path), default=None)
    return "\n".join(first.lines) if first else ""
