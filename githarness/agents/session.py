"""What all the agents of one run share."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from threading import RLock

from githarness.agents import mcp_tools
from githarness.agents.permissions import with_users_own
from githarness.agents.user_interface import Action, UserInterface
from githarness.llm.budget import Budget
from githarness.llm.client import Client
from githarness.llm.routing import Route, choose_route
from githarness.policy.model import Policy
from githarness.settings import Role, Settings
from githarness.state.runs import RunRecord
from githarness.workspace.sandbox import Sandbox, find_sandbox


@dataclass
class AgentSession:
    settings: Settings
    policy: Policy
    prompt: Callable[[str], str]
    budget: Budget
    record: RunRecord
    person: UserInterface
    cleanup: ExitStack
    local_only: bool = False  # the task is about code that no hosted model may see
    _clients: dict[Route, Client] = field(default_factory=dict)
    _lock: RLock = field(default_factory=RLock)

    def client(self, role: Role) -> Client:
        route = choose_route(self.settings, role, local_only=self.local_only)
        with self._lock:
            if route not in self._clients:
                self._clients[route] = self.cleanup.enter_context(
                    Client(route, self.budget, on_event=self.record)
                )
            return self._clients[route]

    @cached_property
    def sandbox(self) -> Sandbox | None:
        return find_sandbox(self.settings)

    @property
    def remote_tools(self) -> Sequence[mcp_tools.RemoteTool]:
        return [] if self.local_only else self._connected

    @cached_property
    def _connected(self) -> Sequence[mcp_tools.RemoteTool]:
        return self.cleanup.enter_context(mcp_tools.connect(self.settings))

    @property
    def key_variables(self) -> list[str]:
        return list(filter(None, [self.settings.models.api_key_env]))

    def may_run(self, command: str) -> bool:
        """Whether code that a model wrote may run. Without a sandbox only a person can say so, each time."""
        if self.sandbox is None:
            reach = (
                "There is no sandbox here: it runs in a copy, but as you, with your files and the network."
            )
            return self.allows(
                Action(f"Run {command}", reach, "What it does outside the copy cannot be undone.")
            )
        if self.settings.sandbox.network and self.needs_approval("run_shell"):
            reach = "It runs in the sandbox, with the network."
            return self.allows(Action(f"Run {command}", reach, "What it sends cannot be taken back."))
        return True

    def needs_approval(self, tool: str) -> bool:
        return needs_approval(self.settings, tool)

    def allows(self, action: Action) -> bool:
        with self._lock, self.budget.paused():
            allowed = self.person.allows(action)
        self.record("approval.decided", allowed=allowed)
        return allowed

    def answers(self, questions: Sequence[str]) -> str | None:
        with self._lock, self.budget.paused():
            return self.person.answers(questions)


def needs_approval(settings: Settings, tool: str) -> bool:
    return tool in with_users_own(settings, "require_approval") and not settings.permissions.auto_approve
