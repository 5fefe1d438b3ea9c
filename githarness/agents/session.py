"""What the agents of one task, push or proof share: models, sandbox, permissions, gates and the user."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import RLock

from githarness.agents import mcp_tools
from githarness.agents.permissions import AgentPermissions, WriteLimit, with_users_own
from githarness.agents.personas import load_personas
from githarness.agents.proposal import Proposal
from githarness.agents.user_interface import Action, UserInterface
from githarness.llm.budget import Budget
from githarness.llm.client import Client
from githarness.llm.routing import Route, choose_route
from githarness.pipeline.gates import is_called_for
from githarness.pipeline.job import Job
from githarness.pipeline.run import Run
from githarness.policy.model import Gate
from githarness.settings import Role
from githarness.workspace.sandbox import Sandbox, find_sandbox


@dataclass
class AgentSession:
    job: Job  # the agents start from the head of its change
    run: Run
    budget: Budget
    ui: UserInterface
    cleanup: ExitStack
    gates: Sequence[Gate]  # those that may judge a proposal
    is_unattended: bool = False  # nobody can answer a question, now or by resuming the run
    local_only: bool = False  # the task is about code that no hosted model may see
    context: str = ""  # the guidance and code that open every agent's first message
    reviewed_by: set[str] = field(default_factory=set)  # the models that reviewed a proposal
    _permissions: dict[bool, AgentPermissions] = field(default_factory=dict)
    _clients: dict[Route, Client] = field(default_factory=dict)
    _lock: RLock = field(default_factory=RLock)

    def __post_init__(self) -> None:
        self.settings, self.record = self.job.settings, self.run.record
        self.personas = load_personas(self.job.read_override)
        self.start = Proposal(self.job.change)  # all work is done on forks of it

    def permissions(self, limit: WriteLimit) -> AgentPermissions:
        is_local = self.local_only or self.settings.models.privacy
        if is_local not in self._permissions:
            self._permissions[is_local] = AgentPermissions.of(self.job, limit.allows, is_local=is_local)
        return replace(self._permissions[is_local], task_allows=limit.allows)

    def due_gates(self, proposal: Proposal, gates: Sequence[Gate] | None = None) -> list[Gate]:
        """The gates whose `paths` match the proposal or the change beneath it; by default, of the session's."""
        job = replace(self.job, change=proposal.whole_change)
        return [gate for gate in (self.gates if gates is None else gates) if is_called_for(gate, job)]

    @property
    def models(self) -> str | None:
        """The models that have answered, as a report names them."""
        labels = self.reviewed_by.union(*(client.answered_by for client in list(self._clients.values())))
        return ", ".join(sorted(labels)) or None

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
        listed = with_users_own(self.settings, "require_approval")
        return tool in listed and not self.settings.permissions.auto_approve

    def allows(self, action: Action) -> bool:
        with self._lock, self.budget.paused():
            allowed = self.ui.allows(action)
        self.record("approval.decided", allowed=allowed)
        return allowed

    def answers(self, questions: Sequence[str]) -> str | None:
        with self._lock, self.budget.paused():
            return self.ui.answers(questions)
