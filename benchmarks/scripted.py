"""The tests' loopback model, answering any tool at once or at the pace of a hosted model."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from replies import Asked, Reply
from staging import Staged

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.model import Http, Request, ScriptedModel


@dataclass
class Call:
    kind: str
    prompt: str
    prompt_tokens: int
    reply_tokens: int

    @property
    def seconds(self) -> float:
        return 0.4 + self.prompt_tokens / 5000 + self.reply_tokens / 80


class BenchmarkModel(ScriptedModel):
    def prepare(self, staged: Staged, reply: Callable[[Asked], Reply], paced: bool) -> None:
        self.staged, self.reply, self.paced = staged, reply, paced
        self.calls: list[Call] = []

    def answer(self, request: Request) -> Http:
        prompt = _prompt(request.body)
        reply = self.reply(Asked(request.body, request.stage, prompt, self.staged.line_to_quote(prompt)))
        text = reply.content if isinstance(reply.content, str) else json.dumps(reply.content)
        call = Call(reply.kind, prompt, len(prompt) // 4, len(text) // 4)
        self.calls.append(call)
        if self.paced:
            time.sleep(call.seconds)
        message: dict[str, Any] = {"role": "assistant", "content": text}
        if reply.tool:
            function = {"name": reply.tool, "arguments": text}
            message |= {
                "content": None,
                "tool_calls": [{"id": "1", "type": "function", "function": function}],
            }
        choice = {"index": 0, "finish_reason": "tool_calls" if reply.tool else "stop", "message": message}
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
