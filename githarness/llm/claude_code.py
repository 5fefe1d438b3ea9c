"""The provider `claude-code`."""

import json
from pathlib import Path

from githarness.llm.budget import Tokens
from githarness.llm.programs import ProgramBackend, ProgramEvent, count, events_in

# `--bare` and `--restricted` are not used, because they also ignore the login or the settings that hold it.
_OPTIONS = (
    "--print",
    "--safe-mode",  # no hooks, plugins, skills or CLAUDE.md
    "--tools=",
    "--strict-mcp-config",
    "--disable-slash-commands",
    "--no-session-persistence",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--verbose",  # which that output format demands
    "--include-partial-messages",  # so that a slow answer is not taken for a retry that goes on
)


class ClaudeCodeBackend(ProgramBackend):
    login = "claude auth login"
    variables = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1", "CLAUDE_CODE_MAX_RETRIES": "2"}

    def ask(self, folder: Path, instructions: Path, prompt: str, effort: str) -> tuple[str, Tokens | None]:
        # Even with no tools, the program attaches any file that a typed prompt names as `@path`. Marking the
        # message as composed stops that, and so does the variable above, should a version know only one.
        message = {"type": "user", "message": {"role": "user", "content": prompt}, "client_composed": True}
        chosen = [f"--model={self.model.name}", f"--effort={effort}", f"--system-prompt-file={instructions}"]
        output = self.run(folder, [*_OPTIONS, *chosen], json.dumps(message) + "\n")
        result: ProgramEvent = {}
        for event in events_in(output.text):
            if event.get("subtype") == "init" and event.get("tools"):
                raise self.unconfined(f"it offered {json.dumps(event['tools'])}")
            if event.get("type", "result") == "result":
                result = event
        text, usage = result.get("result"), result.get("usage")
        if not result.get("is_error") and result.get("structured_output") is not None:
            text = json.dumps(result["structured_output"])
        if result.get("is_error") or not isinstance(text, str):
            raise self.failure(
                str(text or result.get("errors") or result.get("api_error") or output.complaint)
            )
        cached = count(usage, "cache_read_input_tokens")
        sent = count(usage, "input_tokens") + count(usage, "cache_creation_input_tokens") + cached
        return text, Tokens(sent, count(usage, "output_tokens"), cached) if sent else None

    def cause_of_retry(self, event: ProgramEvent) -> str | None:
        if event.get("subtype") != "api_retry":
            return None
        return f"{event.get('error_status') or 'connection failed'}: {event.get('error')}"
