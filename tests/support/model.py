"""A Chat Completions server on loopback that answers from a script."""

import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def stage(self):
        return self.headers.get("x-githarness-stage")

    @property
    def text(self):
        return "\n".join(message.get("content") or "" for message in self.body["messages"])


@dataclass
class Http:
    """A reply given byte for byte. The body is JSON data, bytes, or an iterator of bytes."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)


def completion(content, request, finish_reason="stop", **message):
    text = content if content is None or isinstance(content, str) else json.dumps(content)
    choice = {"role": "assistant", "content": text, **message}
    return Http(
        body={
            "id": "scripted",
            "object": "chat.completion",
            "model": request.body["model"],
            "choices": [{"index": 0, "finish_reason": finish_reason, "message": choice}],
            "usage": {"prompt_tokens": len(request.text) // 4, "completion_tokens": len(text or "") // 4},
        }
    )


class ScriptedModel:
    """By default it reports each defect given to `finds` when it sees the quote, and keeps them all.

    `script[stage]` replaces that with a reply, a function of the request, or a list of either whose last
    item repeats. A reply is text, JSON data or an `Http`.
    """

    def __init__(self):
        self.requests = []
        self.defects = []
        self.script = {"critique": self.critique, "reflection": self.keep_all, "assessment": self.all_real}

    def finds(self, path, quote, severity="critical", **fields):
        defaults = {"line": 1, "title": f"Defect in {path}", "scenario": "It goes wrong.", "suggestion": None}
        self.defects.append({"path": path, "quote": quote, "severity": severity} | defaults | fields)

    def critique(self, request):
        return {"findings": [each for each in self.defects if each["quote"].split("\n")[0] in request.text]}

    def keep_all(self, request):
        claims = re.findall(r"^Finding (\d+) \((\w+)\)", request.text, re.MULTILINE)
        return {
            "verdicts": [
                {"finding": int(n), "keep": True, "severity": s, "reason": "True."} for n, s in claims
            ]
        }

    def all_real(self, request):
        numbers = map(int, re.findall(r"^Finding (\d+)$", request.text, re.MULTILINE))
        return {
            "assessments": [
                {"finding": n, "worth": "real", "defect": n, "severity": "major"} for n in numbers
            ]
        }

    def sent(self, stage=None):
        return [request for request in self.requests if stage in (None, request.stage)]

    @property
    def all_text(self):
        return "\n".join(request.text for request in self.requests)

    def answer(self, request):
        if not request.path.endswith("/chat/completions") and (request.stage or None not in self.script):
            return Http(404, {"detail": "Not Found"})
        return self.scripted(request)

    def scripted(self, request):
        self.requests.append(request)
        reply = self.script[request.stage]
        if isinstance(reply, list):
            reply = reply.pop(0) if len(reply) > 1 else reply[0]
        reply = reply(request) if callable(reply) else reply
        return reply if isinstance(reply, Http) else completion(reply, request)

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.model.answer(Request(self.path, headers, body))
        content = json.dumps(reply.body).encode() if isinstance(reply.body, dict | list) else reply.body
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in ({"Content-Type": "application/json"} | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in [content] if isinstance(content, bytes) else content:
                self.wfile.write(chunk)

    def log_message(self, *_):
        pass


def calling(*calls):
    """A reply that calls tools, each given as a name and its arguments."""

    def reply(request):
        tool_calls = [
            {
                "id": f"call-{len(request.body['messages'])}-{number}",
                "type": "function",
                "function": {
                    "name": name,
                    "arguments": given if isinstance(given, str) else json.dumps(given),
                },
            }
            for number, (name, given) in enumerate(calls)
        ]
        return completion(None, request, "tool_calls", tool_calls=tool_calls)

    return reply
