"""GitHub's pull requests: reading and writing one as a `CodeHost`, and opening a draft."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from urllib.parse import quote

from githarness.errors import UsageError
from githarness.hosts.base import (
    Approval,
    CodeHost,
    Comment,
    DiffMismatch,
    Editor,
    InlineComment,
    Json,
    Permission,
    PullRequest,
    Thread,
    if_offered,
    patch_hunks,
    place,
)
from githarness.hosts.github.api import GitHubApi, GitHubError
from githarness.pipeline.draft import Draft

_THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { id isResolved resolvedBy { login } comments(first: 1) { nodes { id editor { login } } } } } } } }"""
_EDITOR = "query($id: ID!) { node(id: $id) { ... on Comment { editor { login } } } }"
_RESOLVE = "mutation($threadId: ID!) { resolveReviewThread(input: {threadId: $threadId}) { thread { id } } }"
_PERMISSIONS: dict[str, Permission] = {"admin": "admin", "maintain": "write", "write": "write"}
_REMOTE = re.compile(
    r"(?:(?:https?|ssh|git)://(?:[^/?#]*@)?(?P<host>[\w.-]+)(?::\d+)?/|(?:[\w.-]+@)?(?P<ssh_host>[\w.-]+):/?)"
    r"(?P<name>\w[\w.-]*/(?!\.+/?$)[\w.-]+?)(?:\.git)?/?",
    re.ASCII,
)
_GITHUB_HOSTS = ("github.com", "www.github.com", "ssh.github.com")


class GitHubHost(CodeHost):
    write_permission = "pull-requests: write"

    def __init__(self, api: GitHubApi, number: int) -> None:
        self.api, self.number = api, number

    def pull_request(self) -> PullRequest:
        pull = self.api.get(f"pulls/{self.number}")
        pushed_at = (pull["head"].get("repo") or {}).get("pushed_at")
        url = (pull["base"].get("repo") or {}).get("html_url")
        return PullRequest(
            author=author_of(pull),
            head=pull["head"]["sha"],
            is_closed=pull.get("state") == "closed",
            is_outsider=is_outsider(pull),
            pushed_at=datetime.fromisoformat(pushed_at) if pushed_at else None,
            files_url=f"{url}/blob" if url else None,
            branch=pull["head"].get("ref"),
            title=pull.get("title") or "",
            body=pull.get("body") or "",
        )

    def comments(self) -> list[Comment]:
        return [
            Comment(
                id=comment["id"],
                handle=comment.get("node_id", ""),
                author=author_of(comment),
                body=comment.get("body") or "",
                created_at=datetime.fromisoformat(comment["created_at"]),
                is_updated=comment.get("updated_at") not in (None, comment["created_at"]),
                is_ours=author_of(comment) == self.api.login,
                is_inline=collection == "pulls",
                reply_to=comment.get("in_reply_to_id"),
                is_bot=(comment.get("user") or {}).get("type") == "Bot",
                place=place(
                    comment.get("path"), comment.get("line") if comment.get("side") != "LEFT" else None
                ),
            )
            for collection in ("issues", "pulls")
            for comment in self.api.pages(f"{collection}/{self.number}/comments")
        ]

    def threads(self) -> list[Thread]:
        """The threads that GitHub will show. One that is missing merely dismisses nothing."""
        owner, name = self.api.repository.split("/")
        nodes: list[Json] = []
        page = {"hasNextPage": True, "endCursor": None}
        with suppress(GitHubError):
            while page.get("hasNextPage"):
                data = self.api.graphql(
                    _THREADS, owner=owner, name=name, number=self.number, after=page["endCursor"]
                )
                found = ((data.get("repository") or {}).get("pullRequest") or {}).get("reviewThreads") or {}
                nodes += found.get("nodes", ())
                page = found.get("pageInfo") or {}
        return [
            Thread(
                id=node["id"],
                first_comment=first["id"],
                is_edited=bool(first.get("editor")),
                is_resolved=node["isResolved"],
                resolved_by=author_of(node, "resolvedBy"),
            )
            for node in nodes
            for first in node["comments"]["nodes"][:1]
        ]

    def approvals(self) -> list[Approval]:
        latest = {
            author_of(review): review
            for review in self.api.pages(f"pulls/{self.number}/reviews")
            if review["state"] not in ("COMMENTED", "PENDING")
        }
        return [
            Approval(review["id"], author, review.get("commit_id", ""))
            for author, review in latest.items()
            if review["state"] == "APPROVED"
        ]

    def permission(self, login: str) -> Permission:
        if not login or self._is_our_bot(login):
            return "none"
        found = if_offered(lambda: self.api.get(f"collaborators/{quote(login, safe='')}/permission"))
        return _PERMISSIONS.get(found["permission"], "none") if found else "none"

    def last_editor(self, comment: Comment) -> Editor:
        if not comment.is_updated:
            return "nobody"
        # A later timestamp does not prove an edit, since submitting a review also updates its comments.
        try:
            node = self.api.graphql(_EDITOR, id=comment.handle).get("node")
        except GitHubError as error:
            if error.may_have_landed:  # an outage, rather than a refusal
                raise
            return "unknown"
        if not (editor := author_of(node, "editor")):
            return "nobody" if node else "unknown"
        return "bot" if editor == self.api.login or self._is_our_bot(editor) else "other"

    def write_comment(self, body: str, replacing: Comment | None = None) -> None:
        if replacing:
            collection = "pulls" if replacing.is_inline else "issues"
            self.api.write("PATCH", f"{collection}/comments/{replacing.id}", {"body": body})
        else:
            self.api.write("POST", f"issues/{self.number}/comments", {"body": body})

    def reply(self, to: Comment, body: str) -> None:
        if to.is_inline:
            path = f"pulls/{self.number}/comments/{to.reply_to or to.id}/replies"
            self.api.write("POST", path, {"body": body})
        else:
            self.write_comment(body)

    def suggestion_tag(self, lines: range) -> str:
        return "suggestion"

    def post_review(self, head: str, body: str, comments: Sequence[InlineComment]) -> None:
        review = {
            "commit_id": head,
            "event": "COMMENT",
            "body": body,
            "comments": list(map(_as_json, comments)),
        }
        try:
            self.api.write("POST", f"pulls/{self.number}/reviews", review)
        except GitHubError as error:
            if error.status != 422:
                raise
            # GitHub's diff can differ from git's. For example, it shows no patch for a large file.
            files = self.api.pages(f"pulls/{self.number}/files")
            raise DiffMismatch(
                {file["filename"]: patch_hunks(file.get("patch") or "") for file in files}
            ) from error

    def resolve(self, thread: Thread) -> None:
        self.api.graphql(_RESOLVE, threadId=thread.id)

    def _is_our_bot(self, login: str) -> bool:
        # GraphQL leaves the suffix off a bot's name.
        return self.api.login.endswith("[bot]") and self.api.login in (login, f"{login}[bot]")


