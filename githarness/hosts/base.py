"""What a review needs from a code host. Each host implements `CodeHost` in a package of its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Protocol, TypeVar

from githarness.git.change import parse_hunk_header
from githarness.secrets import mask
from githarness.text import shorten

Json = dict[str, Any]
Permission = Literal["none", "write", "admin"]
Editor = Literal["nobody", "bot", "other", "unknown"]  # "bot" is the account that githarness posts as
Side = Literal["old", "new"]
Hunks = Mapping[Side, Sequence[range]]  # the lines of one file that a diff shows
T = TypeVar("T")


class HostError(OSError):
    may_have_landed = False  # whether the host may have carried out the request all the same


class RequestError(HostError):
    """A request that failed. The status is 0 if there was no answer."""

    host: str

    def __init__(self, status: int, message: str) -> None:
        super().__init__(shorten(mask(f"{self.host} answered {status or 'nothing'}: {message}"), 400))
        self.status = status
        self.may_have_landed = status == 0 or status >= 500


class DiffMismatch(HostError):
    """The host refused a review, perhaps since its diff, given here by path, lacks a comment's lines."""

    def __init__(self, hunks: Mapping[str, Hunks]) -> None:
        super().__init__("The host refused the review's comments.")
        self.hunks = hunks


@dataclass(frozen=True, kw_only=True)
class PullRequest:
    author: str
    head: str
    is_closed: bool
    is_outsider: bool  # whether its runs get no secrets, as a fork's do
    pushed_at: datetime | None  # the head was pushed no later than this
    files_url: str | None  # followed by `/COMMIT/PATH#L1`, it links to a line
    branch: str | None = None
    title: str = ""
    body: str = ""


@dataclass(frozen=True, kw_only=True)
class Comment:
    id: int  # stored in the state, so it must last, and differ from every other comment's and approval's
    handle: str  # what else the host needs to find it again
    author: str
    body: str
    created_at: datetime
    is_updated: bool  # False only if it was certainly never edited
    is_ours: bool
    is_inline: bool
    reply_to: int | None  # the id of its thread's first comment, unless it is that comment
    is_bot: bool = False
    place: str = ""  # `PATH:LINE` for an inline comment, or `PATH` if the head lacks its line


@dataclass(frozen=True, kw_only=True)
class Thread:
    id: str
    first_comment: str  # that comment's handle
    is_edited: bool  # whether its first comment was
    is_resolved: bool
    resolved_by: str


@dataclass(frozen=True)
class Approval:
    id: int
    author: str
    head: str


@dataclass(frozen=True)
class InlineComment:
    """A comment that is yet to be posted."""

    path: str
    side: Side
    lines: range
    body: str


class CodeHost(Protocol):
    """One pull request on its host. Each call asks the host anew, and raises `HostError` if that fails."""

    write_permission: str  # the host's name for what a token needs in order to comment
    # What people must do to have a comment read, where a comment starts no job.
    comment_hint: str = ""

    def pull_request(self) -> PullRequest: ...

    def comments(self) -> list[Comment]:
        """The general comments and then the inline ones, each oldest first."""

    def threads(self) -> list[Thread]: ...

    def approvals(self) -> list[Approval]:
        """The approvals that have not been withdrawn."""

    def permission(self, login: str) -> Permission:
        """What someone may do in the repository. A bot that githarness posts as has "none"."""

    def last_editor(self, comment: Comment) -> Editor: ...

    def write_comment(self, body: str, replacing: Comment | None = None) -> None:
        """Post a general comment, or edit a comment of either kind."""

    def reply(self, to: Comment, body: str) -> None:
        """Post in this comment's thread, or a general comment if it has none."""

    def suggestion_tag(self, lines: range) -> str:
        """The tag of a code block that offers to replace these lines. Empty if the host cannot apply one."""

    def post_review(self, head: str, body: str, comments: Sequence[InlineComment]) -> None:
        """Post the comments, or none of them and raise `DiffMismatch`."""

    def resolve(self, thread: Thread) -> None: ...


def if_offered(request: Callable[[], T]) -> T | None:
    """The answer to a request that a job can do without. None if the server lacks the route or forbids it."""
    try:
        return request()
    except RequestError as error:
        if error.status not in (403, 404):
            raise
        return None


def patch_hunks(patch: str) -> Hunks:
    hunks = list(filter(None, map(parse_hunk_header, patch.encode(errors="replace").split(b"\n"))))
    return {"old": [hunk.old for hunk in hunks], "new": [hunk.new for hunk in hunks]}


def place(path: str | None, line: int | None) -> str:
    return f"{path}:{line}" if line else path or ""
