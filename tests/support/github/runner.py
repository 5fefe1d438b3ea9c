"""An Actions runner: each job gets a new shallow checkout, an event, a token and the GITHUB_* variables."""

import base64
import itertools
import json
import re
from dataclasses import dataclass

import pytest

from tests.support.github.hub import BOT, READ_ONLY, WRITE, GitHub
from tests.support.project import Project

DEPENDABOT = "dependabot[bot]"
ACTIONS = {
    "pull_request": "synchronize",
    "pull_request_target": "synchronize",
    "pull_request_review": "submitted",
    "pull_request_review_comment": "created",
    "issue_comment": "created",
    "merge_group": "checks_requested",
}
ON_DEFAULT_BRANCH = ("issue_comment", "pull_request_target")


@dataclass
class Result:
    returncode: int
    stdout: str
    stderr: str
    outputs: dict
    summary: str


@dataclass
class Job:
    """`env` holds GITHUB_TOKEN too, which a real runner gives only to the steps that ask for it."""

    checkout: Project
    env: dict
    payload: dict
    folder: object

    def execute(self, *command, env=None):
        """Run one step."""
        output, summary = self.folder / "output", self.folder / "summary"
        output.write_bytes(b"")
        summary.write_bytes(b"")
        files = {"GITHUB_OUTPUT": str(output), "GITHUB_STEP_SUMMARY": str(summary)}
        done = self.checkout.execute(*command, env=self.env | files | (env or {}))
        pairs = re.findall(
            r"^([\w-]+)(?:=([^\n]*)|<<([^\n]+)\n(.*?)\n\3)$", output.read_text("utf-8"), re.M | re.S
        )
        outputs = {name: line or block for name, line, _, block in pairs}
        return Result(done.returncode, done.stdout, done.stderr, outputs, summary.read_text("utf-8"))

    def run(self, *arguments, env=None):
        return self.execute("githarness", *arguments, env=env)


class Runner:
    def __init__(self, hub, folder):
        self.hub, self.folder, self._numbers = hub, folder, itertools.count(1)

    def job(self, pull, event="pull_request", permissions=WRITE, login=BOT, ahead=(), **fields):
        """A job for an event on `pull`.

        `fields` go into the payload: `comment=`, `review=`, `action=`. `ahead` are the pull requests before this
        one in the merge queue. Where GitHub withholds secrets, the token is read-only and the key is empty.
        """
        payload, ref, commit = self._event(pull, event, ahead, fields)
        untrusted = pull.fork or payload["sender"]["login"] == DEPENDABOT
        restricted = untrusted and event not in (*ON_DEFAULT_BRANCH, "merge_group")
        token = self.hub.token(READ_ONLY if restricted else permissions, login)
        number = next(self._numbers)
        folder = self.folder / f"job-{number}"
        checkout = self._check_out(folder / "workspace", ref, token)
        (folder / "temp").mkdir()
        (folder / "event.json").write_text(json.dumps(payload), encoding="utf-8")
        env = {
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTOR": payload["sender"]["login"],
            "GITHUB_API_URL": self.hub.api_url,
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_GRAPHQL_URL": self.hub.graphql_url,
            "GITHUB_REF": ref,
            "GITHUB_REPOSITORY": self.hub.full_name,
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_RUN_ID": str(number),
            "GITHUB_SERVER_URL": self.hub.url,
            "GITHUB_SHA": commit,
            "GITHUB_TOKEN": token,
            "GITHUB_WORKSPACE": str(checkout.root),
            "RUNNER_TEMP": str(folder / "temp"),
            "XDG_DATA_HOME": str(folder / "data"),
        }
        if event in ("pull_request", "pull_request_target"):
            env |= {"GITHUB_BASE_REF": pull.base, "GITHUB_HEAD_REF": pull.branch}
        if restricted:
            env |= dict.fromkeys(("GITHARNESS_API_KEY", "GITHARNESS_BASE_URL", "GITHARNESS_MODEL"), "")
        return Job(checkout, env, payload, folder)

    def _event(self, pull, event, ahead, fields):
        hub = self.hub
        cause = fields.get("comment") or fields.get("review") or pull.json()
        payload = {"action": ACTIONS[event], "repository": hub.repository_json(), "sender": cause["user"]}
        if event == "merge_group":
            commit = hub.tip(pull.base)
            for queued in (*ahead, pull):
                base, commit = commit, hub.remote.merge(commit, queued.head)
                ref = f"refs/heads/gh-readonly-queue/{pull.base}/pr-{queued.number}-{base}"
                hub.remote.point(ref, commit)
            group = {
                "head_sha": commit,
                "head_ref": ref,
                "base_sha": base,
                "base_ref": f"refs/heads/{pull.base}",
            }
            return payload | {"merge_group": group} | fields, ref, commit
        if event == "issue_comment":
            link = {"url": pull.json()["url"]}
            payload["issue"] = {
                "number": pull.number,
                "user": hub.user_json(pull.author),
                "pull_request": link,
            }
        else:
            payload["pull_request"] = pull.json()
        if event in ON_DEFAULT_BRANCH:
            return payload | fields, "refs/heads/main", hub.tip()
        ref, commit = f"refs/pull/{pull.number}/merge", hub.remote.merge(hub.tip(pull.base), pull.head)
        hub.remote.point(ref, commit)
        return payload | fields, ref, commit

    def _check_out(self, path, ref, token):
        """What actions/checkout leaves with `persist-credentials: false`."""
        checkout = Project(path)
        local = "refs/remotes/" + ref.removeprefix("refs/").replace("heads/", "origin/", 1)
        header = "AUTHORIZATION: basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()
        checkout.git("remote", "add", "origin", self.hub.clone_url)
        checkout.git(
            "-c", f"http.extraheader={header}", "fetch", "-q", "--depth=1", "origin", f"+{ref}:{local}"
        )
        checkout.git("checkout", "-q", "--detach", local)
        return checkout


@pytest.fixture
def github(tmp_path, monkeypatch):
    """GitHub on loopback. The test fails if a request departed from the OpenAPI description."""
    monkeypatch.setattr("githarness.hosts.github.api.SECONDS_BETWEEN_WRITES", 0)  # it accepts bursts
    with GitHub(tmp_path / "github") as hub:
        yield hub
    assert hub.violations == []


@pytest.fixture
def runner(github, tmp_path):
    return Runner(github, tmp_path / "runner")
