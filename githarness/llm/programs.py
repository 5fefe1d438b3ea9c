"""Back ends that run the user's own coding agent under its own login: a process for each call, in an empty folder."""

import json
import re
import secrets
import subprocess
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from githarness.llm.backend import (
    Completion,
    CompletionRequest,
    FailedCall,
    Message,
    first_object,
    objects_in,
    text_of,
)
from githarness.llm.budget import Budget, Tokens, estimate_tokens
from githarness.llm.errors import RUN_ENDED, ModelError, TooLarge, Unreachable
from githarness.llm.routing import Model
from githarness.llm.text_tools import without_tool_calling
from githarness.processes import CannotStart, find_own_program, login_environment, supervised
from githarness.secrets import mask
from githarness.settings import ProviderName
from githarness.temporary import TemporaryFolder
from githarness.text import decode, shorten

ProgramEvent = dict[str, Any]

_RETRY_SECONDS = 120
_LAST_BYTES = 8192
# These lead back to the repository, or to the session of the coding agent that is committing.
_CALLERS_VARIABLES = ("OLDPWD", "CLAUDECODE", "CLAUDE_PROJECT_DIR", "CLAUDE_CODE_SSE_PORT")
_COMMANDS: dict[ProviderName, str] = {"claude-code": "claude", "codex": "codex"}
_EFFORTS = {"standard": "low", "think": "medium", "think_max": "high"}
# A repository may name the model, and on Windows a program's arguments can pass through a shell.
_MODEL_NAME = re.compile(r"\w[\w.:/@\[\]-]*", re.ASCII)
_LOGGED_OUT = re.compile(
    r"\b401\b|not logged in|(log|sign) in again|/login|unauthorized|no_credential", re.IGNORECASE
)
_LIMITED = re.compile(r"\b429\b|(usage|rate|your \w*) ?limit|quota", re.IGNORECASE)
_OVERFLOW = re.compile(r"prompt is too long|context window|exceeds the maximum length", re.IGNORECASE)
_UNKNOWN_OPTION = re.compile(r"unknown option|unexpected argument|unrecognized subcommand", re.IGNORECASE)
_OFFLINE = re.compile(
    r"connection (refused|failed|error)|unable to connect|error sending request", re.IGNORECASE
)


def installed_programs() -> list[ProviderName]:
    installed = []
    for provider, command in _COMMANDS.items():
        with suppress(CannotStart):
            find_own_program(command)
            installed.append(provider)
    return installed


class Output(NamedTuple):
    text: str
    errors: str
    exit_code: int

    @property
    def complaint(self) -> str:
        """Why a program ended without saying so in its events, as when it does not know an option."""
        lines = [line for line in self.errors.strip().splitlines() if not line.startswith("WARNING")]
        last = lines[-1] if lines else f"it exited with {self.exit_code} and no answer"
        return next((line for line in lines if line.lower().startswith("error")), last)


