"""Requests to Gitea's API, which Forgejo shares."""

from collections.abc import Iterator
from functools import cached_property
from itertools import count
from typing import Any

from requests import RequestException, Session
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from githarness.hosts.base import Json, RequestError

# A POST is never repeated, since it may have been stored.
_RETRY = Retry(
    total=2,
    backoff_factor=0.5,
    allowed_methods=("GET", "PATCH"),
    status_forcelist=(429, 500, 502, 503, 504),
    raise_on_status=False,
)


class ApiError(RequestError):
    host = "Gitea"


class Api:
    """A client for one repository, to which all paths are relative."""

    def __init__(self, url: str, token: str, repository: str) -> None:
        self.repository, self.token, self._url = repository, token, url.rstrip("/")
        self._session = Session()
        self._session.mount(self._url, HTTPAdapter(max_retries=_RETRY))
        self._session.headers["Authorization"] = f"token {token}"

    @cached_property
    def user(self) -> Json:
        """The account that the token posts as."""
        return dict(self._send("GET", "/user"))

    def get(self, path: str, **query: Any) -> Any:
        return self._send("GET", f"/repos/{self.repository}/{path}", params=query)

    def pages(self, path: str) -> Iterator[Json]:
        """The items of a list that is paged. Many of Gitea's are not, and answer every page in full."""
        for page in count(1):
            if not (items := self.get(path, limit=50, page=page)):
                return
            yield from items

    def write(self, method: str, path: str, body: Json) -> None:
        self._send(method, f"/repos/{self.repository}/{path}", json=body)

    def _send(self, method: str, path: str, **content: Any) -> Any:
        try:
            # A redirect would turn a POST into a GET, which then seems to succeed.
            reply = self._session.request(
                method, self._url + path, timeout=30, allow_redirects=method == "GET", **content
            )
            if reply.status_code >= 300:
                raise ApiError(reply.status_code, reply.text)
            return reply.json()
        except RequestException as error:
            raise ApiError(0, type(error).__name__) from None
