"""A stand-in for GitLab on loopback, written from its API documentation, and the actions of `code_hosts` on it.

It refuses what GitLab refuses. What GitLab would ignore or carry out unasked is listed in `violations`.
"""

import itertools
import json
import re
import threading
from datetime import UTC, datetime
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.code_hosts import Seen
from tests.support.github import diff
from tests.support.github.remote import Remote
from tests.support.project import Project

BOT, TOKEN = "project_7_bot_4f2a", "loopback-token"
LEVELS = {"author": 30, "writer": 30, "co-author": 50, "admin": 50, "maintainer": 40, "reader": 20, BOT: 30}
USER_IDS = {login: number for number, login in enumerate(LEVELS, 1)}
MERGE_REQUEST = r"/api/v4/projects/7/merge_requests/(\d+)"
POSITION = {"position_type", "base_sha", "start_sha", "head_sha", "old_path", "new_path"}
NO_LINE = '400 Bad request - Note {:line_code=>["can\'t be blank", "must be a valid line code"]}'


class Refusal(Exception):
    pass


class GitLab:
    """One project. Use it as a context manager."""

    def __init__(self, folder):
        self.folder, self.remote, self.ids = folder, Remote(folder / "remote.git"), itertools.count(1000)
        self.merge_requests, self.violations, self.artifacts = [], [], {}
        self.login, self.missing = BOT, ()  # the token's account, and the ends of paths that answer 404
        self.faults = []  # each a method, the end of a path, a status, and whether the work is done first
        self.remote.point("refs/heads/main", self.remote.commit(None, {"README.md": "A project.\n"}))

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.gitlab, self.url = self, f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def tip(self):
        return self.remote.read("rev-parse", "main").strip()

    def commit(self, files):
        self.remote.point("refs/heads/main", self.remote.commit(self.tip, files))

    def open(self, files):
        self.merge_requests.append(MergeRequest(self, len(self.merge_requests) + 1))
        self.merge_requests[-1].push(files)
        return self.merge_requests[-1]

    def answer(self, method, path, query, body):
        if path.endswith(self.missing):
            raise Refusal(404, "404 Not Found")
        if found := re.fullmatch(f"{MERGE_REQUEST}(.*)", path):
            return self.merge_requests[int(found[1]) - 1].answer(method, found[2].split("/")[1:], body)
        match method, path.removeprefix("/api/v4/projects/7/").split("/"):
            case "GET", ["", "api", "v4", "user"]:
                return _user(self.login)
            case "GET", ["members", "all"]:  # the query matches any part of a name
                found = (login for login in LEVELS if query.get("query", "") in login)
                return [{"username": name, "state": "active", "access_level": LEVELS[name]} for name in found]
            case "GET", ["members", "all", number]:
                (login,) = [login for login in LEVELS if USER_IDS[login] == int(number)]
                return _user(login) | {"state": "active", "access_level": LEVELS[login]}
            case "GET", ["pipelines", "1", "jobs"]:
                return [{"id": 2, "name": "githarness:gates"}, {"id": 1, "name": "githarness:review"}]
            case "GET", ["jobs", "2", "artifacts", name]:
                if name not in self.artifacts:
                    raise Refusal(404, "404 Not Found")
                return self.artifacts[name]
            case "POST", ["", "api", "graphql"] if "lastEditedBy" in body["query"]:
                wanted = int(body["variables"]["id"].removeprefix("gid://gitlab/Note/"))
                editors = (request.editors.get(wanted) for request in self.merge_requests)
                editor = next(filter(None, editors), None)
                return {"data": {"note": {"lastEditedBy": editor and {"username": editor}}}}
        raise self.unserved(method, path)

    def unserved(self, method, path):
        self.violations.append(f"{method} {path} is not served")
        return Refusal(404, "404 Not Found")


