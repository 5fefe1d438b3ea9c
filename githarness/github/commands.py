"""`/githarness` commands in comments."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from githarness.github.api import Json
from githarness.github.conversation import Conversation, author_of

_COMMAND = re.compile(r"(?im)^ {0,3}/githarness[ \t]+(review|approve|dismiss|waive)\b(?!-)(.*)")
_NOT_SAID = re.compile(r"(?ms)^ {0,3}(`{3,}+|~{3,}+).*?(?:^ {0,3}\1|\Z)|<!--.*?(?:-->|\Z)")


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
