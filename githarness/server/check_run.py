"""The `githarness` check on a commit. It is looked up before it is made, so a second attempt adds none."""

from itertools import count

from githarness.report.model import Status
from githarness.server.installation import Installation
from githarness.server.schema import Run

NAME = "githarness"
_LONGEST_SUMMARY = 65_000  # bytes
# GitHub lets `neutral` pass a required check, so a review that could not look is a failure.
_CONCLUSIONS = {"SUCCEEDED": "success", "FAILED": "failure", "BLOCKED": "failure", "CANCELED": "cancelled"}


class CheckRun:
    def __init__(self, installation: Installation, run: Run, head: str) -> None:
        own = f"{run.lane} {run.id}"
        check_id, made_by, status = _latest(installation, run, head)
        # A finished check cannot be set running again, so a re-run takes a new one.
        if not check_id or (run.payload.get("again") and made_by != own and status == "completed"):
            body = {"name": NAME, "head_sha": head, "status": "in_progress", "external_id": own}
            check_id, status = installation.api.write("POST", "check-runs", body)["id"], "in_progress"
        self._path, self.has_verdict = f"check-runs/{check_id}", status == "completed"

    def finish(self, installation: Installation, status: Status, summary: str) -> None:
        if status == "CANCELED" and self.has_verdict:
            return
        text = summary.encode(errors="replace")[:_LONGEST_SUMMARY].decode(errors="ignore")
        output = {"title": status.capitalize(), "summary": text}
        body = {"status": "completed", "conclusion": _CONCLUSIONS[status], "output": output}
        installation.api.write("PATCH", self._path, body)


def is_pending(installation: Installation, run: Run, head: str) -> bool:
    return _latest(installation, run, head)[2] not in ("", "completed")


def _latest(installation: Installation, run: Run, head: str) -> tuple[int, str, str]:
    """The id, maker and status of the newest check from the run's lane."""
    query = {"check_name": NAME, "app_id": installation.app_id, "filter": "all", "per_page": 100}
    found = []
    for page in count(1):
        checks = installation.api.get(f"commits/{head}/check-runs", page=page, **query)["check_runs"]
        found += [(each["id"], each["external_id"] or "", each["status"]) for each in checks]
        if len(checks) < 100:
            break
    return max((each for each in found if each[1].startswith(f"{run.lane} ")), default=(0, "", ""))
