"""An agent's tools, and the view of a proposal through which every read and write passes the permissions."""

import json
import re
import shlex
import time
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from typing import ClassVar, get_args

from pydantic import Field

from githarness.agents.mcp_tools import RemoteToolError
from githarness.agents.permissions import NO_TESTS, ONLY_TESTS, AgentPermissions, WriteLimit
from githarness.agents.personas import Persona, ToolName
from githarness.agents.proposal import Proposal, masked_copies, note_on_masked
from githarness.agents.session import AgentSession
from githarness.agents.user_interface import Action
from githarness.gates.sandboxed import run_in_sandbox
from githarness.git.change import Change, FileVersion
from githarness.git.trees import is_ignored
from githarness.llm.tool_loop import ToolResult
from githarness.processes import CannotStart
from githarness.search import Search
from githarness.secrets import MASK, is_secret_file, mask
from githarness.text import printable, shorten
from githarness.tools.listing import plain_rows, render
from githarness.tools.read_tools import MOST_LISTED, READ_TOOLS, first_lines
from githarness.tools.reader import Refused, RepoReader
from githarness.tools.toolbox import Tool, Toolbox

_UNDECODABLE = "\ufffd"
_LONGEST_COMMAND_SECONDS = 600
_REMOTE_PER_MINUTE = 30
_REMOTE_SECONDS = 120


@dataclass(frozen=True)
class AgentFiles(RepoReader):
    session: AgentSession
    persona: Persona
    proposal: Proposal
    limit: WriteLimit

    @classmethod
    def on_fork(cls, session: AgentSession, agent: str, limit: WriteLimit | None = None) -> "AgentFiles":
        """A view of a new, empty proposal. By default the Test Engineer writes tests, and the others the rest."""
        limit = limit or (ONLY_TESTS if agent == "test_engineer" else NO_TESTS)
        return cls(session, session.personas[agent], session.start.fork(), limit)

    @cached_property
    def permissions(self) -> AgentPermissions:
        return self.session.permissions(self.limit)

    def search(self) -> Search:
        return Search(self.proposal.origin, self.proposal.tree, self.may_search, self.session.settings)

    def may_search(self, path: str) -> bool:
        return self.permissions.may_read(path) and self.permissions.visibility.may_send(path)

    @property
    def change(self) -> Change:
        return self.proposal.whole_change

    @property
    def files(self) -> Mapping[str, FileVersion]:
        return self.proposal.files

    @property
    def seconds_left(self) -> float:
        return self.session.budget.seconds_left

    def why_unreadable(self, path: str) -> str | None:
        return self.permissions.why_unreadable(path)

    def write(self, named: str, text: str) -> str:
        """Replace a whole file, keeping its line endings and its byte order mark."""
        path = self._writable(named)
        old = self.proposal.files.get(path)
        if old and old.notebook:
            raise Refused("A notebook cannot be replaced. Use edit_file on one line of a cell at a time.")
        if old and old.utf8.startswith(BOM_UTF8):
            text = "\ufeff" + text.removeprefix("\ufeff")
        return self._put(path, _spelled_like(old, text))

    def edit(self, named: str, old: str, new: str) -> str:
        """Every byte outside `old` stays as it is."""
        path, version = self._writable(named), self.readable(named)
        wanted = old.replace("\r\n", "\n")
        saved = wanted
        if version.notebook:  # its lines are JSON strings
            saved, new = (json.dumps(text, ensure_ascii=False)[1:-1] for text in (wanted, new))
        pattern = re.escape(saved.encode()).replace(b"\\\n", rb"\r?\n")
        places = list(islice(re.finditer(pattern, version.utf8), 2))
        # Only what the model can see may match, or it could guess at what a mask hides.
        if not places or wanted not in "\n".join([*version.lines, ""]):
            similar = get_close_matches(wanted.strip("\n").partition("\n")[0], version.lines[:5000], n=3)
            raise Refused(
                "\n".join(["`old` is not in the file, or spans a masked value. Similar lines:", *similar])
            )
        if len(places) > 1:
            raise Refused("`old` occurs more than once. Include more of the lines around it.")
        start, end = places[0].span()
        return self._put(path, version.utf8[:start] + _spelled_like(version, new) + version.utf8[end:])

    def _writable(self, named: str) -> str:
        files = self.proposal.files
        path = self.resolve(named)
        if reason := self.permissions.why_unwritable(path):
            raise Refused(f"Refused: {printable(path)}: {reason}.")
        old = files.get(path)
        clashes = (other for other in files if other.startswith(f"{path}/") or path.startswith(f"{other}/"))
        if not path or (old.is_submodule if old else any(clashes)):
            raise Refused(f"{path or '.'} is a folder, or lies under a file or a submodule.")
        if not old and is_ignored(self.proposal.repository, path):
            raise Refused(f"git ignores {path}, so it cannot be part of a proposal.")
        return path

    def _put(self, path: str, content: bytes) -> str:
        old = self.proposal.files.get(path)
        if adds_a_mask(old, content):
            raise Refused(
                f"Writing {MASK} would destroy the value that it stands for. Use edit_file around it."
            )
        try:
            content = old.from_utf8(content) if old and old.is_text else content
        except UnicodeError:
            raise Refused("This file is not UTF-8, and its encoding cannot hold that text.") from None
        self.proposal.write(self.persona.name, {path: (old.mode if old else "100644", content)})
        return f"Wrote {path}."


