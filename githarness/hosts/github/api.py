"""Requests to GitHub. PyGithub's own retry repeats POSTs, which would post a review twice, so it is off."""

import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import count
from typing import Any

from github import Auth, Github, GithubException
from requests import RequestException

from githarness.hosts.base import Json, RequestError

ACTIONS_BOT = "github-actions[bot]"
SECONDS_BETWEEN_WRITES = 0.25  # GitHub refuses bursts
_ATTEMPTS = 3
_LONGEST_WAIT_SECONDS = 90


class GitHubError(RequestError):
    host = "GitHub"


class GitHubApi:
    """A client for one repository, to which all paths are relative."""

    def __init__(self, url: str, token: str, repository: str, login: str | None = None) -> None:
        self.repository, self._login = repository, login
        self._requester = Github(
            base_url=url.rstrip("/"),
            auth=Auth.Token(token),
            retry=None,
            timeout=30,
            seconds_between_requests=None,
            seconds_between_writes=SECONDS_BETWEEN_WRITES,
        ).requester

    @cached_property
    def login(self) -> str:
        """The account that the token posts as."""
        try:
            return self._login or str(self._send("GET", "/user")[1]["login"])
        except GitHubError as error:
            if error.status not in (401, 403, 404):
                raise
            return ACTIONS_BOT  # its token may not ask who it is

    def get(self, path: str, **query: Any) -> Any:
        return self._send("GET", f"/repos/{self.repository}/{path}", parameters=query)[1]

    def pages(self, path: str) -> Iterator[Json]:
        for page in count(1):
            query = {"per_page": 100, "page": page}
            headers, items = self._send("GET", f"/repos/{self.repository}/{path}", parameters=query)
            yield from items
            if 'rel="next"' not in headers.get("link", ""):
                return

    def write(self, method: str, path: str, body: Json | None = None) -> Any:
        return self._send(method, f"/repos/{self.repository}/{path}", input=body)[1]

    def graphql(self, query: str, **variables: Any) -> Json:
        request = partial(self._requester.graphql_query, query, variables)
        data: Json = with_retries(request, repeatable=True)[1].get("data") or {}
        return data

    def _send(self, method: str, url: str, **content: Any) -> tuple[Json, Any]:
        request = partial(self._requester.requestJsonAndCheck, method, url, **content)
        return with_retries(request, repeatable=method != "POST")


def with_retries(request: Callable[[], tuple[Json, Any]], *, repeatable: bool) -> tuple[Json, Any]:
    for attempt in count(1):
        try:
            return request()
        except GithubException as error:
            failure, wait = GitHubError(error.status, str(error.data)), _rate_limit_wait(error)
        except RequestException as error:
            failure, wait = GitHubError(0, type(error).__name__), None
        if wait is None and repeatable and failure.may_have_landed:
            wait = attempt / 2
        if wait is None or wait > _LONGEST_WAIT_SECONDS or attempt == _ATTEMPTS:
            break
        time.sleep(wait)
    raise failure


def _rate_limit_wait(error: GithubException) -> float | None:
    headers = {name.lower(): str(value) for name, value in (error.headers or {}).items()}
    if error.status not in (403, 429):
        return None
    if headers.get("retry-after", "").isdigit():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0":
        return max(int(headers.get("x-ratelimit-reset", 0)) - time.time(), 0) + 1
    return 60 if error.status == 429 or "rate limit" in str(error.data).lower() else None
