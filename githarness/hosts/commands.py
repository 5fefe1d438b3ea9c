"""What a comment says to the bot. Text that is quoted, fenced or hidden says nothing."""

import re

MARKER_START = "<!-- githarness:"  # of every comment that githarness writes
DECIDING_VERBS = ("review", "approve", "dismiss", "waive")

_COMMAND = re.compile(r"(?im)^ {0,3}/githarness(?:[ \t]+(\w[\w-]*|\S+)(.*)|[ \t\r]*$)")
_FENCED_OR_HIDDEN = re.compile(r"(?ms)^ {0,3}(`{3,}+|~{3,}+).*?(?:^ {0,3}\1|\Z)|<!--.*?(?:-->|\Z)")
_QUOTED_OR_CODE = re.compile(r"(?m)^(?: {0,3}>| {4}|\t).*|`[^`\n]*`")
_MENTION = re.compile(r"(?i)(?<![\w/@])@githarness(?![\w/-])")
_ADDRESS = re.compile(r"(?im)^ {0,3}/githarness[ \t]+ask\b|\A\s*@githarness(?:\[bot\])?[,:]?")
_NO_QUESTION = re.compile(r"(?i)(help|review|approve|dismiss( [0-9a-f]{8})?)?\W*")


def parse_commands(text: str) -> list[tuple[str, str]]:
    """Each command's verb and argument, known or not. A command starts a line."""
    found = _COMMAND.findall(_FENCED_OR_HIDDEN.sub("", text))
    return [(verb.lower() or "help", argument.strip()) for verb, argument in found]


def _mentions_bot(text: str) -> bool:
    return bool(_MENTION.search(_QUOTED_OR_CODE.sub("", _FENCED_OR_HIDDEN.sub("", text))))


def addresses_bot(text: str) -> bool:
    """Whether a comment is worth a run. The bot's own comments start with a marker, and never are."""
    return not text.startswith(MARKER_START) and (bool(parse_commands(text)) or _mentions_bot(text))


def question_in(text: str) -> str | None:
    """What a comment asks the reviewer. A mention with only a command's name after it asks nothing."""
    if not (_mentions_bot(text) or any(verb == "ask" for verb, _ in parse_commands(text))):
        return None
    question = _ADDRESS.sub("", text).strip()
    return None if _NO_QUESTION.fullmatch(question) else question
