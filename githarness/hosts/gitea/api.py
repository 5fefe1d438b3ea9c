"""Requests to Gitea's API, which Forgejo shares."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from itertools import count
from typing import Any

from requests import PreparedRequest, RequestException, Session
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from githarness.hosts.base import Json, RequestError

TIMEOUT_SECONDS = 30
# A POST is never repeated, since it may have been stored.
_RETRY = Retry(
    total=2,
    backoff_factor=0.5,
    allowed_methods=("GET", "PATCH"),
    status_forcelist=(429, 500, 502, 503, 504),
    raise_on_status=False,
)


class GiteaError(RequestError):
    host = "Gitea"


class GiteaApi:
    """A client for one repository, to which all paths are relative."""

    def __init__(self, url: str, token: str, repository: str) -> None:
        self.repository, self.token, self._url = repository, token, url.rstrip("/")
        self._session = Session()
        self._session.mount(self._url, HTTPAdapter(max_retries=_RETRY))
        self._session.auth = self._authorize  # a plain header would lose to the runner's .netrc
        self._server_ahead = 0.0

    def now(self) -> int:
        """The time by the server's clock, which may differ from the runner's."""
        return round(time.time() + self._server_ahead)

    @cached_property
    def user(self) -> Json:
        """The account that the token posts as."""
        return dict(self._send("GET", "/user"))

    def get(self, path: str, **query: Any) -> Any:
        return self._send("GET", f"/repos/{self.repository}/{path}", params=query)

    def pages(self, path: str) -> list[Json]:
        """A whole list. Some servers answer every page in full, so it ends with a page that adds nothing."""
        items: dict[int, Json] = {}
        for page in count(1):
            found = {item["id"]: item for item in self.get(path, limit=50, page=page) or ()}
            if found.keys() <= items.keys():
                break
            items |= found
        return list(items.values())

    def write(self, method: str, path: str, body: Json) -> None:
        self._send(method, f"/repos/{self.repository}/{path}", json=body)

    def _authorize(self, request: PreparedRequest) -> PreparedRequest:
        request.headers["Authorization"] = f"token {self.token}"
        return request

    def _send(self, method: str, path: str, **content: Any) -> Any:
        try:
            # A redirect would turn a POST into a GET, which then seems to succeed.
            reply = self._session.request(
                method, self._url + path, timeout=TIMEOUT_SECONDS, allow_redirects=method == "GET", **content
            )
            with suppress(ValueError):
                self._server_ahead = (
                    parsedate_to_datetime(reply.headers.get("Date", "")).timestamp() - time.time()
                )
            if reply.status_code >= 300:
                raise GiteaError(reply.status_code, reply.text)
            return reply.json()
        except RequestException as error:
            raise GiteaError(0, type(error).__name__) from None
