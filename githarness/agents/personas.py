"""Personas are data: a prompt, and a row of `personas.toml`."""

import tomllib
from collections.abc import Callable
from typing import Literal

from githarness.errors import UsageError
from githarness.resources import PROMPTS
from githarness.settings import Role
from githarness.text import decode
from githarness.validation import Table, validate

PERSONAS_FILE = "personas.toml"
REVIEWER = "supervisor"
PIPELINE = ("scaffolder", "test_engineer", "documenter", "optimizer", REVIEWER)
ToolName = Literal["write_file", "edit_file", "run_shell", "git_diff", "git_status", "mcp"]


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
    by_role = (each for each in personas.values() if each.role == wanted)
    if found := personas.get(name) or personas.get(wanted) or next(by_role, None):
        return found
    raise UsageError(f"There is no agent `{name}`. Choose from: {', '.join(personas)}.")
