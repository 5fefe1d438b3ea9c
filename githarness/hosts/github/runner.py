"""What an Actions runner provides, and takes back."""

import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from githarness.errors import UsageError
from githarness.findings import SEVERITIES
from githarness.hosts.github.api import Api, Json
from githarness.report.model import Report


@dataclass(frozen=True)
class ActionEvent:
    name: str
    payload: Json

    @classmethod
    def from_environment(cls) -> "ActionEvent":
        path = Path(_variable("GITHUB_EVENT_PATH"))
        try:
            return cls(_variable("GITHUB_EVENT_NAME"), json.loads(path.read_bytes()))
        except (OSError, ValueError) as error:
            raise UsageError(f"GITHUB_EVENT_PATH does not name an event's JSON: {error}") from None

    @property
    def number(self) -> int | None:
        issue = self.payload.get("issue") or {}
        subject = self.payload.get("pull_request") or (issue if "pull_request" in issue else {})
        return subject.get("number") or (self.payload.get("number") if subject else None)

    @property
    def comment(self) -> Json | None:
        return self.payload.get("comment")

    @property
    def is_about_code(self) -> bool:
        """As opposed to something that a person said."""
        return self.name in ("pull_request", "pull_request_target", "merge_group")


def api_from_environment() -> Api:
    url = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    login = os.environ.get("GITHARNESS_BOT_LOGIN") or None
    return Api(url, _variable("GITHUB_TOKEN"), _variable("GITHUB_REPOSITORY"), login)


def hand_back(report: Report, page: str, **more: str) -> None:
    """Write the step's outputs, each on one line, and the job summary."""
    severities = Counter(finding.severity for finding in report.findings)
    set_outputs(status=report.status, **{each: severities[each] for each in SEVERITIES}, **more)
    _append("GITHUB_STEP_SUMMARY", f"{page[:300_000]}\n")


def set_outputs(**outputs: object) -> None:
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8") as file:
            file.write(text)


def _variable(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise UsageError(
        f"{name} is not set. `githarness pr` runs in GitHub Actions; elsewhere, use `review --base REF`."
    )
