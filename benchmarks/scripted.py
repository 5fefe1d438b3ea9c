"""The tests' loopback model, answering any tool at once or at the pace of a hosted model."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Event
from typing import Any

from replies import Asked, Reply
from staging import Staged

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.model import Http, Request, ScriptedModel, calling


@dataclass
class Call:
    kind: str
    prompt: str
    prompt_tokens: int
    reply_tokens: int
    saw_the_line: bool  # in a tool's result

    @property
    def seconds(self) -> float:
        return 0.4 + self.prompt_tokens / 5000 + self.reply_tokens / 80


class BenchmarkModel(ScriptedModel):
    def __init__(self, *, paced: bool = False, investigates: bool = False) -> None:
        super().__init__()
        self.paced, self.investigates = paced, investigates
        self.was_asked = Event()

    def prepare(self, staged: Staged, reply: Callable[[Asked], Reply]) -> None:
        self.staged, self.reply = staged, reply
        self.calls: list[Call] = []

    def answer(self, request: Request) -> Http:
        self.was_asked.set()
        prompt = _prompt(request.body)
        line = self.staged.line_to_quote(prompt)
        reply = self.reply(Asked(request.body, request.stage, prompt, line, self.investigates))
        if reply.calls:
            message = calling(*reply.calls)(request).body["choices"][0]["message"]
            text = "".join(each["function"]["arguments"] for each in message["tool_calls"])
        else:
            text = reply.content if isinstance(reply.content, str) else json.dumps(reply.content)
            message = {"role": "assistant", "content": text}
        results = [each["content"] for each in request.body["messages"] if each["role"] == "tool"]
        saw_the_line = bool(line) and any(line.text.strip() in result for result in results)
        call = Call(reply.kind, prompt, len(prompt) // 4, len(text) // 4, saw_the_line)
        self.calls.append(call)
        if self.paced:
            time.sleep(call.seconds)
        choice = {"index": 0, "finish_reason": "tool_calls" if reply.calls else "stop", "message": message}
        usage = {"prompt_tokens": call.prompt_tokens, "completion_tokens": call.reply_tokens}
        usage["total_tokens"] = sum(usage.values())
        envelope = {"id": "scripted", "object": "chat.completion", "model": request.body["model"]}
        return Http(body=envelope | {"choices": [choice], "usage": usage})


@cache
def shared_model() -> BenchmarkModel:
    """One server for all runs: a new port would be a new endpoint to a tool's cache."""
    return BenchmarkModel().__enter__()


def _prompt(body: dict[str, Any]) -> str:
    """The messages, the tool calls in them, and the definitions of the tools on offer."""
    parts = [json.dumps(tool) for tool in body.get("tools", [])]
    for message in body["messages"]:
        content = message.get("content") or ""
        parts += [part["text"] for part in content] if isinstance(content, list) else [content]
        parts += [call["function"]["arguments"] for call in message.get("tool_calls") or []]
    return "\n".join(parts)
