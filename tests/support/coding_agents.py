"""The real Claude Code and Codex programs, with an empty home folder, talking to a `ScriptedModel`.

Their requests name no stage, so `model.script[None]` answers them, with `says` and `uses`.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.model import Http


def coding_agent(name):
    """The path of `claude` or `codex`. A copy on PATH is never used, since it may be somebody's own."""
    folder = os.environ.get("TEST_CODING_AGENTS")
    found = folder and shutil.which(name, path=folder)
    return found or pytest.skip(f"{name} is not in the folder that TEST_CODING_AGENTS names")


def agent_environment(name, home, model):
    """The whole environment of the program: no login, and `model` as its only endpoint."""
    folders = [Path(coding_agent(name)).parent, Path(sys.executable).parent]
    folders += [Path(found).parent for tool in ("git", "node", "sh") if (found := shutil.which(tool))]
    codex_home = Path(home, ".codex")
    codex_home.mkdir(parents=True, exist_ok=True)
    (codex_home / "config.toml").write_text(
        'model_provider = "scripted"\ncheck_for_update_on_startup = false\n'
        "[analytics]\nenabled = false\n[features]\nplugins = false\napps = false\n"
        f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{model.url}"\nwire_api = "responses"\n'
    )
    origin = model.url.removesuffix("/v1")
    return {
        "PATH": os.pathsep.join(map(str, dict.fromkeys(folders))),
        "HOME": str(home),
        "ANTHROPIC_BASE_URL": origin,
        "ANTHROPIC_API_KEY": "scripted",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        # Whatever else the program would call is refused by the scripted server.
        "HTTPS_PROXY": origin,
        "HTTP_PROXY": origin,
        "NO_PROXY": "127.0.0.1",
    }


def says(text):
    """A reply that ends the program's turn."""

    def reply(request):
        if "/messages" in request.path:
            return _message({"type": "text", "text": ""}, {"type": "text_delta", "text": text}, "end_turn")
        content = [{"type": "output_text", "text": text}]
        return _response({"type": "message", "role": "assistant", "content": content})

    return reply


def uses(tool, arguments, **fields):
    """A reply that calls one of the program's own tools. Codex takes an MCP server's `namespace` as a field."""

    def reply(request):
        given = json.dumps(arguments)
        call_id = f"call_{len(request.body.get('messages') or request.body['input'])}"
        if "/messages" in request.path:
            block = {"type": "tool_use", "id": call_id, "name": tool, "input": {}}
            return _message(block, {"type": "input_json_delta", "partial_json": given}, "tool_use")
        call = {"type": "function_call", "call_id": call_id, "name": tool, "arguments": given}
        return _response(call | fields)

    return reply


def _message(block, delta, stop_reason):
    usage = {"input_tokens": 100, "output_tokens": 10}
    start = {"id": f"msg_{os.urandom(4).hex()}", "type": "message", "role": "assistant", "model": "scripted"}
    return _stream(
        {"type": "message_start", "message": start | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
        {"type": "message_stop"},
    )


def _response(item):
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    return _stream(
        {"type": "response.created", "response": {"id": "scripted"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "scripted", "usage": usage}},
    )


def _stream(*events):
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Http(body=text.encode(), headers={"Content-Type": "text/event-stream"})
