"""Opening a draft pull request, when a person asks for it."""

import os
import re

from githarness.errors import UsageError
from githarness.github.api import Api, ApiError
from githarness.workflows.draft import Draft

_REMOTE = re.compile(
    r"(?:(?:https?|ssh|git)://(?:[^/?#]*@)?(?P<host>[\w.-]+)(?::\d+)?/|(?:[\w.-]+@)?(?P<ssh_host>[\w.-]+):/?)"
    r"(?P<name>\w[\w.-]*/(?!\.+/?$)[\w.-]+?)(?:\.git)?/?",
    re.ASCII,
)
_GITHUB_HOSTS = ("github.com", "www.github.com", "ssh.github.com")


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