class MergeRequest:
    def __init__(self, gitlab, number):
        self.gitlab, self.number, self.head = gitlab, number, gitlab.tip
        self.versions, self.discussions, self.approvers, self.editors = [], [], [], {}
        self.collapsed = set()  # files that are too large for GitLab to show

    def push(self, files):
        """Approvals outlast it, as they do unless the project is set to remove them."""
        remote, start = self.gitlab.remote, self.gitlab.tip
        self.head = remote.commit(self.head, files)
        remote.point(f"refs/merge-requests/{self.number}/head", self.head)
        commits = {
            "base": remote.read("merge-base", start, self.head).strip(),
            "start": start,
            "head": self.head,
        }
        version = {f"{name}_commit_sha": commit for name, commit in commits.items()}
        self.versions.insert(0, version | {"created_at": _now()})
        self._add("author", "added 1 commit", system=True)

    def general(self):
        shown = (thread for thread in self.discussions if "position" not in thread["notes"][0])
        return [_seen(note) for thread in shown for note in thread["notes"] if not note["system"]]

    def threads(self):
        return [_seen(*thread["notes"]) for thread in self.discussions if "position" in thread["notes"][0]]

    def say(self, login, text, thread=None, **fields):
        return self._add(login, text, thread and self._discussion_of(thread.stored), **fields)

    def edit(self, comment, login, text):
        comment.stored.update(body=text, updated_at=_now())
        self.editors[comment.stored["id"]] = login

    def resolve(self, thread, login):
        for note in self._discussion_of(thread.stored)["notes"]:
            note.update(resolved=True, resolved_by=_user(login), updated_at=_now())

    def approve(self, login):
        self.approvers.append(login)
        self._add(login, "approved this merge request", system=True)

    def job(self, comment=None):
        """A comment starts no job, so this is always a new pipeline."""
        gitlab = self.gitlab
        checkout = Project(gitlab.folder / f"job-{next(gitlab.ids)}")
        checkout.git("remote", "add", "origin", gitlab.remote.path.as_uri())
        checkout.git("fetch", "-q", "--depth=1", "origin", f"refs/merge-requests/{self.number}/head")
        checkout.git("checkout", "-q", "FETCH_HEAD")
        return checkout, {
            "CI": "true",
            "CI_API_V4_URL": f"{gitlab.url}/api/v4",
            "CI_COMMIT_SHA": self.head,
            "CI_MERGE_REQUEST_IID": str(self.number),
            "CI_MERGE_REQUEST_PROJECT_ID": "7",
            "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": "",
            "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
            "CI_PIPELINE_ID": "1",
            "CI_PROJECT_ID": "7",
            "GITLAB_CI": "true",
            "GITLAB_TOKEN": TOKEN,
        }

    def answer(self, method, path, body):
        threads, bot = {thread["id"]: thread for thread in self.discussions}, self.gitlab.login
        match method, path, sorted(body or ()):
            case "GET", [], _:
                url = f"{self.gitlab.url}/acme/shop/-/merge_requests/{self.number}"
                shown = {"title": "Change", "description": None, "source_branch": "change", "web_url": url}
                latest = self.versions[0]
                commits = {f"{name}_sha": latest[f"{name}_commit_sha"] for name in ("base", "start", "head")}
                shown["diff_refs"] = commits
                return shown | {"sha": self.head, "state": "opened", "author": {"username": "author"}}
            case "GET", ["versions"], _:
                return self.versions
            case "GET", ["diffs"], _:
                return self._diffs(self.versions[0])
            case "GET", ["discussions"], _:
                return self.discussions
            case "GET", ["approvals"], _:
                return {"approved_by": [{"user": {"username": login}} for login in self.approvers]}
            case "POST", ["notes"], ["body"]:
                return self._add(bot, self._written(body))
            case "POST", ["discussions"], ["body", "position"]:
                self._check(body["position"])
                self._add(bot, self._written(body), position=body["position"])
                return self.discussions[-1]
            case "POST", ["discussions", thread, "notes"], ["body"]:
                return self._add(bot, self._written(body), threads[thread])
            case "PUT", ["discussions", thread], ["resolved"]:
                self.resolve(_seen(threads[thread]["notes"][0]), bot)
                return threads[thread]
            case "PUT", ["discussions", thread, "notes", number], ["body"]:
                return self._rewrite([threads[thread]], int(number), body)
            case "PUT", ["notes", number], ["body"]:
                return self._rewrite(self.discussions, int(number), body)
        raise self.gitlab.unserved(method, path)

    def _rewrite(self, threads, number, request):
        (note,) = [note for thread in threads for note in thread["notes"] if note["id"] == number]
        if note["author"]["username"] != self.gitlab.login:
            raise Refusal(403, "403 Forbidden")
        self.edit(_seen(note), self.gitlab.login, self._written(request))
        return note

    def _add(self, login, body, thread=None, system=False, **fields):
        now, number = _now(), next(self.gitlab.ids)
        note = {"id": number, "body": body, "author": _user(login), "system": system, **fields}
        note |= {"created_at": now, "updated_at": now, "resolvable": False}
        if not thread:
            self.discussions.append(thread := {"id": sha1(b"%d" % number).hexdigest(), "notes": []})
        thread["notes"].append(note)
        if len(thread["notes"]) > 1 or "position" in note:  # a reply turns a comment into a thread
            for part in thread["notes"]:
                part.update({"resolved": False, "resolved_by": None} | part, resolvable=True)
        return note

    def _discussion_of(self, note):
        return next(thread for thread in self.discussions if note in thread["notes"])

    def _written(self, request):
        prose = re.sub(r"(?ms)^(```+).*?^\1$", "", request["body"])
        self.gitlab.violations += [f"quick action {line}" for line in re.findall(r"(?m)^/\w+", prose)]
        return request["body"].replace("\r", "").rstrip()

    def _diffs(self, version):
        files = diff.changed_files(self.gitlab.remote, version["base_commit_sha"], version["head_commit_sha"])
        return [
            {
                "old_path": file.get("previous_filename", file["filename"]),
                "new_path": file["filename"],
                "diff": f"{file['patch']}\n"
                if "patch" in file and file["filename"] not in self.collapsed
                else "",
            }
            for file in files
        ]

    def _check(self, position):
        """An added line takes `new_line` alone, a removed one `old_line` alone, and an unchanged one both."""
        if position.keys() - {"old_line", "new_line"} != POSITION or position["position_type"] != "text":
            raise Refusal(400, "400 Bad request - position is incomplete")
        commits = {f"{name}_commit_sha": position[f"{name}_sha"] for name in ("base", "start", "head")}
        for version in (version for version in self.versions if commits.items() <= version.items()):
            for file in self._diffs(version):
                is_named = all(file[key] == position[key] for key in ("old_path", "new_path"))
                if is_named and (position.get("old_line"), position.get("new_line")) in _rows(file["diff"]):
                    return
        raise Refusal(400, NO_LINE)


