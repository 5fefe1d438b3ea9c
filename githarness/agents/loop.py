"""The loop: the model decides, the harness acts, and each way of ending has a name."""

import json
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from githarness.agents.files import AgentFiles
from githarness.agents.toolbox import Toolbox, ToolResult
from githarness.llm.budget import estimate_tokens
from githarness.llm.errors import ModelError, OutOfTime, TooLarge
from githarness.llm.responses import Message, text_of
from githarness.secrets import mask
from githarness.settings import Mode, Role
from githarness.text import shorten

_PATIENCE = 3
_COMPACT_AT = 0.75  # of the window
QUESTIONS = "QUESTIONS:"

_Call = tuple[str, str, str]  # the tool, its arguments, and the tree that it left


class Ending(NamedTuple):
    reason: str  # "answered", or why the work stopped
    text: str


class Agent:
    def __init__(self, desk: AgentFiles, task: str, briefing: str, on_change: Callable[[], None]) -> None:
        self.desk, self._task, self._on_change = desk, task, on_change
        self.role: Role = desk.persona.role
        self.mode: Mode = "standard"
        self.last_words = self._notes = ""
        self._toolbox = Toolbox(desk)
        self._messages: list[Message] = [
            {"role": "system", "content": desk.session.prompt(desk.persona.name)},
            {"role": "user", "content": f"{briefing}\n\n{task}".strip()},
        ]

    def work(self, feedback: str | None = None) -> Ending:
        """One attempt. The history carries over from the last."""
        if feedback:
            self._messages.append({"role": "user", "content": feedback})
        steps = self.desk.session.settings.permissions.max_iterations
        repeats: Counter[_Call] = Counter()
        failures: Counter[str] = Counter()
        silences = 0
        try:
            for left in range(steps - 1, -1, -1):
                message = self._decide()
                if message.get("tool_calls"):
                    if ending := self._act(message, repeats, failures):
                        return ending
                elif text_of(message).strip():
                    return Ending("answered", self.last_words)
                else:
                    self._messages.pop()  # providers refuse a history with an empty message
                    self._messages[-1]["content"] += "\n\n[Your reply was empty. Call a tool, or report.]"
                    silences += 1
                    if silences >= _PATIENCE:
                        return Ending("model-failed", "The model gave three empty replies.")
                if left in (1, 2):
                    self._messages[-1]["content"] += f"\n\n[Turns left: {left}. End with your report.]"
            self.desk.session.budget.check_time()
        except OutOfTime:
            return Ending("deadline", "Its time ran out: the contract's `timeoutMs`, or `review.deadline`.")
        except ModelError as error:
            return Ending(error.reason, str(error))
        return Ending("max-steps", f"It used all {steps} steps of `permissions.max_iterations`.")

    def _decide(self) -> Message:
        session, tools = self.desk.session, self._toolbox.offered
        client = session.client(self.role)
        window = min(client.prompt_capacity(self.mode), session.settings.context.max_tokens)
        if estimate_tokens(json.dumps([self._messages, tools], ensure_ascii=False)) > window * _COMPACT_AT:
            self._compact(window)
        try:
            message = client.complete(self.desk.persona.name, self._messages, self.mode, tools)
        except TooLarge:
            if not self._compact(window):
                raise
            message = client.complete(self.desk.persona.name, self._messages, self.mode, tools)
        self._messages.append(message)
        self.last_words = shorten(mask(text_of(message)).strip(), 6000) or self.last_words
        return message

    def _act(self, message: Message, repeats: Counter[_Call], failures: Counter[str]) -> Ending | None:
        proposal, ending = self.desk.proposal, None
        results: dict[str, list[ToolResult]] = {}
        for call in message["tool_calls"]:
            name, arguments, before = call["function"]["name"], call["function"]["arguments"], proposal.tree
            # Every call gets a result, or the history could not be sent again.
            result = ToolResult("Not run.", False)
            if not ending and self.desk.session.budget.seconds_left:
                result = self._toolbox.call(name, arguments)
                results.setdefault(name, []).append(result)
                # The same call on other code, such as the tests after an edit, is progress.
                repeats[name, arguments, proposal.tree] += 1
                if repeats[name, arguments, proposal.tree] >= _PATIENCE:
                    ending = Ending(
                        "repeated-call", f"It made the same {shorten(name, 60)} call three times."
                    )
            self._messages.append({"role": "tool", "tool_call_id": call["id"], "content": result.text})
            if proposal.tree != before:
                self._on_change()
        # Counted by the turn, since the model has not yet seen the errors of calls made together.
        for name, each in results.items():
            failures[name] = failures[name] + 1 if all(result.failed for result in each) else 0
            if failures[name] >= _PATIENCE:
                return Ending("tool-failures", f"A tool failed three times. {shorten(each[-1].text, 300)}")
        return ending

    def _compact(self, window: int) -> bool:
        """Replace the history with notes on it. The task and the changed paths are restated by code."""
        system, _, *history = self._messages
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
        self._messages = [system, {"role": "user", "content": content}]
        session.record("history.compacted", agent=self.desk.persona.name, messages=len(history))
        return True


def _transcribed(message: Message) -> str:
    calls = (" ".join(call["function"].values()) for call in message.get("tool_calls", ()))
    return "\n".join([f"{message['role']}: {text_of(message)}", *calls])
