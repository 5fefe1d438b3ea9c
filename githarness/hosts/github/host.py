"""A pull request's comments, reviews and threads, as they stand now."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from urllib.parse import quote

from githarness.errors import UsageError
from githarness.hosts.github.api import Api, ApiError, Json
from githarness.hosts.state import Record, State, is_marked, read_marker
from githarness.pipeline.draft import Draft

_THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { id isResolved resolvedBy { login } comments(first: 1) { nodes { id editor { login } } } } } } } }"""
_EDITOR = "query($id: ID!) { node(id: $id) { ... on Comment { editor { login } } } }"
_REMOTE = re.compile(
    r"(?:(?:https?|ssh|git)://(?:[^/?#]*@)?(?P<host>[\w.-]+)(?::\d+)?/|(?:[\w.-]+@)?(?P<ssh_host>[\w.-]+):/?)"
    r"(?P<name>\w[\w.-]*/(?!\.+/?$)[\w.-]+?)(?:\.git)?/?",
    re.ASCII,
)
_GITHUB_HOSTS = ("github.com", "www.github.com", "ssh.github.com")
JOB_NAME = "githarness"


def author_of(item: Json | None, field: str = "user") -> str:
    return str(((item or {}).get(field) or {}).get("login", ""))


@dataclass(frozen=True)
class Posted:
    """One of our inline comments."""

    comment: Json
    record: Record


class Conversation:
    def __init__(self, api: Api, number: int) -> None:
        self.api, self.number = api, number
        self.permission = cache(self._permission)
        self._last_editor = cache(self._ask_last_editor)

    @cached_property
    def pull(self) -> Json:
        return dict(self.api.get(f"pulls/{self.number}"))

    @cached_property
    def comments(self) -> list[Json]:
        return list(self.api.pages(f"issues/{self.number}/comments"))

    @cached_property
    def inline_comments(self) -> list[Json]:
        return list(self.api.pages(f"pulls/{self.number}/comments"))

    @cached_property
    def reviews(self) -> list[Json]:
        return list(self.api.pages(f"pulls/{self.number}/reviews"))

    @cached_property
    def summary(self) -> Json | None:
        ours = (each for each in self.comments if author_of(each) == self.api.login)
        return next((each for each in ours if is_marked("summary", each["body"] or "")), None)

    @cached_property
    def posted(self) -> dict[str, Posted]:
        ours = (each for each in self.inline_comments if author_of(each) == self.api.login)
        marked = ((each, read_marker("finding", each["body"] or "", Record)) for each in ours)
        return {record.id: Posted(comment, record) for comment, record in marked if record}

    @cached_property
    def threads(self) -> dict[str, Json]:
        """By their first comment's node id. Without them, a resolved thread merely dismisses nothing."""
        owner, name = self.api.repository.split("/")
        threads: dict[str, Json] = {}
        page = {"hasNextPage": bool(self.posted), "endCursor": None}
        with suppress(ApiError):
            while page.get("hasNextPage"):
                data = self.api.graphql(
                    _THREADS, owner=owner, name=name, number=self.number, after=page["endCursor"]
                )
                found = ((data.get("repository") or {}).get("pullRequest") or {}).get("reviewThreads") or {}
                threads |= {
                    first["id"]: each | {"editor": first.get("editor")}
                    for each in found.get("nodes", ())
                    for first in each["comments"]["nodes"][:1]
                }
                page = found.get("pageInfo") or {}
        return threads

    def thread_of(self, posted: Posted) -> Json:
        return self.threads.get(posted.comment.get("node_id", ""), {})

    def editor_of(self, comment: Json) -> str | None:
        """Who last edited it: empty if nobody did, None if GitHub will not say. Writers can edit any comment."""
        # A later timestamp proves nothing: submitting a review also updates its comments.
        if comment.get("updated_at") in (None, comment.get("created_at")):
            return ""
        return self._last_editor(comment.get("node_id"))

    def state(self) -> State:
        """Inline comments make up for a summary that was deleted, or never written."""
        summary = None if self._summary_was_tampered_with() else self.summary
        state = (summary and read_marker("summary", summary["body"], State)) or State()
        state.records = {id: each.record for id, each in self.posted.items()} | state.records
        return state

    def may_write(self, login: str) -> bool:
        return self.permission(login) in ("write", "admin")

    def may_decide(self, login: str) -> bool:
        """Someone with write access other than the author, or an admin, so that a sole maintainer can work."""
        return self.permission(login) == "admin" or (self.may_write(login) and login != author_of(self.pull))

    def _permission(self, login: str) -> str:
        if not login or self._is_us(login):
            return "none"
        try:
            level = str(self.api.get(f"collaborators/{quote(login, safe='')}/permission")["permission"])
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return "none"
        return "write" if level == "maintain" else level

    def _ask_last_editor(self, node_id: str | None) -> str | None:
        try:
            node = self.api.graphql(_EDITOR, id=node_id).get("node")
        except ApiError as error:
            if error.may_have_landed:  # an outage, rather than a refusal
                raise
            return None
        return author_of(node, "editor") if node else None

    def _summary_was_tampered_with(self) -> bool:
        editor = (self.editor_of(self.summary) if self.summary else None) or ""
        return editor not in ("", self.api.login) and not self._is_us(editor)

    def _is_us(self, login: str) -> bool:
        """GraphQL leaves the suffix off a bot's name."""
        return self.api.login.endswith("[bot]") and self.api.login in (login, f"{login}[bot]")


