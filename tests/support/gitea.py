"""A real Gitea on loopback, and the actions of `code_hosts` on it."""

import base64
import itertools
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache
from pathlib import Path

import requests

from tests.support.code_hosts import Seen
from tests.support.project import Project
from tests.support.server import Process, wait_for

PASSWORD = "only-on-loopback"
BOT = "review-bot"
ROLES = {"author": "write", "writer": "write", "admin": "admin", "reader": "read", BOT: "write"}
CONFIGURATION = """\
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[queue]
TYPE = channel
[log]
LEVEL = Warn
"""


@contextmanager
def running_gitea():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.ini").write_text(CONFIGURATION.format(port=port))
        # It must not inherit the folders and git settings of whichever test starts it.
        options, clean = {"cwd": folder}, ["env", "-i", f"HOME={folder}", f"PATH={os.environ['PATH']}"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # Gitea does not run as root
            options["user"] = "nobody"
            for path in (folder, f"{folder}/app.ini"):
                shutil.chown(path, "nobody")
        program = [*clean, shutil.which("gitea"), "--config", f"{folder}/app.ini", "--work-path", folder]
        create = f"admin user create --admin --username site --password {PASSWORD} --email site@example.com"
        for command in ("migrate", create):
            subprocess.run(program + command.split(), check=True, capture_output=True, **options)
        process = Process([*program, "web"], Path(folder, "web.log"), **options)
        try:
            yield Gitea(f"http://127.0.0.1:{port}")
        finally:
            process.kill()


class Gitea:
    def __init__(self, url):
        self.url, self.numbers, self.session = url, itertools.count(1), cache(self._session)
        wait_for(self._is_up)
        self.tokens = {"site": self.token("site", "all")}
        for login in ROLES:
            account = {"username": login, "email": f"{login}@example.com", "must_change_password": False}
            self.api("POST", "/admin/users", password=PASSWORD, **account)
        self.tokens[BOT] = self.token(BOT, "read:user", "write:issue", "write:repository")
        self.api("POST", "/orgs", username="acme")

    def api(self, method, path, login="site", /, **content):
        headers = {"Authorization": f"token {self.tokens['site']}", "Sudo": login}
        reply = requests.request(method, f"{self.url}/api/v1{path}", headers=headers, json=content or None)
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    def token(self, login, *scopes):
        wanted = {"name": f"token-{next(self.numbers)}", "scopes": scopes}
        reply = requests.post(f"{self.url}/api/v1/users/{login}/tokens", json=wanted, auth=(login, PASSWORD))
        return reply.json()["sha1"]

    def submit(self, login, path, /, **fields):
        """Send a form of Gitea's pages, for what its API cannot do."""
        session = self.session(login)
        session.post(
            self.url + path, data=fields | {"_csrf": session.cookies.get("_csrf")}
        ).raise_for_status()

    def _session(self, login):
        session = requests.Session()
        session.post(f"{self.url}/user/login", data={"user_name": login, "password": PASSWORD})
        return session

    def _is_up(self):
        with suppress(requests.ConnectionError):
            return requests.get(f"{self.url}/api/healthz").ok


class GiteaRepository:
    """A private repository. Its bot is no admin, so it cannot ask what others may do."""

    def __init__(self, gitea, folder, owner="acme"):
        self.gitea, self.folder, name = gitea, folder, f"shop-{next(gitea.numbers)}"
        self.name = f"{owner}/{name}"
        gitea.api("POST", f"/admin/users/{owner}/repos", name=name, private=True, auto_init=True)
        for login in ROLES.keys() - {owner}:
            self.api("PUT", f"collaborators/{login}", permission=ROLES[login])

    def api(self, method, path, login="site", /, **content):
        return self.gitea.api(method, f"/repos/{self.name}/{path}", login, **content)

    def commit(self, files, **branches):
        changes = [
            {"operation": "upload", "path": path, "content": base64.b64encode(text.encode()).decode()}
            for path, text in files.items()
        ]
        return self.api("POST", "contents", "author", files=changes, **branches)["commit"]["sha"]

    def open(self, files, title="Change"):
        branch = f"change-{next(self.gitea.numbers)}"
        self.commit(files, new_branch=branch)
        return GiteaPull(self, self.api("POST", "pulls", "author", head=branch, base="main", title=title))

    def job(self, event, payload, token):
        """What a runner gives a job: a shallow checkout with no credentials, and GitHub's variables."""
        folder = self.folder / f"job-{next(self.gitea.numbers)}"
        checkout, url = Project(folder / "workspace"), self.gitea.url
        ref = "main" if event == "issue_comment" else f"refs/pull/{payload['number']}/head"
        checkout.git("remote", "add", "origin", f"{url}/{self.name}")
        header = f"http.extraheader=Authorization: token {token}"
        checkout.git("-c", header, "fetch", "-q", "--depth=1", "origin", ref)
        checkout.git("checkout", "-q", "FETCH_HEAD")
        (folder / "event.json").write_text(json.dumps(payload))
        return checkout, {
            "CI": "true",
            "GITEA_ACTIONS": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": f"{url}/api/v1",
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_REPOSITORY": self.name,
            "GITHUB_SERVER_URL": url,
            "GITHUB_TOKEN": token,
        }


class GiteaPull:
    def __init__(self, repository, stored):
        self.repository, self.gitea, self.api = repository, repository.gitea, repository.api
        self.number, self.branch, self.head = stored["number"], stored["head"]["ref"], stored["head"]["sha"]

    def push(self, files):
        self.head = self.repository.commit(files, branch=self.branch)
        wait_for(lambda: self.head in str(self.api("GET", f"issues/{self.number}/timeline")))

    def general(self):
        return [_seen(stored) for stored in self.api("GET", f"issues/{self.number}/comments")]

    def threads(self):
        """As the tab of changed files groups them: by line."""
        threads = {}
        for stored in self._inline():
            seen = _seen(stored)
            if threads.setdefault(seen.place, seen) is not seen:
                threads[seen.place].replies.append(seen)
        return list(threads.values())

    def say(self, login, text, thread=None):
        if not thread:
            return self.api("POST", f"issues/{self.number}/comments", login, body=text)
        path, side, line = thread.place
        form = {"path": path, "side": "proposed" if side == "new" else "previous", "line": line}
        form |= {"origin": "timeline", "single_review": "true", "latest_commit_id": self.head}
        page = f"/{self.repository.name}/pulls/{self.number}/files/reviews/comments"
        self.gitea.submit(login, page, content=text, reply=thread.stored["pull_request_review_id"], **form)
        return self._inline()[-1]

    def edit(self, comment, login, text):
        # Gitea's times are in whole seconds.
        wait_for(lambda: time.time() > datetime.fromisoformat(comment.stored["created_at"]).timestamp() + 1)
        self.api("PATCH", f"issues/comments/{comment.stored['id']}", login, body=text)

    def resolve(self, thread, login):
        page = f"/{self.repository.name}/issues/resolve_conversation"
        self.gitea.submit(login, page, origin="timeline", action="Resolve", comment_id=thread.stored["id"])

    def approve(self, login):
        self.api("POST", f"pulls/{self.number}/reviews", login, event="APPROVED", commit_id=self.head)

    def job(self, comment=None):
        if comment:
            issue = self.api("GET", f"issues/{self.number}")
            event, payload = "issue_comment", {"action": "created", "issue": issue, "comment": comment}
        else:
            pull = self.api("GET", f"pulls/{self.number}")
            event, payload = "pull_request", {"number": self.number, "pull_request": pull}
        sender = (comment or pull)["user"]
        return self.repository.job(event, payload | {"sender": sender}, self.gitea.tokens[BOT])

    def _inline(self):
        reviews = f"pulls/{self.number}/reviews"
        comments = (
            self.api("GET", f"{reviews}/{review['id']}/comments") for review in self.api("GET", reviews)
        )
        return sorted(itertools.chain(*comments), key=lambda stored: stored["id"])


def _seen(stored):
    login, place = stored["user"]["login"], None
    if "path" in stored:
        line = stored["position"]
        place = (stored["path"], "new" if line else "old", line or stored["original_position"])
    return Seen(stored, "bot" if login == BOT else login, stored["body"], place)
