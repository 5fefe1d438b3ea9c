"""The personas, each a prompt and a row of `personas.toml`, and the router that picks one for a task."""

import logging
import tomllib
from collections.abc import Callable, Sequence
from typing import Literal

from pydantic import BaseModel

from githarness.errors import UsageError
from githarness.llm.client import Client
from githarness.llm.errors import BadReply
from githarness.resources import PROMPTS
from githarness.secrets import mask
from githarness.settings import Mode, Role
from githarness.text import decode, shorten
from githarness.validation import Table, validate

log = logging.getLogger(__name__)

PERSONAS_FILE = "personas.toml"
REVIEWER = "supervisor"
PIPELINE = ("scaffolder", "test_engineer", "documenter", "optimizer", REVIEWER)
ToolName = Literal["write_file", "edit_file", "run_shell", "git_diff", "git_status", "mcp"]
DEFAULT_AGENT = "scaffolder"
MODES: dict[str, Mode] = {"simple": "standard", "moderate": "think", "hard": "think_max"}
ESCALATED: dict[Mode, Mode] = {"standard": "think", "think": "think_max", "think_max": "think_max"}


class Persona(Table):
    name: str
    job: str
    role: Role
    tools: list[ToolName] = []  # besides those that only read
    shell: Literal["build", "tests", "profiling", "read-only"] = "read-only"

    @property
    def writes(self) -> bool:
        return "write_file" in self.tools or "edit_file" in self.tools

    @property
    def keeps_what_commands_write(self) -> bool:
        return self.writes and self.shell in ("build", "tests")


def load_personas(read_override: Callable[[str], bytes | None]) -> dict[str, Persona]:
    rows = tomllib.loads(decode((PROMPTS / PERSONAS_FILE).read_bytes()))
    try:
        rows |= tomllib.loads(decode(read_override(PERSONAS_FILE) or b""))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{PERSONAS_FILE} is not valid TOML: {error}.") from None
    return {
        name: validate(
            Persona, {"name": name, **row} if isinstance(row, dict) else row, f"{PERSONAS_FILE} [{name}]"
        )
        for name, row in rows.items()
    }


def persona_named(name: str, personas: dict[str, Persona]) -> Persona:
    wanted = name.strip().lower().replace("-", "_")
    by_role = (persona for persona in personas.values() if persona.role == wanted)
    if found := personas.get(name) or personas.get(wanted) or next(by_role, None):
        return found
    raise UsageError(f"There is no agent `{name}`. Choose from: {', '.join(personas)}.")


class Routing(BaseModel):
    agent: str
    complexity: Literal["simple", "moderate", "hard"] = "simple"
    questions: list[str] = []


def route(
    client: Client, prompt: str, task: str, personas: dict[str, Persona], likely_files: Sequence[str]
) -> Routing:
    """Have a cheap model pick the persona, and rate the task's complexity."""

    def names_a_persona(routing: Routing) -> None:
        if routing.agent not in personas:
            raise ValueError(f"`agent` must be one of {', '.join(personas)}")

    agents = (f"- {name}: {persona.job}" for name, persona in personas.items())
    request = "\n".join(["# Agents", *agents, "", "# Files that may be relevant", *likely_files, "", task])
    try:
        routing = client.ask("route", prompt, request, Routing, check=names_a_persona)
    except BadReply as error:
        log.debug("Using the default agent: %s", error)
        routing = Routing(agent=DEFAULT_AGENT)
    routing.questions = [
        shorten(mask(question), 400) for question in routing.questions[:5] if question.strip()
    ]
    return routing