def _rows(patch):
    for row in patch.split("\n"):
        if hunk := diff.HUNK.match(row):
            old, new = itertools.count(int(hunk[1])), itertools.count(int(hunk[3]))
        elif row.startswith((" ", "-", "+")):
            yield None if row[0] == "+" else next(old), None if row[0] == "-" else next(new)


def _seen(note, *replies):
    login, place = note["author"]["username"], None
    if position := note.get("position"):
        side = "new" if "new_line" in position else "old"
        place = (position["new_path"], side, position[f"{side}_line"])
    return Seen(note, "bot" if login == BOT else login, note["body"], place, list(map(_seen, replies)))


def _user(login):
    return {"id": USER_IDS[login], "username": login}


def _now():
    return datetime.now(UTC).isoformat().replace("+00:00", "Z")


class _Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        gitlab, target = self.server.gitlab, urlsplit(self.path)
        query, content = (
            dict(parse_qsl(target.query)),
            self.rfile.read(int(self.headers["Content-Length"] or 0)),
        )
        status, headers = 201 if self.command == "POST" else 200, {"Content-Type": "application/json"}
        faults = (
            fault for fault in gitlab.faults if fault[0] == self.command and target.path.endswith(fault[1])
        )
        try:
            if self.headers["PRIVATE-TOKEN"] != TOKEN:
                raise Refusal(401, "401 Unauthorized")
            fault = next(faults, None)
            if not fault or fault[3]:
                reply = gitlab.answer(self.command, target.path, query, json.loads(content or "null"))
            if fault:
                gitlab.faults.remove(fault)
                raise Refusal(fault[2], "Fault")
        except Refusal as refusal:
            status, reply = refusal.args[0], {"message": refusal.args[1]}
        if isinstance(reply, list):
            size, page = min(int(query.get("per_page", 20)), 100), int(query.get("page", 1))
            if len(reply) > page * size:
                headers["Link"] = (
                    f'<{gitlab.url}{target.path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
                )
            reply = reply[(page - 1) * size : page * size]
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

    do_GET = do_POST = do_PUT = handle_request

    def log_message(self, *_):
        pass