def author_of(item: Json | None, field: str = "user") -> str:
    return str(((item or {}).get(field) or {}).get("login", ""))


def is_outsider(pull: Json) -> bool:
    """Whether GitHub withholds secrets from this pull request's runs."""
    head, base = ((pull[side].get("repo") or {}).get("full_name") for side in ("head", "base"))
    return head != base or author_of(pull) == "dependabot[bot]"


def _as_json(comment: InlineComment) -> Json:
    side, lines = "LEFT" if comment.side == "old" else "RIGHT", comment.lines
    start = {"start_line": lines[0], "start_side": side} if len(lines) > 1 else {}
    return {"path": comment.path, "body": comment.body, "line": lines[-1], "side": side, **start}


def destination(remote_url: str, api_url: str | None) -> tuple[str, str]:
    """The API's URL and the repository. The token goes to GitHub or where the user says, never to a remote's host."""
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
    """Open a draft pull request, and return its address."""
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
        return str(
            GitHubApi(url, token, repository).write("POST", "pulls", request | {"draft": True})["html_url"]
        )
    except GitHubError as error:
        if error.may_have_landed:
            raise OSError(
                f"{error}\nIt may have been opened. Running this again makes no second one."
            ) from None
        raise UsageError(_explained(error, draft, repository)) from None


def _explained(error: GitHubError, draft: Draft, repository: str) -> str:
    if "already exists" in str(error):
        return f"`{draft.branch}` already has an open pull request in {repository}. It was left as it is."
    if "'field': 'head'" in str(error):
        return f"{repository} has no branch `{draft.branch}`. Push it first."
    if error.status in (401, 403, 404):
        return f"{error}\nCheck that the token is valid and may write pull requests in {repository}."
    return str(error)
