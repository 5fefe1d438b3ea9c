"""A Gitea or Forgejo pull request as a `CodeHost`.

Anyone with write access can edit any comment there, and the API names no editor. So the bot signs what it posts,
with the time, since its own earlier words can be pasted back.
"""

import hmac
import json
import logging
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from urllib.parse import quote

from githarness.hosts.base import (
    Approval,
    CodeHost,
    Comment,
    Editor,
    InlineComment,
    Json,
    Permission,
    PullRequest,
    Thread,
    if_offered,
    place,
)
from githarness.hosts.gitea.api import TIMEOUT_SECONDS, GiteaApi, GiteaError

REVIEW_MARKER = "<!-- githarness:review -->"
_SIGNED = re.compile(
    r"(?s)(?P<body>.*)\n\n<!-- githarness:signed (?P<editor>nobody|bot) (?P<time>\d{1,12}) \w+ -->"
)
_LONGEST_WRITE_SECONDS = TIMEOUT_SECONDS + 5
_PERMISSIONS: dict[str, Permission] = {"owner": "admin", "admin": "admin", "write": "write"}

log = logging.getLogger(__name__)


class GiteaHost(CodeHost):
    write_permission = "write:issue, write:repository"

    def __init__(self, api: GiteaApi, number: int) -> None:
        self.api, self.number = api, number
        self._stored: dict[int, Json] = {}  # each comment as it was last read, by id

    def pull_request(self) -> PullRequest:
        pull = self.api.get(f"pulls/{self.number}")
        url = (pull["base"].get("repo") or {}).get("html_url")
        return PullRequest(
            author=_login(pull),
            head=pull["head"]["sha"],
            is_closed=pull["state"] == "closed",
            is_outsider=is_outsider(pull),
            pushed_at=self._pushed_at(pull["head"]["sha"]),
            files_url=f"{url}/src/commit" if url else None,
            branch=pull["head"]["ref"],
            title=pull["title"],
            body=pull.get("body") or "",
        )

    def comments(self) -> list[Comment]:
        general, inline = self.api.get(f"issues/{self.number}/comments"), self._inline_comments()
        self._stored |= {stored["id"]: stored for stored in [*general, *inline]}
        firsts = _first_comments(inline)
        return [
            Comment(
                id=stored["id"],
                handle=str(stored["id"]),
                author=_login(stored),
                body=self._verified(stored)[0],
                created_at=datetime.fromisoformat(stored["created_at"]),
                is_updated=stored["updated_at"] != stored["created_at"],
                is_ours=_login(stored) == self.api.user["login"],
                is_inline="path" in stored,
                reply_to=firsts.get(stored["id"]),
                is_bot=is_built_in(stored["user"] or {}),
                place=place(stored.get("path"), stored.get("position")),
            )
            for stored in [*general, *inline]
        ]

    def threads(self) -> list[Thread]:
        """The resolved threads. Gitea marks the first comment of each."""
        resolved = [stored for stored in self._inline_comments() if stored.get("resolver")]
        # A push that moves a comment's line also updates it.
        pushes = [_seconds(push["created_at"]) for push in self._pushes()] if resolved else []
        return [
            Thread(
                id=str(stored["id"]),
                first_comment=str(stored["id"]),
                is_edited=self._verified(stored, pushes)[1] != "nobody",
                is_resolved=True,
                resolved_by=_login(stored, "resolver"),
            )
            for stored in resolved
        ]

    def approvals(self) -> list[Approval]:
        latest = {
            _login(review): review
            for review in self._reviews()
            if review["state"] in ("APPROVED", "REQUEST_CHANGES")
        }
        # Reviews and comments are numbered apart, so a review's id is negated.
        return [
            Approval(-review["id"], author, review["commit_id"])
            for author, review in latest.items()
            if review["state"] == "APPROVED" and not review.get("dismissed")
        ]

    def permission(self, login: str) -> Permission:
        if not login:
            return "none"
        try:
            level = self.api.get(f"collaborators/{quote(login, safe='')}/permission")["permission"]
        except GiteaError as error:
            if error.status not in (403, 404):
                raise
            return self._inferred_permission(login) if error.status == 403 else "none"
        return _PERMISSIONS.get(level, "none")

    def last_editor(self, comment: Comment) -> Editor:
        return self._verified(self._stored[comment.id])[1]

    def write_comment(self, body: str, replacing: Comment | None = None) -> None:
        if replacing:
            signed = self._signed(body, self._stored[replacing.id], "bot")
            self.api.write("PATCH", f"issues/comments/{replacing.id}", {"body": signed})
        else:
            self.api.write("POST", f"issues/{self.number}/comments", {"body": self._signed(body, {})})

    def reply(self, to: Comment, body: str) -> None:
        """The API cannot reply. A comment on the same line joins the thread, in the tab of changed files."""
        if to.is_inline:
            stored = self._stored[to.id]
            link = f"In reply to [this comment]({stored['html_url']})."
            self._submit(stored["reviewed"], link, [stored | {"body": body}])
        else:
            self.write_comment(body)

    def suggestion_tag(self, lines: range) -> str:
        return ""

    def post_review(self, head: str, body: str, comments: Sequence[InlineComment]) -> None:
        """Gitea has no ranges, and shows the lines above a comment, so each goes on its last line."""
        placed = [
            {
                "path": comment.path,
                "position": comment.lines[-1] if comment.side == "new" else 0,
                "original_position": comment.lines[-1] if comment.side == "old" else 0,
                "body": comment.body,
            }
            for comment in comments
        ]
        self._submit(head, body, placed)

    def resolve(self, thread: Thread) -> None:
        """The API cannot."""

    def _submit(self, commit: str, body: str, comments: Sequence[Json]) -> None:
        inline = [
            {
                "path": comment["path"],
                "new_position": comment["position"],
                "old_position": comment["original_position"],
                "body": self._signed(comment["body"], comment | {"reviewed": commit}),
            }
            for comment in comments
        ]
        review = {"commit_id": commit, "event": "COMMENT", "body": f"{REVIEW_MARKER}\n{body}"}
        self.api.write("POST", f"pulls/{self.number}/reviews", review | {"comments": inline})

    def _reviews(self) -> list[Json]:
        reviews = self.api.pages(f"pulls/{self.number}/reviews")
        return [review for review in reviews if review["state"] != "PENDING"]

    def _inline_comments(self) -> list[Json]:
        comments = [
            stored | {"reviewed": review["commit_id"]}
            for review in self._reviews()
            if review.get("comments_count") != 0
            for stored in self.api.get(f"pulls/{self.number}/reviews/{review['id']}/comments")
        ]
        return sorted(comments, key=lambda stored: stored["id"])

    def _pushes(self) -> list[Json]:
        events = if_offered(lambda: self.api.get(f"issues/{self.number}/timeline")) or []
        return [event for event in events if event and event["type"] == "pull_push"]

    def _pushed_at(self, head: str) -> datetime:
        pushes = self._pushes()
        # A push is recorded a moment after it moves the head.
        if pushes and head in pushes[-1]["body"]:
            return datetime.fromisoformat(pushes[-1]["created_at"])
        return datetime.now(UTC)

    def _signed(self, body: str, at: Json, editor: str = "nobody", time: int | None = None) -> str:
        """The signature covers the comment's commit and line, so that its text cannot be moved to another thread."""
        where = [self.api.repository, self.number, at.get("reviewed"), *_position(at)]
        time = self.api.now() if time is None else time
        content = json.dumps([*where, editor, time, body])
        signature = hmac.digest(self.api.token.encode(), content.encode(), "sha256").hex()[:32]
        return f"{body}\n\n<!-- githarness:signed {editor} {time} {signature} -->"

    def _verified(self, stored: Json, pushes: Sequence[float] = ()) -> tuple[str, Editor]:
        """A comment's text without its signature, and who last edited it. One of `pushes` may explain an update."""
        text = stored["body"]
        if _login(stored) != self.api.user["login"] or not text.startswith("<!-- githarness:"):
            # A push that moves a comment's line also updates it.
            return text, "nobody" if stored["updated_at"] == stored["created_at"] else "unknown"
        found = _SIGNED.fullmatch(text)
        if found and self._signed(found["body"], stored, found["editor"], int(found["time"])) == text:
            text, updated = found["body"], _seconds(stored["updated_at"])
            causes = (int(found["time"]), *pushes)
            if stored["updated_at"] == stored["created_at"] or any(
                abs(updated - cause) <= _LONGEST_WRITE_SECONDS for cause in causes
            ):
                return text, "bot" if found["editor"] == "bot" else "nobody"
        # The added line makes it differ from anything that the bot would write, so that it is written again.
        return f"{text}\n", "other"

    def _inferred_permission(self, login: str) -> Permission:
        """Only an admin's token may ask about others. Any token sees who can be assigned, which takes write access."""
        if login.lower() == self.api.repository.partition("/")[0].lower():
            return "admin"
        if login not in (user["login"] for user in if_offered(lambda: self.api.get("assignees")) or ()):
            return "none"
        if self._has_reading_team:  # whose members can be assigned too
            log.warning("%s counts as a reader: to tell, the bot must be an admin of the repository.", login)
            return "none"
        return "write"

    @cached_property
    def _has_reading_team(self) -> bool:
        try:
            teams = self.api.get("teams")
        except GiteaError as error:
            if error.may_have_landed:
                raise
            return error.status != 405  # the answer for a repository that a person owns
        return any((team["units_map"] or {}).get("repo.code") not in _PERMISSIONS for team in teams)


