"""One persona's conversation, with its history compacted when it outgrows the window."""

import json
from collections.abc import Callable

from githarness.agents.files import AgentFiles
from githarness.agents.toolbox import AgentToolbox
from githarness.llm.budget import estimate_tokens
from githarness.llm.errors import ModelError, OutOfTime, TooLarge
from githarness.llm.responses import Message, text_of
from githarness.llm.tool_loop import Stop, ToolLoop
from githarness.secrets import mask
from githarness.settings import Mode, Role
from githarness.text import shorten

_COMPACT_AT = 0.75  # of the window
QUESTIONS = "QUESTIONS:"


class Agent(ToolLoop):
    def __init__(self, desk: AgentFiles, task: str, briefing: str, on_change: Callable[[], None]) -> None:
        messages: list[Message] = [
            {"role": "system", "content": desk.session.prompt(desk.persona.name)},
            {"role": "user", "content": f"{briefing}\n\n{task}".strip()},
        ]
        super().__init__(messages, AgentToolbox(desk, on_change), desk.session.budget)
        self.desk, self._task = desk, task
        self.role: Role = desk.persona.role
        self.mode: Mode = "standard"
        self.last_words = self._notes = ""

    def work(self, feedback: str | None = None) -> Stop:
        """One attempt. The history carries over from the last."""
        if feedback:
            self.messages.append({"role": "user", "content": feedback})
        steps, self.budget = self.desk.session.settings.permissions.max_iterations, self.desk.session.budget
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
        return self.desk.proposal.tree

    def ask(self, rounds_left: int) -> Message:
        session, tools = self.desk.session, self.tools.offered
        if rounds_left < 2 and self.messages[-1]["role"] == "tool":
            self.add_note(f"Turns left: {rounds_left + 1}. End with your report.")
        client = session.client(self.role)
        window = min(client.prompt_capacity(self.mode), session.settings.context.max_tokens)
        if estimate_tokens(json.dumps([self.messages, tools], ensure_ascii=False)) > window * _COMPACT_AT:
            self._compact(window)
        try:
            message = client.complete(self.desk.persona.name, self.messages, self.mode, tools)
        except TooLarge:
            if not self._compact(window):
                raise
            message = client.complete(self.desk.persona.name, self.messages, self.mode, tools)
        self.last_words = shorten(mask(text_of(message)).strip(), 6000) or self.last_words
        return message

    def _compact(self, window: int) -> bool:
        """Replace the history with notes on it. The task and the changed paths are restated by code."""
        system, _, *history = self.messages
        if not history:
            return False
        session, room = self.desk.session, window * 3 // 5  # in characters, a fifth of the window
        each_gets = max(200, window * 3 // 2 // len(history))
        turns = [shorten(_transcribed(each), each_gets) for each in history]
        request = [
            {"role": "system", "content": session.prompt("compact")},
            {"role": "user", "content": "\n\n".join([self._task, self._notes, "# Transcript", *turns])},
        ]
        notes = text_of(session.client(self.role).complete("compact", request))
        self._notes = f"# Your notes so far\n{shorten(notes, room)}"
        changed = ", ".join(file.path for file in self.desk.proposal.change.files) or "none"
        last = f"# The last result\n{shorten(text_of(history[-1]), room)}"
        content = "\n\n".join([self._task, self._notes, f"Changed files: {changed}", last])
        self.messages = [system, {"role": "user", "content": content}]
        session.record("history.compacted", agent=self.desk.persona.name, messages=len(history))
        return True


def _transcribed(message: Message) -> str:
    calls = (" ".join(call["function"].values()) for call in message.get("tool_calls", ()))
    return "\n".join([f"{message['role']}: {text_of(message)}", *calls])
