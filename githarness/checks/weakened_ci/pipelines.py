"""Checks in YAML: the pipelines of CI services, and pre-commit's hooks."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from githarness.checks.weakened_ci.commands import TOOLS, CiCheck, CiConfig, WeakSetting, checks_in_script

Mute = tuple[str, int]  # the reason, and its line

_COMMAND_KEYS = {"run", "script", "command", "bash", "pwsh", "powershell", "entry", "before_script"}
_DELEGATING_KEYS = {"uses", "template", "include"}
_MUTES = {
    "continue-on-error": ("true", "`continue-on-error` ignores its failure"),
    "continueOnError": ("true", "`continueOnError` ignores its failure"),
    "allow_failure": ("true", "`allow_failure` ignores its failure"),
    "if": (r"false( *&&.*)?|0|[^|]*&& *false", "its condition is never true"),
    "condition": ("false", "its condition is never true"),
    "enabled": ("false", "it is switched off"),
    "when": ("never|manual|false", "it does not run by itself"),
    "stages": ("manual", "it does not run by itself"),
    "exclude": (r"\^?\.[*+]\$?", "it excludes every file"),
}
_TRIGGERS = {
    "pull_request": "pull requests",
    "pull_request_target": "pull requests",
    "merge_group": "pull requests",
    "push": "pushes",
    "workflow_call": "calls",
}


def read_pipeline(text: str) -> CiConfig:
    try:
        # Nodes, not values: they know their lines, and an alias shares a node instead of copying it.
        root = yaml.compose(text, yaml.SafeLoader)
        config = CiConfig(checks=list(_YamlWalk(root, text).checks(root, "", None)))
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):  # the last two: a bad `\U` escape
        return CiConfig(readable=False)
    for key, value in _entries(root):
        if key.value == "on":
            events = [name.value for name, _ in _entries(value)] or _scalars(value)
            config.triggers = {_TRIGGERS[event] for event in events if event in _TRIGGERS}
            config.triggers_line = _line(key)
        elif key.value == "pr" and _scalars(value) == ["none"]:
            config.weak_settings.append(
                WeakSetting("The pipeline no longer runs on pull requests", "pr", _line(key))
            )
    return config


class _YamlWalk:
    """Visits each node at most twice in each role, however many aliases lead to it."""

    def __init__(self, root: Node | None, text: str) -> None:
        self._seen: set[tuple[Node, str, bool]] = set()
        self._own_mute = cache(_own_mute)
        top = {key.value: value for key, value in _entries(root)}
        # GitLab's hidden jobs and CircleCI's jobs run only where they are named again.
        names = Counter(re.findall(r"[\w.-]+", text))
        self._unused = {
            key for key, value in _entries(root) if key.value[:1] == "." and names[key.value] == 1
        }
        if "workflows" in top:
            self._unused |= {key for key, _ in _entries(top.get("jobs")) if names[key.value] == 1}

    def checks(self, node: Node | None, key: str, mute: Mute | None) -> Iterator[CiCheck]:
        role = "run" if key in _COMMAND_KEYS else key if key in _DELEGATING_KEYS else ""
        if node is None or (node, role, bool(mute)) in self._seen:
            return
        self._seen.add((node, role, bool(mute)))
        if isinstance(node, ScalarNode):
            yield from _muted(_scalar_checks(node, role), mute)
        elif isinstance(node, SequenceNode):
            for item in node.value:
                yield from self.checks(item, key, mute)
        else:
            entries = _entries(node)
            merged = [value for name, value in entries if name.value == "<<"]
            mute = mute or next(filter(None, map(self._own_mute, [node, *merged])), None)
            for name, value in entries:
                if name.value == "hooks" and isinstance(value, SequenceNode):
                    yield from self._hooks(value, mute)
                if name not in self._unused:
                    yield from self.checks(value, name.value, mute)

    def _hooks(self, hooks: SequenceNode, mute: Mute | None) -> Iterator[CiCheck]:
        if (hooks, "hooks", False) in self._seen:
            return
        self._seen.add((hooks, "hooks", False))
        for hook in dict.fromkeys(hooks.value):
            for key, value in _entries(hook):
                if key.value == "id" and isinstance(value, ScalarNode):
                    yield from _muted(_named_tool(value.value, _line(key)), mute or self._own_mute(hook))


def _scalar_checks(node: ScalarNode, role: str) -> Iterator[CiCheck]:
    if role == "run":
        yield from checks_in_script(node.value, _line(node) + (node.style in ("|", ">")))
    elif role:
        name = node.value.partition("@")[0]
        if name.startswith(".") or name.endswith((".yml", ".yaml")):
            yield CiCheck("unknown", name, _line(node))
        elif not re.search("setup|install|cache|report", name):
            yield from _named_tool(name, _line(node))


def _named_tool(name: str, line: int) -> Iterator[CiCheck]:
    """The tool in the name of an action or a hook, such as `astral-sh/ruff-action`."""
    words = f"-{name.replace('/', '-')}-"
    if tool := next((tool for tool in TOOLS if f"-{tool}-" in words), None):
        yield CiCheck(TOOLS[tool], tool, line)


def _muted(checks: Iterator[CiCheck], mute: Mute | None) -> Iterator[CiCheck]:
    return (replace(check, muted=mute[0], muted_at=mute[1]) if mute else check for check in checks)


def _own_mute(node: Node) -> Mute | None:
    for key, value in _entries(node):
        if key.value == "rules" and isinstance(value, SequenceNode) and value.value:
            first = _entries(value.value[0])
            key, value = first[0] if len(first) == 1 and first[0][0].value == "when" else (key, value)
        if key.value in _MUTES and len(node_values := _scalars(value)) == 1:
            pattern, reason = _MUTES[key.value]
            if re.fullmatch(pattern, node_values[0].removeprefix("${{").removesuffix("}}").strip().lower()):
                return reason, _line(key)
    return None


def _entries(node: Node | None) -> list[tuple[Node, Node]]:
    pairs = node.value if isinstance(node, MappingNode) else []
    return [(key, value) for key, value in pairs if isinstance(key, ScalarNode)]


def _scalars(node: Node) -> list[str]:
    items = node.value[:50] if isinstance(node, SequenceNode) else [node]
    return [item.value[:200] for item in items if isinstance(item, ScalarNode)]


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1
