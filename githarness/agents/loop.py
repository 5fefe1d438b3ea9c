"""The loop: the model decides, the harness acts, and each way of ending has a name."""

import json
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from githarness.agents.desk import Desk
from githarness.agents.toolbox import Toolbox
from githarness.llm.budget import estimate_tokens
from githarness.llm.errors import ModelError, TooLarge
from githarness.llm.responses import Message, text_of
from githarness.secrets import mask
from githarness.settings import Mode, Role
from githarness.text import shorten

_PATIENCE = 3
_COMPACT_AT = 0.75  # of the window
QUESTIONS = "QUESTIONS:"


class Ending(NamedTuple):
    reason: str  # "answered", or why the work stopped
    text: str


class Agent:
    def __init__(self, desk: Desk, task: str, briefing: str, on_change: Callable[[], None]) -> None:
        self.desk, self._task, self._on_change = desk, task, on_change
        self.role: Role = desk.persona.role
        self.mode: Mode = "standard"
        self.last_words = ""
        self._toolbox = Toolbox(desk)
        self._messages: list[Message] = [
            {"role": "system", "content": desk.bench.prompt(desk.persona.name)},
            {"role": "user", "content": f"{briefing}\n\n{task}".strip()},
        ]

    def work(self, feedback: str | None = None) -> Ending:
        """One attempt. The history carries over from the last."""
        if feedback:
            self._messages.append({"role": "user", "content": feedback})
        steps = self.desk.bench.settings.permissions.max_iterations
        repeats: Counter[tuple[str, str, str]] = Counter()
        failures: Counter[str] = Counter()
        try:
            for left in range(steps - 1, -1, -1):
                message = self._decide()
                if not message.get("tool_calls"):
                    return Ending("answered", self.last_words)
                if ending := self._act(message, repeats, failures):
                    return ending
                if left in (1, 2):
                    self._messages[-1]["content"] += f"\n\n[Turns left: {left}. End with your report.]"
        except ModelError as error:
            return Ending(error.reason, str(error))
        return Ending("max-steps", f"It used all {steps} steps of `permissions.max_iterations`.")

    def _decide(self) -> Message:
        bench, tools = self.desk.bench, self._toolbox.offered
        client = bench.client(self.role)
        window = min(client.prompt_capacity(self.mode), bench.settings.context.max_tokens)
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

    def _act(
        self, message: Message, repeats: Counter[tuple[str, str, str]], failures: Counter[str]
    ) -> Ending | None:
        proposal, ending = self.desk.proposal, None
        for call in message["tool_calls"]:
            function = call.get("function") or {}
            name, arguments, before = (
                str(function.get("name")),
                function.get("arguments") or "",
                proposal.tree,
            )
            arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
            self.desk.bench.budget.check_time()
            text, failed = ("Not run.", False) if ending else self._toolbox.call(name, arguments)
            self._messages.append({"role": "tool", "tool_call_id": call.get("id"), "content": text})
            if proposal.tree != before:
                self._on_change()
            # The same call on other code, such as the tests after an edit, is progress.
            repeats[name, arguments, proposal.tree] += 1
            failures[name] = failures[name] + 1 if failed else 0
            if not ending and failures[name] >= _PATIENCE:
                ending = Ending(
                    "tool-failures", f"A tool failed {_PATIENCE} times in a row. {shorten(text, 300)}"
                )
            elif not ending and repeats[name, arguments, proposal.tree] >= _PATIENCE:
                ending = Ending(
                    "repeated-call", f"It made the same `{shorten(name, 60)}` call {_PATIENCE} times."
                )
        return ending

    def _compact(self, window: int) -> bool:
        """Replace the history with notes on it. The task and the changed paths are restated by code."""
        system, _, *history = self._messages
        if not history:
            return False
        bench = self.desk.bench
        each_gets = max(200, window * 3 // 2 // len(history))
        turns = (
            f"{each['role']}: {shorten(text_of(each) + json.dumps([call.get('function') for call in each.get('tool_calls', ())]), each_gets)}"
            for each in history
        )
        earlier = self._messages[1]["content"].partition("\n\n# Your notes so far\n")[2]
        transcript = "\n\n".join([self._task, earlier, "# Transcript", *turns])
        request = [
            {"role": "system", "content": bench.prompt("compact")},
            {"role": "user", "content": transcript},
        ]
        notes = shorten(text_of(bench.client(self.role).complete("compact", request)), window * 3 // 5)
        changed = ", ".join(file.path for file in self.desk.proposal.change.files) or "none"
        feedback = [shorten(text_of(history[-1]), window * 3 // 5)]
        content = "\n\n".join(
            [
                self._task,
                f"# Your notes so far\n{notes}",
                f"Changed files: {changed}",
                "# The last result",
                *feedback,
            ]
        )
        self._messages = [system, {"role": "user", "content": content}]
        bench.record("history.compacted", agent=self.desk.persona.name, messages=len(history))
        return True