def adds_a_mask(old: FileVersion | None, content: bytes) -> bool:
    return content.count(MASK.encode()) > (old.utf8.count(MASK.encode()) if old else 0)


def _spelled_like(file: FileVersion | None, text: str) -> bytes:
    if file and file.utf8.count(b"\r\n") * 2 > file.utf8.count(b"\n"):
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    is_utf8 = not file or file.text.count(_UNDECODABLE) <= file.utf8.count(_UNDECODABLE.encode())
    if not is_utf8 and not text.isascii():
        raise Refused("This file is not UTF-8, so only ASCII can be written to it. Use edit_file.")
    return text.encode()


class SearchCodebase(Tool):
    """Find the code most relevant to a description in plain words or identifiers."""

    per_minute: ClassVar[int] = 30
    query: str = Field(min_length=1, max_length=2000)

    def use(self, files: AgentFiles) -> str:
        hits = files.search().find(self.query, 6)
        listings = (
            render(
                f"{hit.version.path}: {hit.why}",
                [row for span in hit.spans[:2] for row in plain_rows(hit.version, span[:25])],
            )
            for hit in hits
        )
        return "\n\n".join(listings) or "Nothing found."


class WriteFile(Tool):
    """Create a file, or replace all of one, in your proposal."""

    per_minute: ClassVar[int] = 60
    path: str
    content: str

    def use(self, files: AgentFiles) -> str:
        return files.write(self.path, self.content)


class EditFile(Tool):
    """Replace text that occurs exactly once in a file. Give it verbatim, without line numbers."""

    per_minute: ClassVar[int] = 60
    path: str
    old: str = Field(min_length=1)
    new: str

    def use(self, files: AgentFiles) -> str:
        return files.edit(self.path, self.old, self.new)


class RunShell(Tool):
    """Run one program on a copy of your proposal. `command` is an argument list: there is no shell."""

    per_minute: ClassVar[int] = 20
    command: list[str] = Field(min_length=1)

    def use(self, files: AgentFiles) -> str:
        session, proposal, permissions = files.session, files.proposal, files.permissions
        permissions.check_command(self.command)
        if not session.may_run(shlex.join(self.command)):
            raise Refused(
                "Refused: this command needs a person's approval, and did not get it. It was not run."
            )
        masked = masked_copies(proposal, session.budget, permissions.hidden_from_gates)
        layout = proposal.without(permissions.hidden_from_commands, masked)
        ran = run_in_sandbox(
            proposal.repository,
            layout.tree,
            self.command,
            sandbox=session.sandbox,
            timeout=min(_LONGEST_COMMAND_SECONDS, session.budget.seconds_left),
            key_variables=session.key_variables,
            submodule_edits=layout.submodule_edits,
        )
        keeps = files.persona.keeps_what_commands_write and not ran.overflow and ran.exit_code is not None
        # A guarded file is kept too, so that the proposal is rejected for it.
        kept = {
            path: content
            for path, content in ran.changes.items()
            if keeps
            and (permissions.is_guarded(path) or not permissions.why_unwritable(path))
            and (path not in masked or is_secret_file(path))
            and not (content and adds_a_mask(proposal.files.get(path), content[1]))
        }
        proposal.write(files.persona.name, kept)
        outcomes = (
            ("Now in your proposal", list(kept)),
            ("Discarded", [path for path in ran.changes if path not in kept]),
        )
        effects = [f"{label}: {printable(', '.join(paths[:30]))}" for label, paths in outcomes if paths]
        if masked.keys() & ran.changes.keys() - kept.keys():
            effects.append(
                "Commands get a masked copy of a file that holds a credential. Use edit_file on it."
            )
        if ran.exit_code and (
            given := [path for path in masked if not permissions.hidden_from_commands(path)]
        ):
            effects.append(note_on_masked(given))
        if ran.overflow:
            effects.append("It changed too much, so none of it is kept.")
        ending = "It timed out." if ran.exit_code is None else f"Exit code {ran.exit_code}."
        return "\n".join([ending, *effects, ran.output[-8000:]])


