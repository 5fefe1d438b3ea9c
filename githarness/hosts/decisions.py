"""What people have decided on a pull request, and what each decision covers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

from githarness.findings import RANK, Finding, Severity
from githarness.git.change import Change
from githarness.hosts.base import Comment
from githarness.hosts.commands import DECIDING_VERBS, MARKER_START, addresses_bot, parse_commands
from githarness.hosts.state import CommandSnapshot, Discussion, PullRequestState
from githarness.review.precedents import Precedent
from githarness.secrets import mask
from githarness.text import collapse_whitespace, shorten

_PLACE_LENGTH = 8
_LONGEST_REASON = 400
_ID = r"\b[0-9a-f]{8}\b"
_LEADING_IDS = rf"(?i:(?:[ \t,:&#`]*(?:and[ \t`]+)?{_ID}`?)*)"


class Command(NamedTuple):
    verb: str
    argument: str
    comment: Comment


def may_write(discussion: Discussion, login: str) -> bool:
    return discussion.permission(login) != "none"


def _may_decide(discussion: Discussion, login: str) -> bool:
    """Someone with write access other than the author may, and so may an admin, who may be the sole maintainer."""
    permission = discussion.permission(login)
    return permission == "admin" or (permission == "write" and login != discussion.pull.author)


def _is_from_writer(discussion: Discussion, comment: Comment, seen: CommandSnapshot | None = None) -> bool:
    """Whether a person with write access wrote these words."""
    if comment.is_bot or comment.body.startswith(MARKER_START) or not may_write(discussion, comment.author):
        return False
    # An editor may have put the words in. Where a host cannot tell of edits, words stand that were `seen` before.
    editor = discussion.last_editor(comment)
    return editor == "nobody" or bool(editor == "unknown" and seen and seen.text == _hash(comment.body)[:16])


def _commands(discussion: Discussion, state: PullRequestState) -> Iterator[Command]:
    for comment in discussion.comments:
        commands = [command for command in parse_commands(comment.body) if command[0] in DECIDING_VERBS]
        if commands and _is_from_writer(discussion, comment, state.bindings.get(comment.id)):
            yield from (Command(verb, argument, comment) for verb, argument in commands)


class Waiver(NamedTuple):
    author: str
    reason: str


def approval_key(finding: Finding, change: Change) -> str:
    """Name what an approval covers: a hash of the rule and path, then one of the finding and its file."""
    version = change.version_in(change.head, finding.path)
    place, content = f"{finding.rule} {finding.path}", f"{finding.id} {version and version.id}"
    return _hash(place)[:_PLACE_LENGTH] + _hash(content)[:24]


@dataclass
class PullRequestDecisions:
    dismissed: dict[str, Severity] = field(default_factory=dict)
    dismissed_by: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)  # in the words of `dismissed_by`
    lapsed: set[str] = field(default_factory=set)  # fixed findings whose threads are resolved
    edited: list[str] = field(default_factory=list)  # findings whose resolved threads were edited
    approved_by: dict[str, str] = field(default_factory=dict)  # by approval key
    waiver: Waiver | None = None
    review_asked: bool = False
    refusals: list[str] = field(default_factory=list)

    def approves_place(self, key: str, among: list[str]) -> bool:
        """Whether all keys with this rule and path are approved. In a merge queue, the content may differ."""
        same_place = [other for other in among if other[:_PLACE_LENGTH] == key[:_PLACE_LENGTH]]
        return bool(same_place) and all(other in self.approved_by for other in same_place)

    def dismiss(self, finding_id: str, severity: Severity, author: str, words: str) -> None:
        rank, reason = (
            RANK[self.dismissed[finding_id]] if finding_id in self.dismissed else 0,
            _reason_in(words),
        )
        if RANK[severity] > rank or (RANK[severity] == rank and reason and not self.reasons[finding_id]):
            self.dismissed[finding_id], self.dismissed_by[finding_id] = severity, author
            self.reasons[finding_id] = reason

    def precedents(self, state: PullRequestState, pull_author: str) -> list[Precedent]:
        """The dismissals that may guide a review. An admin may dismiss on their own change, but not teach by it."""
        return [
            Precedent(id, record.path, record.title, reason, self.dismissed_by[id])
            for id, reason in self.reasons.items()
            if reason and self.dismissed_by[id] != pull_author
            if (record := state.records.get(id)) and record.rule == "model"
        ]


def ask_approval(discussion: Discussion, state: PullRequestState, head: str, keys: list[str]) -> None:
    """Note what an approval of this head covers from now on."""
    if head in state.asked_approval and (added := set(keys) - set(state.asked_approval[head])):
        earlier = [approval.id for approval in discussion.approvals]
        earlier += [command.comment.id for command in _commands(discussion, state)]
        state.asked_after |= dict.fromkeys(sorted(added), earlier)
    state.asked_approval[head] = sorted(keys)


def _covered(state: PullRequestState, head: str, approval_id: int) -> list[str]:
    asked = state.asked_approval.get(head, [])
    return [key for key in asked if approval_id not in state.asked_after.get(key, ())]


def snapshot_new_commands(discussion: Discussion, state: PullRequestState, trigger_id: int | None) -> None:
    """Tie each new command to the head and findings that its author saw, so that it covers no later push."""
    head, pushed_at, shown_head = discussion.pull.head, discussion.pull.pushed_at, state.head
    for command in _commands(discussion, state):
        comment = command.comment
        if comment.id in state.bindings:
            continue
        # A fork's pushes do not update the summary, so its head can be newer than the one shown there.
        is_newest = comment.id == trigger_id or bool(pushed_at and not shown_head)
        saw_current = is_newest and (not pushed_at or pushed_at < comment.created_at)
        severities = {
            id: record.severity for id, record in state.records.items() if id in comment.body.lower()
        }
        if replied := discussion.finding_replied_to(command.comment):
            severities[replied] = state.records[replied].severity
        state.bindings[comment.id] = CommandSnapshot(
            head=head if saw_current else shown_head, severities=severities, text=_hash(comment.body)[:16]
        )


def read_decisions(discussion: Discussion, state: PullRequestState) -> PullRequestDecisions:
    decisions = PullRequestDecisions()
    for command in _commands(discussion, state):
        _apply_command(command, discussion, state, decisions)
    for approval in discussion.approvals:
        keys = _covered(state, approval.head, approval.id)
        if keys and _may_decide(discussion, approval.author):
            decisions.approved_by |= dict.fromkeys(keys, approval.author)
    for finding_id, posted in discussion.posted.items():
        thread = discussion.threads.get(posted.comment.handle)
        if not (thread and thread.is_resolved):
            continue
        # The thread of a fixed finding is resolved because of the fix, which dismisses nothing.
        if posted.record.fixed_in:
            decisions.lapsed.add(finding_id)
            continue
        if not _may_decide(discussion, thread.resolved_by):
            continue
        if not thread.is_edited:  # an edit may have changed what it is about
            words = _last_reply(discussion, posted.comment, thread.resolved_by)
            decisions.dismiss(finding_id, posted.record.severity, thread.resolved_by, words)
        else:
            decisions.edited.append(finding_id)
    return decisions


def _apply_command(
    command: Command, discussion: Discussion, state: PullRequestState, decisions: PullRequestDecisions
) -> None:
    snapshot, author = state.bindings.get(command.comment.id), command.comment.author
    if snapshot is None:
        return
    is_current = snapshot.head == discussion.pull.head
    refusal = None
    if command.verb == "review":
        decisions.review_asked |= is_current
    elif not _may_decide(discussion, author):
        refusal = "the author of a pull request cannot decide on it"
    elif command.verb == "approve":
        decisions.approved_by |= dict.fromkeys(_covered(state, snapshot.head, command.comment.id), author)
    elif command.verb == "waive":
        if not command.argument:
            refusal = "it needs a reason"
        elif is_current:
            decisions.waiver = Waiver(author, shorten(mask(command.argument), 200))
    else:
        known = [id for id in _dismissed_by(command, discussion) if id in snapshot.severities]
        is_alone = len(parse_commands(command.comment.body)) == 1
        words = command.comment.body if is_alone else f"/githarness dismiss {command.argument}"
        for finding_id in known:
            decisions.dismiss(finding_id, snapshot.severities[finding_id], author, words)
        refusal = None if known else "it names no reported finding"
    if refusal and is_current:
        decisions.refusals.append(f"`/githarness {command.verb}` by {author} was ignored: {refusal}.")


def _dismissed_by(command: Command, discussion: Discussion) -> list[str]:
    """The ids that a dismissal starts with, or else its thread's finding. Its reason may name other findings."""
    argument = command.argument.lower()
    if (leading := re.match(_LEADING_IDS, argument)) and leading[0]:
        return re.findall(_ID, leading[0])
    replied = discussion.finding_replied_to(command.comment)
    return [replied] if replied else re.findall(_ID, argument)[:1]


def _reason_in(text: str) -> str:
    """A comment's own words: without the command, its ids and what it quotes."""
    words = re.sub(rf"(?im)^ {{0,3}}(>.*|/githarness[ \t]+dismiss\b{_LEADING_IDS})", "", mask(text))
    return shorten(collapse_whitespace(words).lstrip(":,.-\u2013\u2014 "), _LONGEST_REASON)


def _last_reply(discussion: Discussion, first: Comment, author: str) -> str:
    """What someone last said in a thread, unless they said it to the bot."""
    replies = [
        comment.body
        for comment in discussion.comments
        if (comment.reply_to, comment.author) == (first.id, author)
        and not addresses_bot(comment.body)
        and _is_from_writer(discussion, comment)
    ]
    return replies[-1] if replies else ""


def _hash(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()
