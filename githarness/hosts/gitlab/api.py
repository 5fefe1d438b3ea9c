"""Requests to GitLab, through python-gitlab."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import quote

from gitlab import Gitlab, GitlabError
from requests import RequestException

from githarness.hosts.base import Json, RequestError


class GitLabError(RequestError):
    host = "GitLab"


class GitLabApi:
    """A client for one project, to which all paths are relative."""

    def __init__(self, url: str, token: str, project: str, authority: str | None = None) -> None:
        """`authority` is a file of certificates, for a server that the usual ones do not vouch for."""
        self._project = f"/projects/{quote(project, safe='')}"
        self._client = Gitlab(
            url, private_token=token, ssl_verify=authority or True, timeout=30, keep_base_url=True
        )

    @cached_property
    def login(self) -> str:
        """The account that the token posts as."""
        return str(self._send("get", "/user")["username"])

    def get(self, path: str) -> Any:
        return self._send("get", f"{self._project}/{path}")

    def pages(self, path: str, **query: Any) -> list[Json]:
        with _translated():
            url, query = f"{self._project}/{path}", query | {"per_page": 100}
            return list(
                self._client.http_list(url, query, iterator=True, retry_transient_errors=True, max_retries=2)
            )

    def text(self, path: str) -> str:
        with _translated():
            return self._client.http_request("get", f"{self._project}/{path}").content.decode(
                errors="replace"
            )

    def write(self, method: str, path: str, body: Json) -> None:
        self._send(method, f"{self._project}/{path}", body)

    def graphql(self, query: str, **variables: Any) -> Json:
        reply = self._send(
            "post", f"{self._client.url}/api/graphql", {"query": query, "variables": variables}
        )
        return reply.get("data") or {}

    def _send(self, method: str, path: str, body: Json | None = None) -> Any:
        with _translated():
            # A POST is never repeated after an outage, since it may have been stored.
            return self._client.http_request(
                method, path, post_data=body, retry_transient_errors=method != "post", max_retries=2
            ).json()


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except GitlabError as error:
        raise GitLabError(error.response_code or 0, str(error.error_message)) from None
    except RequestException as error:
        raise GitLabError(0, type(error).__name__) from None