class GitStatus(Tool):
    """List the files that git_diff would show."""

    def use(self, files: AgentFiles) -> str:
        lines = [
            f"{'M' if file.old and file.new else 'A' if file.new else 'D'} {printable(file.path)}"
            for file in files.change.files
            if files.may_read(file.path)
        ]
        return first_lines(lines, MOST_LISTED) or "No changes."


TOOLS: dict[str, type[Tool]] = READ_TOOLS | {
    "search_codebase": SearchCodebase,
    "write_file": WriteFile,
    "edit_file": EditFile,
    "run_shell": RunShell,
    "git_status": GitStatus,
}


class AgentToolbox(Toolbox[AgentFiles]):
    """Adds the tools of MCP servers, rate limits, and a record of each call."""

    def __init__(self, files: AgentFiles, on_change: Callable[[], None]) -> None:
        granted = set(files.persona.tools)
        if files.session.is_unattended and not files.session.sandbox:
            granted.discard("run_shell")  # each command would need a person's approval
        denied = set(get_args(ToolName)) - granted
        super().__init__(files, {name: tool for name, tool in TOOLS.items() if name not in denied})
        self._on_change = on_change
        self._remote = {tool.name: tool for tool in files.session.remote_tools} if "mcp" in granted else {}
        self._called_at: dict[str, list[float]] = defaultdict(list)
        self.described = {
            name: (tool.description, tool.schema) for name, tool in self._remote.items()
        } | self.described

    def call(self, name: str, arguments: str) -> ToolResult:
        session, agent, started = self.reader.session, self.reader.persona.name, time.monotonic()
        known_name, before = name if name in self.described else "unknown", self.reader.proposal.tree
        session.record("tool.started", agent=agent, tool=known_name)
        session.ui.tell(agent, _activity(known_name, arguments))
        result = super().call(name, arguments)
        ms = round((time.monotonic() - started) * 1000)
        session.record("tool.finished", agent=agent, tool=known_name, ok=not result.failed, ms=ms)
        if result.failed:
            session.ui.tell(agent, shorten(result.text, 160))
        if self.reader.proposal.tree != before:
            self._on_change()
        return result

    def carry_out(self, name: str, arguments: str) -> str:
        self._count(name, self.tools[name].per_minute if name in self.tools else _REMOTE_PER_MINUTE)
        try:
            if name in self.tools:
                return super().carry_out(name, arguments)
            return self._call_remote(name, arguments)
        except (CannotStart, RemoteToolError) as error:
            raise Refused(str(error)) from None

    def _call_remote(self, name: str, arguments: str) -> str:
        session, parsed = self.reader.session, json.loads(arguments)
        if not isinstance(parsed, dict):
            raise ValueError("the arguments are not an object")
        action = Action(
            f"Call {name} with {arguments}",
            "It leaves the sandbox, for an MCP server.",
            "Only that server can undo it.",
        )
        if (session.needs_approval("mcp") or session.needs_approval(name)) and not session.allows(action):
            raise Refused("Refused: this call needs a person's approval, and did not get it.")
        return self._remote[name].call(parsed, min(_REMOTE_SECONDS, session.budget.seconds_left))

    def _count(self, name: str, per_minute: int) -> None:
        now = time.monotonic()
        recent = self._called_at[name] = [moment for moment in self._called_at[name] if moment > now - 60]
        if len(recent) >= per_minute:
            raise Refused(f"Rate limit: {name} may be called {per_minute} times a minute.")
        recent.append(now)


def _activity(name: str, arguments: str) -> str:
    try:
        given = json.loads(arguments)
        subject = next(given[key] for key in ("command", "pattern", "query", "name", "path") if key in given)
    except (ValueError, TypeError, StopIteration):
        return name
    return shorten(
        mask(f"{name} {' '.join(map(str, subject)) if isinstance(subject, list) else subject}"), 120
    )
