"""HTTP for the loopback GitHub: tokens, faults, paging, and fetching with git."""

import base64
import gzip
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.github import graphql, openapi, rest
from tests.support.github.calls import Call, Refusal


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, hub):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.hub = hub


class _Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        self.hub, self.target = self.server.hub, urlsplit(self.path)
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            if self.target.path.startswith("/api/"):
                with self.hub.lock:
                    reply = self.api(json.loads(content) if content else None)
            else:
                reply = self.git(content)
        except Refusal as refusal:
            reply = refusal.status, json.dumps(refusal.body).encode(), refusal.headers
        status, content, headers = reply
        self.send_response(status)
        for name, value in (
            {"Content-Type": "application/json", "Content-Length": len(content)} | headers
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = handle_request

    @property
    def token(self):
        scheme, _, text = self.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "basic":
            text = base64.b64decode(text).decode().partition(":")[2]
        return self.hub.tokens.get(text) or (self.hub.app and self.hub.app.signed_in(text))

    def api(self, body):
        query = dict(parse_qsl(self.target.query))
        name, parameters = None, {}
        if self.target.path == "/api/graphql":
            name = graphql.operation(body)
        elif self.target.path.startswith("/api/v3/"):
            name, parameters = openapi.route(self.command, unquote(self.target.path.removeprefix("/api/v3")))
        call = Call(name or self.path, self.command, self.token, parameters | query, body)
        self.hub.calls.append(call)
        try:
            call.status, data = self.checked(call, name)
        except Refusal as refusal:
            call.status = refusal.status
            raise
        data, headers = self.paged(data, query)
        return call.status, json.dumps(data).encode(), headers

    def checked(self, call, name):
        if name is None:
            self.hub.violations.append(f"{self.command} {self.path} is not served")
            raise Refusal(404, "Not Found")
        if call.token is None:
            raise Refusal(401, "Bad credentials")
        is_rest = name in rest.OPERATIONS
        if is_rest and (violations := openapi.violations(name, call.parameters, call.body)):
            self.hub.violations += [f"{name}: {each}" for each in violations]
            raise Refusal(422, "Invalid request.", violations)
        answer = rest.answer if is_rest else graphql.answer
        if fault := next((each for each in self.hub.faults if each.operation == name and each.times), None):
            fault.times -= 1
            if fault.stored:
                answer(self.hub, call)
            raise fault.refusal
        return openapi.operations()[name]["status"] if is_rest else 200, answer(self.hub, call)

    def paged(self, data, query):
        """One page of a list, or of a (key, list) that GitHub wraps in an object."""
        if isinstance(data, dict):
            return data, {}
        key, items = data if isinstance(data, tuple) else (None, data)
        size, number = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        last = -(-len(items) // size)
        links = {"next": number + 1, "last": last} if number < last else {}
        links |= {"prev": number - 1, "first": 1} if number > 1 else {}
        link = ", ".join(
            f'<{self.hub.url}{self.target.path}?{urlencode(query | {"page": page})}>; rel="{relation}"'
            for relation, page in links.items()
        )
        page = items[(number - 1) * size : number * size]
        return {"total_count": len(items), key: page} if key else page, {"Link": link} if link else {}

    def git(self, content):
        """Git's smart HTTP protocol, for fetching only."""
        if self.token is None or len(self.headers.get_all("Authorization")) > 1:
            raise Refusal(401, "Bad credentials", headers={"WWW-Authenticate": 'Basic realm="GitHub"'})
        self.token.require("contents", "read")
        path = self.target.path.removeprefix(f"/{self.hub.full_name}").removeprefix(".git")
        command = ("upload-pack", "--stateless-rpc", self.hub.remote.path)
        env = {"GIT_PROTOCOL": self.headers.get("Git-Protocol", "")}
        if path == "/info/refs" and self.target.query == "service=git-upload-pack":
            refs = self.hub.remote.run(*command, "--advertise-refs", env=env)
            kind, reply = "advertisement", b"001e# service=git-upload-pack\n0000" + refs
        elif path == "/git-upload-pack":
            wanted = gzip.decompress(content) if self.headers["Content-Encoding"] == "gzip" else content
            kind, reply = "result", self.hub.remote.run(*command, stdin=wanted, env=env)
        else:
            raise Refusal(404, "Not Found")
        return 200, reply, {"Content-Type": f"application/x-git-upload-pack-{kind}"}

    def log_message(self, *_):
        pass
