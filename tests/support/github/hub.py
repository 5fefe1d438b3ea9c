"""The loopback GitHub: one private repository, its people, tokens, pull requests and workflow runs."""

import itertools
import threading
import time

from tests.support.github.calls import Fault, Refusal, Token
from tests.support.github.pull import Pull
from tests.support.github.remote import Remote
from tests.support.github.server import Server

BOT = "github-actions[bot]"
WRITE = {"contents": "read", "pull-requests": "write", "actions": "write"}
READ_ONLY = dict.fromkeys(WRITE, "read")


class GitHub:
    """Use it as a context manager. One lock guards all state, so requests may come from many threads."""

    full_name = "acme/shop"

    def __init__(self, folder):
        self.remote = Remote(folder / "remote.git")
        self.lock = threading.RLock()
        self.ids = itertools.count(5_000_000_000)  # real ids no longer fit 32 bits
        self._seconds = itertools.count(int(time.time()))
        self.roles = {"author": "write", "writer": "write", "admin": "admin", "reader": "read"}
        self.tokens, self.pulls, self.workflow_runs = {}, {}, []
        self.pushed_at = {}  # by repository, for any branch
        self.calls = []
        self.violations = []  # requests that the OpenAPI description does not allow
        self.faults = []
        self.app, self.check_runs = None, []
        self.remote.point("refs/heads/main", self.remote.commit(None, {"README.md": "A project.\n"}))

    def __enter__(self):
        self._server = Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.api_url, self.graphql_url = f"{self.url}/api/v3", f"{self.url}/api/graphql"
        self.clone_url = f"{self.url}/{self.full_name}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def tip(self, branch="main"):
        return self.remote.read("rev-parse", f"refs/heads/{branch}").strip()

    def commit(self, files, branch="main", parent=None):
        with self.lock:
            commit = self.remote.commit(parent or self.tip(branch), files)
            self.remote.point(f"refs/heads/{branch}", commit)
            self.pushed_at[self.full_name] = self.now()
            return commit

    def open_pull(self, files, author="author", base="main", fork=False, draft=False):
        with self.lock:
            number = len(self.pulls) + 1
            self.pulls[number] = Pull(self, number, author, base, fork, draft)
            self.pulls[number].push(files)
            return self.pulls[number]

    def token(self, permissions=WRITE, login=BOT):
        text = f"loopback-{next(self.ids)}"
        self.tokens[text] = Token(login, permissions)
        return text

    def workflow_run(self, pull, jobs, event="pull_request", status="completed"):
        """Record a run on the current head. `jobs` maps each job's name to its conclusion."""
        number, api = next(self.ids), f"{self.repository_json()['url']}/actions"
        run = {"id": number, "event": event, "status": status, "head_sha": pull.head, "jobs": []}
        run |= {"url": f"{api}/runs/{number}", "jobs_url": f"{api}/runs/{number}/jobs"}
        for name, conclusion in jobs.items():
            job = {"id": next(self.ids), "run_id": number, "name": name, "conclusion": conclusion}
            job |= {"status": "completed" if conclusion else "queued", "url": f"{api}/jobs/{job['id']}"}
            run["jobs"].append(job)
        self.workflow_runs.append(run)
        return run

    def fail(self, operation, stored=False, times=1):
        """Answer 502, either before doing the work or after it."""
        self.faults.append(Fault(operation, stored=stored, times=times))

    def rate_limit(self, operation, status=403, retry_after=None, reset_in=None, times=1):
        """The primary limit if `reset_in` is given, otherwise the secondary one."""
        message, headers = "You have exceeded a secondary rate limit.", {}
        if retry_after is not None:
            headers["Retry-After"] = retry_after
        if reset_in is not None:
            message = "API rate limit exceeded for installation."
            headers |= {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + reset_in}
        self.faults.append(Fault(operation, Refusal(status, message, headers=headers), times=times))

    @property
    def writes(self):
        return [call for call in self.calls if call.is_write]

    def now(self):
        """Each event takes a second, so that timestamps show the order of events."""
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(next(self._seconds)))

    def user_json(self, login):
        kind = "Bot" if login.endswith("[bot]") else "User"
        return {"login": login, "type": kind, "url": f"{self.api_url}/users/{login}"}

    def repository_json(self, full_name=full_name):
        owner, name = full_name.split("/")
        return {
            "name": name,
            "full_name": full_name,
            "owner": self.user_json(owner),
            "private": True,
            "fork": full_name != self.full_name,
            "pushed_at": self.pushed_at.get(full_name),
            "default_branch": "main",
            "url": f"{self.api_url}/repos/{full_name}",
            "html_url": f"{self.url}/{full_name}",
            "clone_url": f"{self.url}/{full_name}.git",
        }
