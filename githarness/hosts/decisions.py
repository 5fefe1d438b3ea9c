"""What people have decided on a pull request, and what each decision covers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

from githarness.findings import RANK, Finding, Severity
from githarness.git.change import Change
from githarness.hosts.github.api import Json
from githarness.hosts.github.host import Conversation, author_of
from githarness.hosts.state import Binding, State
from githarness.secrets import mask
from githarness.text import shorten

_COMMAND = re.compile(r"(?im)^ {0,3}/githarness[ \t]+(review|approve|dismiss|waive)\b(?!-)(.*)")
_NOT_SAID = re.compile(r"(?ms)^ {0,3}(`{3,}+|~{3,}+).*?(?:^ {0,3}\1|\Z)|<!--.*?(?:-->|\Z)")
_PLACE_LENGTH = 8


class Command(NamedTuple):
    verb: str
    argument: str
    comment: Json

    @property
    def author(self) -> str:
        return author_of(self.comment)


def commands_in(comment: Json) -> list[Command]:
    """A command starts a line; one that is quoted, fenced or hidden is only being talked about."""
    said = _NOT_SAID.sub("", comment.get("body") or "")
    return [Command(verb.lower(), argument.strip(), comment) for verb, argument in _COMMAND.findall(said)]


def commands_of(conversation: Conversation) -> Iterator[Command]:
    """Writers' commands: a stranger gets no answer, and so no way to write in the summary."""
    for comment in conversation.comments + conversation.inline_comments:
        commands = commands_in(comment)
        if (
            commands
            and not comment["body"].startswith("<!-- githarness:")
            and conversation.may_write(author_of(comment))
            and conversation.editor_of(comment) == ""  # or someone else may have put the words in
        ):
            yield from commands


class Waiver(NamedTuple):
    author: str
    reason: str


def approval_key(finding: Finding, change: Change) -> str:
    """The rule and path, then the finding with its file's exact content."""
    version = change.version_in(change.head, finding.path)
    place, content = f"{finding.rule} {finding.path}", f"{finding.id} {version and version.id}"
    return _hash(place)[:_PLACE_LENGTH] + _hash(content)[:24]


@dataclass
class Decided:
    dismissed: dict[str, Severity] = field(default_factory=dict)
    dismissed_by: dict[str, str] = field(default_factory=dict)
    approved_by: dict[str, str] = field(default_factory=dict)  # by approval key
    waiver: Waiver | None = None
    review_asked: bool = False
    refusals: list[str] = field(default_factory=list)

    def approver_of_place(self, key: str, among: list[str]) -> str | None:
        """For a merge queue, where the target's later edits have changed the file's content."""
        keys = [each for each in among if each[:_PLACE_LENGTH] == key[:_PLACE_LENGTH]]
        return self.approved_by[keys[0]] if keys and all(each in self.approved_by for each in keys) else None

    def dismiss(self, finding_id: str, severity: Severity, author: str) -> None:
        if finding_id not in self.dismissed or RANK[severity] > RANK[self.dismissed[finding_id]]:
            self.dismissed[finding_id], self.dismissed_by[finding_id] = severity, author


def ask_approval(conversation: Conversation, state: State, head: str, keys: list[str]) -> None:
    """Note what an approval of this head covers from now on."""
    if head in state.asked_approval and (added := set(keys) - set(state.asked_approval[head])):
        said = [*conversation.reviews, *(command.comment for command in commands_of(conversation))]
        state.asked_after |= {key: [each["id"] for each in said] for key in sorted(added)}
    state.asked_approval[head] = sorted(keys)


def _covered(state: State, head: str, approval: Json) -> list[str]:
    return [
        key
        for key in state.asked_approval.get(head, [])
        if approval["id"] not in state.asked_after.get(key, ())
    ]


def bind_new_commands(conversation: Conversation, state: State, shown_head: str, trigger: int | None) -> None:
    """Tie each new command to the head and findings that its author saw, so that a later push cannot ride on it."""
    head = conversation.pull["head"]
    pushed_at = (head.get("repo") or {}).get("pushed_at")
    for command in commands_of(conversation):
        comment = command.comment
        if comment["id"] in state.bindings:
            continue
        # A fork's pushes do not update the summary, so its head can be newer than the one shown there.
        is_newest = comment["id"] == trigger or bool(pushed_at and not shown_head)
        saw_current = is_newest and (not pushed_at or pushed_at < comment["created_at"])
        severities = {
            id: each.severity for id, each in state.records.items() if id in comment["body"].lower()
        }
        if replied := _finding_replied_to(conversation, command):
            severities[replied] = state.records[replied].severity
        state.bindings[comment["id"]] = Binding(
            head=head["sha"] if saw_current else shown_head, severities=severities
        )


def decided_on(conversation: Conversation, state: State) -> Decided:
    decided = Decided()
    for command in commands_of(conversation):
        _obey(command, conversation, state, decided)
    verdicts = [each for each in conversation.reviews if each.get("state") not in ("COMMENTED", "PENDING")]
    for author, review in {author_of(each): each for each in verdicts}.items():
        keys = _covered(state, review.get("commit_id", ""), review)
        if review["state"] == "APPROVED" and keys and conversation.may_decide(author):
            decided.approved_by |= dict.fromkeys(keys, author)
    for finding_id, posted in conversation.posted.items():
        thread = conversation.thread_of(posted)
        author = author_of(thread, "resolvedBy")
        # An edit either marked it as fixed, which is why it was resolved, or changed what it is about.
        is_as_posted = not (thread.get("editor") or posted.record.fixed_in)
        if not (thread.get("isResolved") and conversation.may_decide(author)):
            continue
        if is_as_posted:
            decided.dismiss(finding_id, posted.record.severity, author)
        elif not posted.record.fixed_in and finding_id not in decided.dismissed:
            decided.refusals.append(
                f"The thread of `{finding_id}` was edited, so it takes `/githarness dismiss {finding_id}`."
            )
    return decided


def _obey(command: Command, conversation: Conversation, state: State, decided: Decided) -> None:
    binding, author = state.bindings.get(command.comment["id"]), command.author
    if binding is None:
        return
    is_current = binding.head == conversation.pull["head"]["sha"]
    refusal = None
    if command.verb == "review":
        decided.review_asked |= is_current
    elif not conversation.may_decide(author):
        refusal = "the author of a pull request cannot decide on it"
    elif command.verb == "approve":
        decided.approved_by |= dict.fromkeys(_covered(state, binding.head, command.comment), author)
    elif command.verb == "waive":
        if not command.argument:
            refusal = "it needs a reason"
        elif is_current:
            decided.waiver = Waiver(author, shorten(mask(command.argument), 200))
    else:
        named = re.findall(r"\b[0-9a-f]{8}\b", command.argument.lower()) or [
            _finding_replied_to(conversation, command)
        ]
        known = [each for each in named if each in binding.severities]
        for finding_id in filter(None, known):
            decided.dismiss(finding_id, binding.severities[finding_id], author)
        refusal = None if known else "it names no reported finding"
    if refusal and is_current:
        decided.refusals.append(f"`/githarness {command.verb}` by {author} was ignored: {refusal}.")


def _finding_replied_to(conversation: Conversation, command: Command) -> str | None:
    parent = command.comment.get("in_reply_to_id")
    return next((id for id, each in conversation.posted.items() if each.comment["id"] == parent), None)


def _hash(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()