class ProgramBackend(ABC):
    """The program's own tools are off. Ours are described in the prompt, and called in the reply's text."""

    login: ClassVar[str]
    variables: ClassVar[Mapping[str, str]]
    seconds_unanswered = 0.0

    def __init__(self, model: Model, budget: Budget, _connect_seconds: Callable[[], float]) -> None:
        self.model = model
        self.was_reached = False
        self._command = _COMMANDS[model.provider.name]
        self._budget = budget
        self._closed = threading.Event()
        self._idle = threading.Condition()
        self._running = 0

    @abstractmethod
    def ask(self, folder: Path, instructions: Path, prompt: str, effort: str) -> tuple[str, Tokens | None]:
        """The model's reply, and what it used. `folder` is for the files that the program is given."""

    @abstractmethod
    def cause_of_retry(self, event: ProgramEvent) -> str | None:
        """What went wrong, if the event says that the program will try again."""

    def window(self) -> int:
        return self.model.window or self.model.provider.window

    def complete(self, request: CompletionRequest) -> Completion:
        if not _MODEL_NAME.fullmatch(self.model.name):
            raise ModelError(f"{self.model.label} is not a model's name; check `models.model`.")
        system, *turns = without_tool_calling(request.messages, request.tools)
        with self._folder() as folder:
            instructions = folder / "instructions.md"
            instructions.write_text(text_of(system), encoding="utf-8")
            text, used = self.ask(folder, instructions, _transcript(turns), _EFFORTS[request.mode])
        used = used or Tokens(request.input_tokens, estimate_tokens(text))
        return Completion({"role": "assistant", "content": text}, "answered", used)

    def close(self) -> None:
        self._closed.set()
        with self._idle:
            self._idle.wait_for(lambda: not self._running, 10)

    def run(self, folder: Path, arguments: Sequence[str], prompt: str = "") -> Output:
        given, written, errors = folder / "input", folder / "output", folder / "errors"
        given.write_bytes(prompt.encode())
        environment = login_environment() | dict(self.variables)
        for name in _CALLERS_VARIABLES:
            environment.pop(name, None)
        try:
            command = [find_own_program(self._command), *arguments]
            with (
                given.open("rb") as stdin,
                written.open("wb") as stdout,
                errors.open("wb") as stderr,
                supervised(
                    command, folder / "empty", environment, stdin=stdin, stdout=stdout, stderr=stderr
                ) as child,
            ):
                self.was_reached |= bool(prompt)
                self._wait(child, written)
        except CannotStart as error:
            problem = ModelError(
                f"The provider {self.model.provider.name} needs its program on PATH: {error}"
            )
            raise FailedCall(problem, "not-started", is_lasting=True) from None
        return Output(decode(written.read_bytes()), decode(errors.read_bytes()), child.returncode)

    def failure(self, complaint: str) -> FailedCall:
        label, said = self.model.label, shorten(mask(complaint), 200).rstrip(".")
        if _UNKNOWN_OPTION.search(complaint):
            return self.unconfined(complaint)
        if _OVERFLOW.search(complaint):
            problem = TooLarge(f"The prompt is too long for {label} ({said}); set `models.context_window`.")
            return FailedCall(problem, "too-large")
        if _LOGGED_OUT.search(complaint):
            logged_out = ModelError(f"{label} is not logged in ({said}); run `{self.login}`.")
            return FailedCall(logged_out, "logged-out", is_lasting=True)
        if _LIMITED.search(complaint):
            limited = ModelError(
                f"{label} is at a rate limit ({said}); try again later or set `models.fallback`."
            )
            return FailedCall(limited, "rate-limited", is_lasting=True)
        if _OFFLINE.search(complaint):
            offline = Unreachable(f"{label} could not reach its service ({said}); check the network.")
            return FailedCall(offline, "unreachable", is_lasting=True)
        failed = ModelError(f"{label} failed ({said}); check that `{self._command}` works and is up to date.")
        return FailedCall(failed, "failed")

    def unconfined(self, evidence: str) -> FailedCall:
        """The failure of a version whose own tools may be on. It is sent nothing more."""
        problem = ModelError(
            f"The tools of this `{self._command}` cannot be turned off ({shorten(mask(evidence), 200)}), so it "
            "could read unmasked files; check that it and githarness are up to date, or use another provider."
        )
        return FailedCall(problem, "unconfined", is_lasting=True)

    def _wait(self, child: subprocess.Popen[bytes], written: Path) -> None:
        """The programs retry by themselves, but one would wait out a rate limit of an hour."""
        patience = None
        while child.poll() is None:
            self._check_alive()
            events = list(events_in(decode(written.read_bytes()[-_LAST_BYTES:])))
            cause = (events and self.cause_of_retry(events[-1])) or ""
            if not (_LIMITED.search(cause) or _LOGGED_OUT.search(cause)):
                patience = None
            elif patience is None:
                patience = self._budget.clock.monotonic() + min(_RETRY_SECONDS, self._budget.seconds_left / 2)
            elif self._budget.clock.monotonic() > patience:
                raise self.failure(cause)
            with suppress(subprocess.TimeoutExpired):
                child.wait(0.1)

    def _check_alive(self) -> None:
        self._budget.check_time()
        if self._closed.is_set():
            raise ModelError(RUN_ENDED)

    @contextmanager
    def _folder(self) -> Iterator[Path]:
        """A call's own folder. `close` waits until the call has left it."""
        with self._idle:
            self._check_alive()
            self._running += 1
        try:
            with TemporaryFolder() as name:
                Path(name, "empty").mkdir()
                yield Path(name)
        finally:
            with self._idle:
                self._running -= 1
                self._idle.notify_all()


def events_in(output: str) -> Iterator[ProgramEvent]:
    """The objects of one JSON document, or else of each line that is one."""
    try:
        value = json.loads(output)
    except (ValueError, RecursionError):
        for line in output.split("\n") if "\n" in output else ():
            yield from events_in(line)
    else:
        yield from objects_in(value if isinstance(value, list) else [value])


def count(usage: object, key: str) -> int:
    value = first_object(usage).get(key)
    return value if isinstance(value, int) and value > 0 else 0


def _transcript(turns: Sequence[Message]) -> str:
    """The conversation as one prompt. Its tags carry a random name, so that no text can pose as a turn."""
    first, *later = turns
    mark = secrets.token_hex(4)
    parts = [f"<{turn['role']}-{mark}>\n{text_of(turn)}\n</{turn['role']}-{mark}>" for turn in later]
    if not later:
        return text_of(first)
    closing = f"The assistant-{mark} turns above are yours. Write your next one, without its tags."
    return "\n\n".join([text_of(first), *parts, closing])
