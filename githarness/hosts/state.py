"""The state that one run leaves for the next, hidden in the bot's own comments, and how it is read back."""

import re
import zlib
from base64 import b64decode, b64encode
from functools import cache, cached_property
from typing import Literal, NamedTuple, TypeVar

from pydantic import BaseModel

from githarness.findings import Place, Rule, Severity
from githarness.hosts.base import Approval, CodeHost, Comment, PullRequest, Thread
from githarness.report.model import FileResult, GateResult, Note, Reason, Usage
from githarness.review.code import Passage
from githarness.review.overview import ChunkNote

CommentKind = Literal["summary", "finding", "answer"]

LONGEST_MARKER = 40_000
_LARGEST_CONTENT = 4_000_000
_HEADS_KEPT = 100
_FAILURES_KEPT = 20
_NOT_KEPT = "The review job's log says why."


class FindingRecord(BaseModel):
    """A finding that has been reported, and what is needed to find its code again."""

    version: Literal[1] = 1
    id: str
    rule: Rule
    severity: Severity
    path: str
    line: int
    title: str
    detail: str = ""
    suggestion: str | None = None
    quote: str = ""
    removed: bool = False
    passages: list[Passage] = []  # without these, as for removed code, it is sought by its quote
    neighbours: list[str] = []  # hashes of the adjacent lines, where that quote alone is ambiguous
    surroundings: str = ""  # hashes of the lines of code nearby
    related: list[Place] = []
    fixed_in: str | None = None


class AnswerRecord(BaseModel):
    """Marks a reply, so that no comment gets a second one."""

    version: Literal[1] = 1
    question: int  # the id of that comment
    usage: Usage = Usage()


class StoredModelReview(BaseModel):
    """How the model's review of the current head ended."""

    reasons: list[Reason] = []
    notes: list[str] = []
    failed: list[FileResult] = []  # cut short if the state is too large
    states: str = ""  # the first letter of each changed file's state, which is never cut
    unverified: list[FindingRecord] = []
    label: str | None = None
    overview: list[Note] = []

    def unlisted(self, path: str, index: int) -> FileResult:
        """The result of a changed file that is not in `failed`."""
        # A state without `states` does not say which files its cut list leaves out, so none counts as reviewed.
        letter = self.states[index : index + 1] or ("f" if len(self.failed) == _FAILURES_KEPT else "r")
        if letter == "r":
            return FileResult(path, "reviewed")
        return FileResult(path, "failed" if letter == "f" else "checked", _NOT_KEPT)


class ReadCode(BaseModel):
    """Unchanged code and dismissals that some chunks' reviews rest on. They hold only while all is still there."""

    keys: list[str]
    passages: dict[str, str]  # by path, the fingerprints of its passages
    dismissals: list[str] = []  # the ids of those whose reasons reflection may have been shown


class CommandSnapshot(BaseModel):
    """The head and the findings that a command's author had in front of them."""

    head: str
    severities: dict[str, Severity] = {}
    text: str = ""  # a hash of the comment, from when it was known to be unedited


