"""Bringing the required check into line after a decision: a run started by a comment is not on the head."""

from githarness.github.api import Api

JOB_NAME = "githarness"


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
