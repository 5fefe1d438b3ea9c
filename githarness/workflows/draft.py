"""A pull request's title and description, from the branch and its last judged push. No model is asked."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from githarness.errors import UsageError
from githarness.git import selectors
from githarness.git.change import Change
from githarness.git.remotes import BRANCHES, Remote, current_branch
from githarness.git.repository import Repository
from githarness.report.markdown import fill
from githarness.report.model import GateResult
from githarness.report.pr_template import filled_in
from githarness.secrets import mask
from githarness.text import decode, printable, shorten, split_lines, squeeze
from githarness.workflows.evidence import evidence_for

_LONGEST_TITLE = 200
_TEMPLATE = re.compile(r"(?i)(\.github/|docs/)?pull_request_template(\.md|\.txt)?")
_TRAILER = re.compile(r"(?im)^([\w-]+-by|change-id): .*$")


class Commit(NamedTuple):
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
    body = filled_in(_own_template(change, remote.default_tip or change.base), _sections(change, commits))
    return Draft(remote, branch, base, head, title, "\n".join(map(printable, split_lines(body))))


def _commits(repository: Repository, span: str) -> list[Commit]:
    options = ("--reverse", "--topo-order", "--no-merges", "--no-show-signature", "--encoding=UTF-8", "-z")
    listing = decode(repository.run("log", *options, "--format=%H%n%B", span, "--"))
    commits = []
    for entry in listing.split("\0")[:-1]:
        commit, _, message = entry.partition("\n")
        subject, _, rest = mask(message).partition("\n")
        # An item of a list is a paragraph of its own.
        paragraphs = map(squeeze, re.split(r"\n\s*\n|\n(?=[-*] )", _TRAILER.sub("", rest)))
        commits.append(Commit(commit, squeeze(subject), list(filter(None, paragraphs))))
    return commits


def _sections(change: Change, commits: list[Commit]) -> dict[str, str]:
    on_branch = change.repository.text("rev-list", f"{change.trusted}..{change.head}").split()
    evidence = evidence_for(change, on_branch)
    values = {
        "commits": commits,
        "files": change.files,
        "mask": mask,
        "head": change.head[:10],
        "evidence": evidence,
        "gates": [GateResult(**each) for each in evidence["gates"]] if evidence else [],
    }
    return {name: fill("pr_draft.md.j2", section=name, **values) for name in ("summary", "gates", "findings")}


def _own_template(change: Change, commit: str) -> str:
    """GitHub takes it from the default branch, and looks in `.github/` first."""
    found = change.versions_in(commit, lambda path: bool(_TEMPLATE.fullmatch(path)))
    first = min(found, key=lambda each: (each.path[0] != ".", "/" in each.path), default=None)
    return "\n".join(first.lines) if first else ""