def is_built_in(user: Json) -> bool:
    """Whether an account is Gitea's own, such as the one that a job's token posts as."""
    return bool(user.get("id", 0) < 0)


def is_outsider(pull: Json) -> bool:
    """Whether Gitea withholds secrets: from a fork, and from a pull request that was pushed without a branch."""
    head = pull["head"]
    return bool(head.get("repo_id") != pull["base"].get("repo_id") or head["ref"].startswith("refs/pull/"))


def _login(item: Json, field: str = "user") -> str:
    return str((item.get(field) or {}).get("login", ""))


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def _position(stored: Json) -> tuple[str, int, int]:
    return stored.get("path", ""), stored.get("position", 0), stored.get("original_position", 0)


def _first_comments(inline: Sequence[Json]) -> dict[int, int]:
    """For each reply, its thread's first comment. A thread is the comments on one line, from a finding onwards."""
    firsts: dict[int, int] = {}
    on_line: dict[object, int] = {}
    in_review: dict[object, int] = {}  # a reply that is written on Gitea's pages joins its thread's review
    for stored in inline:
        line, review = _position(stored), (stored["pull_request_review_id"], _position(stored))
        if line not in on_line or stored["body"].startswith("<!-- githarness:finding "):
            on_line[line] = stored["id"]
            in_review.setdefault(review, stored["id"])
        else:
            firsts[stored["id"]] = in_review.setdefault(review, on_line[line])
    return firsts