class PullRequestState(BaseModel):
    """Open pull requests hold this as JSON, so a field may be added but not renamed."""

    version: Literal[1] = 1
    head: str = ""
    base: str = ""
    model: StoredModelReview | None = None
    gates: list[GateResult] | None = None
    usage: Usage = Usage()
    reviewed: list[str] = []  # shortened cache keys of the chunks that a model has reviewed
    read: list[ReadCode] = []
    notes: dict[str, list[ChunkNote]] = {}  # by the keys in `reviewed`
    records: dict[str, FindingRecord] = {}
    bindings: dict[int, CommandSnapshot] = {}  # by the id of the command's comment
    asked_approval: dict[str, list[str]] = {}  # by head, the approval keys that approving it covers
    # A new base can add approval keys to a head. For each such key, these approvals and commands came too early.
    asked_after: dict[str, list[int]] = {}

    def marker(self) -> str:
        """Encode the state, dropping its least valuable parts until it fits in a comment."""
        self.asked_approval = dict(list(self.asked_approval.items())[-_HEADS_KEPT:])
        while not self._fits() and self._shrink():
            pass
        return mark("summary", self)

    def keep_reviewed(self, keys: list[str]) -> None:
        """Keep these keys alone, and with each all the code that it rests on."""
        self.reviewed, kept = keys, set(keys)
        for code in self.read:
            code.keys = [key for key in code.keys if key in kept]
        self.read = [code for code in self.read if code.keys]
        self.notes = {key: notes for key, notes in self.notes.items() if notes and key in kept}

    def _fits(self) -> bool:
        is_readable = len(self.model_dump_json().encode()) <= _LARGEST_CONTENT
        return is_readable and len(mark("summary", self)) <= LONGEST_MARKER

    def _shrink(self) -> bool:
        if wordy := [
            record for record in self.records.values() if record.suggestion or len(record.detail) > 120
        ]:
            self.records |= {
                record.id: record.model_copy(update={"suggestion": None, "detail": record.detail[:120]})
                for record in wordy
            }
        elif self.notes:
            self.notes = dict(list(self.notes.items())[: len(self.notes) // 2])
        elif self.reviewed:
            # The chunks of one batch read the same code, so they are dropped together.
            by_batch = list(
                dict.fromkeys([*(key for code in self.read for key in code.keys), *self.reviewed])
            )
            self.keep_reviewed(sorted(by_batch[len(by_batch) // 4 + 1 :]))
        elif self.model and self.model.failed[_FAILURES_KEPT:]:
            self.model.failed, self.model.unverified = self.model.failed[:_FAILURES_KEPT], []
        elif sum(map(len, self.asked_approval.values())) > 200:
            del self.asked_approval[next(iter(self.asked_approval))]
        elif self.records:  # the gravest open findings are the last to go
            ranked = sorted(
                self.records.values(), key=lambda record: (bool(record.fixed_in), record.severity)
            )
            self.records = {record.id: record for record in ranked[: len(ranked) * 3 // 4]}
        else:
            return False
        return True


T = TypeVar("T", PullRequestState, FindingRecord, AnswerRecord)


def mark(kind: CommentKind, content: BaseModel) -> str:
    packed = zlib.compress(content.model_dump_json().encode(), 9)
    return f"<!-- githarness:{kind} {b64encode(packed).decode()} -->"


def read_marker(kind: CommentKind, body: str, content: type[T]) -> T | None:
    """Read a marker at the very start only: other workflows post under the same name, and may quote anyone."""
    if not (found := re.match(rf"<!-- githarness:{kind} ([A-Za-z0-9+/=]+) -->", body)):
        return None
    try:
        return content.model_validate_json(
            zlib.decompressobj().decompress(b64decode(found[1]), _LARGEST_CONTENT)
        )
    except (ValueError, zlib.error):
        return None


class PostedFinding(NamedTuple):
    comment: Comment
    record: FindingRecord


class Discussion:
    """A pull request as one run sees it. The host is asked for each part once, when it is first needed."""

    def __init__(self, host: CodeHost) -> None:
        self.host = host
        self.permission, self.last_editor = cache(host.permission), cache(host.last_editor)

    @cached_property
    def pull(self) -> PullRequest:
        return self.host.pull_request()

    @cached_property
    def comments(self) -> list[Comment]:
        return self.host.comments()

    @cached_property
    def approvals(self) -> list[Approval]:
        return self.host.approvals()

    @cached_property
    def threads(self) -> dict[str, Thread]:
        """The threads, by the handle of their first comment."""
        return {thread.first_comment: thread for thread in self.host.threads()}

    @cached_property
    def summary(self) -> Comment | None:
        ours = (comment for comment in self.comments if comment.is_ours and not comment.is_inline)
        return next(
            (comment for comment in ours if comment.body.startswith("<!-- githarness:summary ")), None
        )

    @cached_property
    def posted(self) -> dict[str, PostedFinding]:
        """The bot's inline comments, by the id of their finding."""
        ours = (comment for comment in self.comments if comment.is_ours and comment.is_inline)
        marked = ((comment, read_marker("finding", comment.body, FindingRecord)) for comment in ours)
        return {record.id: PostedFinding(comment, record) for comment, record in marked if record}

    @cached_property
    def answers(self) -> dict[int, AnswerRecord]:
        """The bot's replies, by the id of the comment that each answers."""
        ours = (comment for comment in self.comments if comment.is_ours)
        records = (read_marker("answer", comment.body, AnswerRecord) for comment in ours)
        return {record.question: record for record in records if record}

    def finding_replied_to(self, comment: Comment) -> str | None:
        return next((id for id, posted in self.posted.items() if posted.comment.id == comment.reply_to), None)

    def state(self) -> PullRequestState:
        """Read the summary's state, unless someone else edited it, and add the inline comments' findings."""
        state = PullRequestState()
        if self.summary and self.last_editor(self.summary) != "other":
            state = read_marker("summary", self.summary.body, PullRequestState) or state
        state.records = {id: posted.record for id, posted in self.posted.items()} | state.records
        return state
