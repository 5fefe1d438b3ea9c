"""`/githarness` commands in comments."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from githarness.github.api import Json
from githarness.github.conversation import Conversation, author_of, was_edited

_COMMAND = re.compile(r"(?im)^ {0,3}/githarness[ \t]+(review|approve|dismiss|waive)\b(?!-)(.*)")
_NOT_SAID = re.compile(r"(?ms)^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|<!--.*?(?:-->|\Z)")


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
    for comment in conversation.comments + conversation.inline_comments:
        # Anyone with write access could have put the words in.
        if not was_edited(comment) and not (comment.get("body") or "").startswith("<!-- githarness:"):
            yield from commands_in(comment)
