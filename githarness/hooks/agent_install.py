"""Adding the hooks and the skill to a coding agent's files in the repository, and removing them."""

import json
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from githarness.errors import UsageError
from githarness.hooks import scripts
from githarness.resources import templates
from githarness.settings import FileReader
from githarness.state.store import write_atomically
from githarness.text import decode

STOP_SECONDS = 600
_SECONDS = {"agent-start": 30, "agent-stop": STOP_SECONDS}
_OUR_COMMAND = re.compile(r"githarness-launcher.*githarness hook agent-(start|stop)")

_Json = dict[str, Any]


@dataclass(frozen=True)
class CodingAgent:
    title: str
    settings_file: str
    skill_file: str
    events: tuple[str, str] = ("UserPromptSubmit", "Stop")  # its names for the start and the end of a turn
    next_step: str | None = None

    def has_hook(self, root: Path) -> bool:
        return scripts.contains(root / self.settings_file, "githarness hook agent-")

    def installed_files(self, root: Path) -> list[str]:
        return [self.settings_file, self.skill_file] if self.has_hook(root) else []


AGENTS = {
    "claude": CodingAgent("Claude Code", ".claude/settings.json", ".claude/skills/githarness/SKILL.md"),
    "codex": CodingAgent(
        "Codex",
        ".codex/hooks.json",
        ".agents/skills/githarness/SKILL.md",
        next_step="Codex skips a hook until you trust it: start `codex` here, and accept both under /hooks.",
    ),
    "cursor": CodingAgent(
        "Cursor", ".cursor/hooks.json", ".cursor/skills/githarness/SKILL.md", ("beforeSubmitPrompt", "stop")
    ),
}


def install(root: Path, names: Iterable[str]) -> list[str]:
    """Returns what was done. If one agent's files are refused, none is written."""
    planned = {name: (_with_hooks(root, name), _inside(root, AGENTS[name].skill_file)) for name in names}
    notes = []
    for name, (settings, skill) in planned.items():
        agent = AGENTS[name]
        _write_settings(root, agent, settings)
        notes.append(f"{agent.title}'s work is reviewed before it stops, by hooks in {agent.settings_file}.")
        if skill.exists():
            notes.append(f"Kept {agent.skill_file} as it is.")
        else:
            skill.parent.mkdir(parents=True, exist_ok=True)
            skill.write_bytes(_skill().encode())
            notes.append(f"Wrote {agent.skill_file}.")
        notes += filter(None, [agent.next_step])
    return notes


def uninstall(root: Path, read_committed: FileReader = lambda _: None) -> list[str]:
    """Remove the hooks and skills, except those that are committed, which are the team's."""
    shared = [
        agent
        for agent in AGENTS.values()
        if agent.has_hook(root) and _OUR_COMMAND.search(decode(read_committed(agent.settings_file) or b""))
    ]
    own = [agent for agent in AGENTS.values() if agent not in shared]
    installed = {agent: _read_settings(root, agent) for agent in own if agent.has_hook(root)}
    notes = [
        f"Kept the committed hooks in {agent.settings_file}. They run only where githarness is installed."
        for agent in shared
    ]
    for agent, settings in installed.items():
        if (remaining := _without_hooks(settings)) == settings:
            notes.append(
                f"Your own hook in {agent.settings_file} calls githarness. Delete it to stop the review."
            )
            continue
        if remaining in ({}, {"version": 1}) and not (root / agent.settings_file).is_symlink():
            _delete(root, agent.settings_file)
        else:
            _write_settings(root, agent, remaining)
        notes.append(f"Removed {agent.title}'s hooks from {agent.settings_file}.")
    for agent in own:
        if not (skill := root / agent.skill_file).is_file() or not skill.resolve().is_relative_to(root):
            continue
        if skill.read_text("utf-8", "replace") == _skill():
            _delete(root, agent.skill_file)
            notes.append(f"Removed {agent.skill_file}.")
        else:
            notes.append(f"Kept {agent.skill_file}, which differs from the one that githarness writes.")
    return notes


def _with_hooks(root: Path, name: str) -> _Json:
    agent = AGENTS[name]
    settings = _read_settings(root, agent)
    if name == "cursor":
        settings = {"version": 1} | settings
    hooks = settings.setdefault("hooks", {})
    for event, (hook, seconds) in zip(agent.events, _SECONDS.items(), strict=True):
        entries = hooks.setdefault(event, [])
        if f"githarness hook {hook}" not in json.dumps(entries):
            # Exit code 2, which a usage error has, would hold the agent up at every turn.
            script = f"{scripts.command(hook, is_optional=True)} || exit 1"
            entry = {"command": shlex.join(["sh", "-c", script, "sh", f"--agent={name}"]), "timeout": seconds}
            entries.append(entry if name == "cursor" else {"hooks": [{"type": "command"} | entry]})
    return settings


def _without_hooks(value: Any) -> Any:
    """The JSON value less our entries, and less each list or object that held nothing else."""
    if isinstance(value, list):
        return [_without_hooks(item) for item in value if not _is_ours(item)]
    if isinstance(value, dict):
        return {key: _without_hooks(item) for key, item in value.items() if not _is_ours(item)}
    return value


def _is_ours(value: Any) -> bool:
    if isinstance(value, dict) and "command" in value:
        return bool(_OUR_COMMAND.search(str(value["command"])))
    parts = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    return bool(parts) and all(_is_ours(part) for part in parts)


def _read_settings(root: Path, agent: CodingAgent) -> _Json:
    file = _inside(root, agent.settings_file)
    try:
        text = file.read_text("utf-8-sig") if file.exists() else ""
        settings = json.loads(text.strip() or "{}", object_pairs_hook=_without_repeats)
        if not isinstance(settings, dict) or not isinstance(hooks := settings.get("hooks", {}), dict):
            raise ValueError("it must be an object, and so must its `hooks`")
        for event in agent.events:
            if not isinstance(hooks.get(event, []), list):
                raise ValueError(f"`hooks.{event}` must be a list")
    except (ValueError, RecursionError) as problem:
        raise UsageError(
            f"{agent.settings_file} is not valid, and was left as it is: {problem}. Correct it and try again."
        ) from None
    return settings


def _without_repeats(pairs: list[tuple[str, Any]]) -> _Json:
    keys = [key for key, _ in pairs]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise ValueError(f"the key `{repeated[0]}` appears twice in one object")
    return dict(pairs)


def _write_settings(root: Path, agent: CodingAgent, settings: _Json) -> None:
    """Replace the file in one step, keeping its indentation, line ends and permissions."""
    if settings == _read_settings(root, agent):
        return
    file = _inside(root, agent.settings_file)
    before = file.read_bytes().decode() if file.exists() else ""
    indent = re.search(r'\n([ \t]+)"', before)
    text = json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
    text = text.replace("\n", "\r\n") if "\r\n" in before else text
    write_atomically(file, text.encode(errors="backslashreplace"))


def _inside(root: Path, name: str) -> Path:
    if not (file := (root / name).resolve()).is_relative_to(root):
        raise UsageError(f"{name} leads out of the repository, to {file}, and was left as it is.")
    return file


def _delete(root: Path, name: str) -> None:
    """Delete a file, and the folders that it leaves empty."""
    (root / name).unlink()
    with suppress(OSError):
        for folder in Path(name).parents[:-1]:
            (root / folder).rmdir()


def _skill() -> str:
    return templates().get_template("agents/SKILL.md").render()
