"""One agent's conversation: its first message, its turns, and its history, compacted when it is too long."""

import json
import shlex
from collections.abc import Callable, Sequence

from githarness.agents.briefing import FOUND_HEADING
from githarness.agents.permissions import WriteLimit
from githarness.agents.tools import AgentFiles, AgentToolbox
from githarness.llm.backend import Message, text_of
from githarness.llm.budget import estimate_tokens
from githarness.llm.errors import ModelError, OutOfTime, TooLarge
from githarness.llm.tool_loop import Stop, ToolLoop
from githarness.policy.model import Gate
from githarness.secrets import mask
from githarness.settings import Mode, Role
from githarness.text import shorten

_COMPACT_AT = 0.75  # of the window
QUESTIONS = "QUESTIONS:"


class Agent(ToolLoop):
    def __init__(
        self,
        files: AgentFiles,
        task: str,
        gates: Sequence[Gate] = (),
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        """The agent is told that `gates` will judge its work."""
        session, context = files.session, files.session.context
        if files.proposal.parts:  # the edits outdate the search's excerpts
            context = context.partition(f"\n{FOUND_HEADING}")[0]
        self.files, self._task = files, f"{task}\n\n{_limits(files, gates)}"
        messages: list[Message] = [
            {"role": "system", "content": session.job.prompt(files.persona.name)},
            {"role": "user", "content": f"{context}\n\n{self._task}".strip()},
        ]
        super().__init__(messages, AgentToolbox(files, on_change), session.budget)
        self.role: Role = files.persona.role
        self.mode: Mode = "standard"
        self.last_words = self._notes = ""

    def work(self, feedback: str | None = None) -> Stop:
        """One attempt. The history carries over from the last."""
        if feedback:
            self.messages.append({"role": "user", "content": feedback})
        steps = self.files.session.settings.permissions.max_iterations
        try:
            stop = self.run(steps)
        except OutOfTime:
            return Stop("deadline", "Its time ran out: the contract's `timeoutMs`, or `review.deadline`.")
        except ModelError as error:
            return Stop(error.reason, str(error))
        if stop.reason == "max-steps":
            return Stop(stop.reason, f"It used all {steps} steps of `permissions.max_iterations`.")
        return stop if stop.reason else Stop(None, self.last_words)

    def tree(self) -> str:
        return self.files.proposal.tree

    def ask(self, rounds_left: int) -> Message:
        session, tools = self.files.session, self.tools.offered
        if rounds_left < 2 and self.messages[-1]["role"] == "tool":
            self.add_note(f"Turns left: {rounds_left + 1}. End with your report.")
        client = session.client(self.role)
        window = min(client.prompt_capacity(self.mode), session.settings.context.max_tokens)
        if estimate_tokens(json.dumps([self.messages, tools], ensure_ascii=False)) > window * _COMPACT_AT:
            self._compact(window)
        try:
            message = client.complete(self.files.persona.name, self.messages, self.mode, tools)
        except TooLarge:
            if not self._compact(window):
                raise
            message = client.complete(self.files.persona.name, self.messages, self.mode, tools)
        self.last_words = shorten(mask(text_of(message)).strip(), 6000) or self.last_words
        return message

    def _compact(self, window: int) -> bool:
        """Replace the history with notes on it. The task and the changed paths are restated by code."""
        system, _, *history = self.messages
        if not history:
            return False
        session, room = self.files.session, window * 3 // 5  # in characters, a fifth of the window
        share = max(200, window * 3 // 2 // len(history))
        turns = [shorten(_transcribed(message), share) for message in history]
        request = [
            {"role": "system", "content": session.job.prompt("compact")},
            {"role": "user", "content": "\n\n".join([self._task, self._notes, "# Transcript", *turns])},
        ]
        notes = text_of(session.client(self.role).complete("compact", request))
        self._notes = f"# Your notes so far\n{shorten(notes, room)}"
        changed = ", ".join(file.path for file in self.files.proposal.change.files) or "none"
        last = f"# The last result\n{shorten(text_of(history[-1]), room)}"
        content = "\n\n".join([self._task, self._notes, f"Changed files: {changed}", last])
        self.messages = [system, {"role": "user", "content": content}]
        session.record("history.compacted", agent=self.files.persona.name, messages=len(history))
        return True


def _limits(files: AgentFiles, gates: Sequence[Gate]) -> str:
    session, permissions = files.session, files.permissions
    turns = session.settings.permissions.max_iterations
    lines = ["# Limits", f"You have {turns} turns, and may call several tools in each, which run in order."]
    if files.persona.writes:
        limits = [
            *(WriteLimit.under(paths, permissions.root) for paths in permissions.allowed_paths),
            files.limit,
        ]
        lines += dict.fromkeys(limit.sentence for limit in limits if limit.sentence)
    if session.is_unattended:
        lines.append("Nobody can answer questions.")
    elif files.persona.writes:
        lines.append(
            "If the task leaves open something that only the person can decide, change nothing and reply "
            f"`{QUESTIONS}` followed by your questions."
        )
    if files.persona.writes and gates:
        lines.append(
            f"When you finish, the harness runs: {'; '.join(shlex.join(gate.run) for gate in gates)}"
        )
    return "\n".join(lines)


def _transcribed(message: Message) -> str:
    calls = (" ".join(call["function"].values()) for call in message.get("tool_calls", ()))
    return "\n".join([f"{message['role']}: {text_of(message)}", *calls])