def destination(remote_url: str, api_url: str | None) -> tuple[str, str]:
    """The API and the repository. The token goes to GitHub or where the user says, never to a remote's host."""
    found = _REMOTE.fullmatch(remote_url)
    if not found:
        raise UsageError(
            "The remote's URL does not name a repository as HOST/OWNER/NAME. See `git remote -v`."
        )
    host = (found["host"] or found["ssh_host"]).lower()
    if api_url and not api_url.startswith(("https://", "http://")):
        raise UsageError("GITHUB_API_URL must be a URL, such as https://HOST/api/v3.")
    if not api_url and host not in _GITHUB_HOSTS:
        raise UsageError(
            f"The remote is on {host}, not github.com, so your token was not sent. "
            "For GitHub Enterprise Server, set GITHUB_API_URL to https://HOST/api/v3."
        )
    return api_url or "https://api.github.com", found["name"]


def open_draft(draft: Draft) -> str:
    """Returns the pull request's address."""
    url, repository = destination(draft.remote.url, os.environ.get("GITHUB_API_URL"))
    if draft.remote.tips.get(draft.branch) != draft.head:
        state = "differs from what was pushed" if draft.branch in draft.remote.tips else "is not pushed"
        raise UsageError(f"`{draft.branch}` {state}. Push it to {draft.remote.name} first.")
    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not token:
        raise UsageError(
            "There is no token. Set GITHUB_TOKEN or GH_TOKEN to one that may write pull requests."
        )
    request = {"title": draft.title, "body": draft.body, "head": draft.branch, "base": draft.base}
    try:
        return str(Api(url, token, repository).write("POST", "pulls", request | {"draft": True})["html_url"])
    except ApiError as error:
        if error.may_have_landed:
            raise OSError(
                f"{error}\nIt may have been opened. Running this again makes no second one."
            ) from None
        raise UsageError(_explained(error, draft, repository)) from None


def _explained(error: ApiError, draft: Draft, repository: str) -> str:
    if "already exists" in str(error):
        return f"`{draft.branch}` already has an open pull request in {repository}. It was left as it is."
    if "'field': 'head'" in str(error):
        return f"{repository} has no branch `{draft.branch}`. Push it first."
    if error.status in (401, 403, 404):
        return f"{error}\nCheck that the token is valid and may write pull requests in {repository}."
    return str(error)


def refresh(api: Api, head: str, passes: bool) -> bool:
    """Re-run the head's verdict job if it says otherwise, and return whether it did."""
    runs = api.get("actions/runs", head_sha=head, event="pull_request", per_page=100)["workflow_runs"]
    for run in sorted(runs, key=lambda each: each["id"], reverse=True):
        jobs = api.get(f"actions/runs/{run['id']}/jobs", per_page=100)["jobs"]
        if job := next((each for each in jobs if each["name"] == JOB_NAME), None):
            is_stale = job["status"] == "completed" and (job["conclusion"] == "success") != passes
            if is_stale:
                api.write("POST", f"actions/jobs/{job['id']}/rerun")
            return bool(is_stale)
    return False
