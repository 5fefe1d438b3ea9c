"""Offering a persona its tools, and carrying out its calls."""

import json
import time
from collections import defaultdict
from collections.abc import Callable

from githarness.agents.files import AgentFiles
from githarness.agents.mcp_tools import RemoteToolError
from githarness.agents.tools import GRANTED, READING
from githarness.agents.user_interface import Action
from githarness.llm.tool_loop import ToolResult
from githarness.processes import CannotStart
from githarness.secrets import mask
from githarness.text import shorten
from githarness.tools.reader import Refused
from githarness.tools.toolbox import Toolbox

_REMOTE_PER_MINUTE = 30
_REMOTE_SECONDS = 120


class AgentToolbox(Toolbox[AgentFiles]):
    """Adds the tools of MCP servers, rate limits, and a record of each call."""

    def __init__(self, desk: AgentFiles, on_change: Callable[[], None]) -> None:
        granted = desk.persona.tools
        super().__init__(desk, READING | {name: tool for name, tool in GRANTED.items() if name in granted})
        self._on_change = on_change
        self._remote = {each.name: each for each in desk.session.remote_tools} if "mcp" in granted else {}
        self._called_at: dict[str, list[float]] = defaultdict(list)
        self.described = {
            name: (each.description, each.schema) for name, each in self._remote.items()
        } | self.described

    def call(self, name: str, arguments: str) -> ToolResult:
        session, agent, started = self.reader.session, self.reader.persona.name, time.monotonic()
        known_name, before = name if name in self.described else "unknown", self.reader.proposal.tree
        session.record("tool.started", agent=agent, tool=known_name)
        session.person.tell(agent, _activity(known_name, arguments))
        result = super().call(name, arguments)
        ms = round((time.monotonic() - started) * 1000)
        session.record("tool.finished", agent=agent, tool=known_name, ok=not result.failed, ms=ms)
        if result.failed:
            session.person.tell(agent, shorten(result.text, 160))
        if self.reader.proposal.tree != before:
            self._on_change()
        return result

    def carry_out(self, name: str, arguments: str) -> str:
        self._count(name, self.tools[name].per_minute if name in self.tools else _REMOTE_PER_MINUTE)
        try:
            return (
                super().carry_out(name, arguments)
                if name in self.tools
                else self._call_remote(name, arguments)
            )
        except (CannotStart, RemoteToolError) as error:
            raise Refused(str(error)) from None

    def _call_remote(self, name: str, arguments: str) -> str:
        session, parsed = self.reader.session, json.loads(arguments)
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


def _activity(name: str, arguments: str) -> str:
    try:
        given = json.loads(arguments)
        subject = next(given[key] for key in ("command", "pattern", "query", "path") if key in given)
    except (ValueError, TypeError, StopIteration):
        return name
    return shorten(
        mask(f"{name} {' '.join(map(str, subject)) if isinstance(subject, list) else subject}"), 120
    )
