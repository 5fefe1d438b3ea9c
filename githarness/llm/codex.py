"""The provider `codex`. It has no one switch for its tools: they come from features, MCP servers and its models."""

import json
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from githarness.llm.backend import first_object
from githarness.llm.budget import Budget, Tokens
from githarness.llm.programs import ProgramBackend, ProgramEvent, count, events_in
from githarness.llm.routing import Model

_OPTIONS = ("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--ignore-rules", "--sandbox=read-only")
_SETTINGS = {
    "approval_policy": "never",
    "web_search": "disabled",
    "notify": [],
    "project_doc_max_bytes": 0,
    "project_root_markers": [],
    "include_environment_context": False,
    "include_permissions_instructions": False,
    "agents.enabled": False,
    "skills.include_instructions": False,
    "tools.update_plan.enabled": False,
    "tools.experimental_request_user_input.enabled": False,
}
# Every other feature is turned off, also those of later versions. These serve the login and the connection.
_KEPT_FEATURES = (
    "secret_auth_storage",
    "use_agent_identity",
    "respect_system_proxy",
    "system_proxy_fallback",
)
_TOOL_ITEMS = ("command_execution", "file_change", "mcp_tool_call", "collab_tool_call", "web_search")
_MODEL_WITHOUT_TOOLS: dict[str, Any] = {
    "shell_type": "disabled",
    "apply_patch_tool_type": None,
    "tool_mode": None,
    "multi_agent_version": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
    "node_repl_disabled": True,
}


class CodexBackend(ProgramBackend):
    login = "codex login"
    variables = {"CODEX_EXEC_SERVER_URL": "none"}  # it then has no machine on which to run a command

    def __init__(self, model: Model, budget: Budget, connect_seconds: Callable[[], float]) -> None:
        super().__init__(model, budget, connect_seconds)
        self._lock = threading.Lock()
        self._confinement: tuple[list[str], str] | None = None

    def ask(self, folder: Path, instructions: Path, prompt: str, effort: str) -> tuple[str, Tokens | None]:
        with self._lock:
            switches, models = self._confinement = self._confinement or self._confine(folder)
        catalog = folder / "models.json"
        catalog.write_text(models, encoding="utf-8")
        settings = {
            "model_catalog_json": str(catalog),
            "model_instructions_file": str(instructions),
            "model_reasoning_effort": effort,
        }
        if self.model.name != "default":
            settings["model"] = self.model.name
        output = self.run(folder, [*_OPTIONS, *switches, *_overrides(settings), "-"], prompt)
        text, usage, error = "", None, None
        for event in events_in(output.text):
            error = self.cause_of_retry(event) or error
            if (item := first_object(event.get("item"))).get("type") == "agent_message":
                text = str(item.get("text") or "")
            elif item.get("type") in _TOOL_ITEMS:
                raise self.unconfined(f"it used {item['type']}")
            elif event.get("type") == "turn.failed":
                error = str(first_object(event.get("error")).get("message") or error or "")
            elif event.get("type") == "turn.completed":
                usage = first_object(event.get("usage"))
        if usage is None:
            raise self.failure(error or output.complaint)
        sent, cached = count(usage, "input_tokens"), count(usage, "cached_input_tokens")
        return text, Tokens(sent, count(usage, "output_tokens"), cached) if sent else None

    def cause_of_retry(self, event: ProgramEvent) -> str | None:
        return str(event.get("message")) if event.get("type") == "error" else None

    def _confine(self, folder: Path) -> tuple[list[str], str]:
        """Ask the installed version what it has. Returns the options that turn it off, and a model catalog."""

        def listing(*arguments: str) -> str:
            output = self.run(folder, [*arguments, *switches])
            if output.exit_code:
                raise self.unconfined(f"`codex {' '.join(arguments)}` failed: {output.complaint}")
            return output.text

        switches = _overrides(_SETTINGS)
        rows = (line.split() for line in listing("features", "list").splitlines())
        enabled = [row[0] for row in rows if row[-1:] == ["true"] and "removed" not in row]
        switches += [f"--disable={name}" for name in enabled if name not in _KEPT_FEATURES]
        if not enabled:
            raise self.unconfined("`codex features list` names no feature")
        try:
            servers = json.loads(listing("mcp", "list", "--json"))
            switches += _overrides(
                {"mcp_servers": {server["name"]: {"enabled": False} for server in servers}}
            )
            models = [
                model | _MODEL_WITHOUT_TOOLS for model in json.loads(listing("debug", "models"))["models"]
            ]
        except (ValueError, LookupError, TypeError):
            raise self.unconfined("it lists its MCP servers or its models in an unknown form") from None
        return switches, json.dumps({"models": models})


def _overrides(settings: dict[str, Any]) -> list[str]:
    return [f"--config={key}={_toml(value)}" for key, value in settings.items()]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
