"""Offering a persona its tools, and carrying out its calls."""

import json
import time
from collections import defaultdict
from typing import Any, NamedTuple

from pydantic import ValidationError

from githarness.agents.files import AgentFiles
from githarness.agents.mcp_tools import RemoteToolError
from githarness.agents.permissions import Refused
from githarness.agents.tools import GRANTED, READING
from githarness.agents.user_interface import Action
from githarness.git.repository import GitError
from githarness.processes import CannotStart
from githarness.secrets import mask
from githarness.text import shorten

_LONGEST_RESULT = 24_000
_REMOTE_PER_MINUTE = 30
_REMOTE_SECONDS = 120


class ToolResult(NamedTuple):
    text: str
    failed: bool


class Toolbox:
    def __init__(self, desk: AgentFiles) -> None:
        self._desk, tools = desk, desk.persona.tools
        self._own = READING | {name: tool for name, tool in GRANTED.items() if name in tools}
        self._remote = {each.name: each for each in desk.session.remote_tools} if "mcp" in tools else {}
        self._called_at: dict[str, list[float]] = defaultdict(list)
        described = {name: (each.description, each.schema) for name, each in self._remote.items()}
        described |= {
            name: (tool.__doc__ or "", _plain(tool.model_json_schema())) for name, tool in self._own.items()
        }
        self._schemas = {name: schema for name, (_, schema) in described.items()}
        self.offered = [
            {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}
            for name, (description, schema) in described.items()
        ]

    def call(self, name: str, arguments: str) -> ToolResult:
        session, agent, started = self._desk.session, self._desk.persona.name, time.monotonic()
        known_name = name if name in self._schemas else "unknown"
        session.record("tool.started", agent=agent, tool=known_name)
        session.person.tell(agent, _activity(known_name, arguments))
        try:
            result = ToolResult(self._carry_out(name, arguments or "{}"), False)
        except (Refused, GitError, CannotStart, RemoteToolError) as error:
            result = ToolResult(f"Error: {error}", True)
        except ValueError as error:
            expected = json.dumps(self._schemas[name])
            result = ToolResult(f"Error: {_problem(error)}. Expected arguments: {expected}", True)
        session.record(
            "tool.finished",
            agent=agent,
            tool=known_name,
            ok=not result.failed,
            ms=round((time.monotonic() - started) * 1000),
        )
        if result.failed:
            session.person.tell(agent, shorten(mask(result.text), 160))
        return result._replace(text=shorten(mask(result.text), _LONGEST_RESULT))

    def _carry_out(self, name: str, arguments: str) -> str:
        if name not in self._schemas:
            raise Refused(f"You have no tool `{shorten(name, 60)}`. You have: {', '.join(self._schemas)}.")
        self._count(name, self._own[name].per_minute if name in self._own else _REMOTE_PER_MINUTE)
        if name in self._own:
            return self._own[name].model_validate_json(arguments).use(self._desk)
        session, parsed = self._desk.session, json.loads(arguments)
        if not isinstance(parsed, dict):
            raise ValueError("the arguments are not an object")
        action = Action(
            f"Call {name} with {arguments}",
            "It leaves the sandbox, for an MCP server.",
            "Only that server can undo it.",
        )
        if (session.needs_approval("mcp") or session.needs_approval(name)) and not session.allows(action):
            raise Refused("Refused: this call needs a person's approval, and did not get it.")
        return self._remote[name].call(parsed, min(_REMOTE_SECONDS, session.budget.seconds_left))

    def _count(self, name: str, per_minute: int) -> None:
        now = time.monotonic()
        recent = self._called_at[name] = [each for each in self._called_at[name] if each > now - 60]
        if len(recent) >= per_minute:
            raise Refused(f"Rate limit: {name} may be called {per_minute} times a minute.")
        recent.append(now)


def _problem(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    return "; ".join(" ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors()[:5])


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    """Only what every provider accepts: no titles, bounds or nullable unions."""
    properties = {
        name: {
            key: value for key, value in field.get("anyOf", [field])[0].items() if key in ("type", "items")
        }
        for name, field in schema["properties"].items()
    }
    return {"type": "object", "properties": properties, "required": schema.get("required", [])}


def _activity(name: str, arguments: str) -> str:
    try:
        given = json.loads(arguments)
        subject = next(given[key] for key in ("command", "pattern", "query", "path") if key in given)
    except (ValueError, TypeError, StopIteration):
        return name
    return shorten(
        mask(f"{name} {' '.join(map(str, subject)) if isinstance(subject, list) else subject}"), 120
    )
