"""The tools. Each is its arguments' schema, and what it does to the proposal."""

import shlex
from itertools import accumulate, islice
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field

from githarness.agents.credential_files import masked_copies
from githarness.agents.files import AgentFiles, adds_a_mask
from githarness.agents.permissions import Refused
from githarness.agents.proposal import diff_of
from githarness.file_kinds import is_lock_file
from githarness.gates.sandboxed import run_in_sandbox
from githarness.git.trees import matching_lines
from githarness.secrets import MASK
from githarness.text import printable, shorten
from githarness.tools.listing import plain_rows, render

_LINES_PER_READ = 400
_CHARACTERS_PER_READ = 20_000
_MOST_LISTED = 300
_MOST_MATCHES = 60
_LONGEST_COMMAND_SECONDS = 600
_LONGEST_GREP_SECONDS = 20


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)
    per_minute: ClassVar[int] = 120

    def use(self, desk: AgentFiles) -> str:
        raise NotImplementedError


class ReadFile(Tool):
    """Read a text file as it stands in your proposal. Each row starts with its line number."""

    path: str
    start_line: int = Field(default=1, ge=1)
    end_line: int | None = None

    def use(self, desk: AgentFiles) -> str:
        version = desk.readable(self.path)
        stop = min(self.end_line or 2**31, self.start_line + _LINES_PER_READ - 1) + 1
        rows = list(plain_rows(version, range(self.start_line, stop)))
        sizes = accumulate(len(row.text) for row in rows)
        rows = rows[: max(1, sum(size <= _CHARACTERS_PER_READ for size in sizes))]
        return render(f"{version.path}, {len(version.lines)} lines", rows)


class ListFiles(Tool):
    """List the files under a folder; by default, the whole repository."""

    path: str = "."

    def use(self, desk: AgentFiles) -> str:
        folder = desk.permissions.resolve(self.path, desk.proposal.files)
        paths = desk.visible(folder)
        if len(paths) > _MOST_LISTED:
            prefix = f"{folder}/" if folder else ""
            paths = sorted({prefix + "".join(each.removeprefix(prefix).partition("/")[:2]) for each in paths})
        return _some(list(map(printable, paths)), _MOST_LISTED) or "No files there."


class Grep(Tool):
    """Find lines by POSIX extended regular expression, in a file or folder or everywhere."""

    pattern: str = Field(min_length=1, max_length=500)
    path: str = "."

    def use(self, desk: AgentFiles) -> str:
        proposal, folder = desk.proposal, desk.permissions.resolve(self.path, desk.proposal.files)
        seconds = min(_LONGEST_GREP_SECONDS, desk.session.budget.seconds_left)
        places = matching_lines(
            proposal.repository, proposal.tree, self.pattern.replace("\\d", "[0-9]"), folder, seconds
        )
        allowed = (
            place
            for place in places
            if place[0] in proposal.files
            and desk.permissions.may_read(place[0])
            and (folder or not is_lock_file(place[0]))
        )
        lines = (
            (path, number, "".join(proposal.files[path].lines[number - 1 : number]))
            for path, number in allowed
        )
        # Whether a pattern matches a masked line would tell what is under the mask.
        shown = (
            printable(f"{path}:{number} {shorten(text, 240)}")
            for path, number, text in lines
            if MASK not in text
        )
        return _some(list(islice(shown, _MOST_MATCHES + 1)), _MOST_MATCHES) or "No match."


class SearchCodebase(Tool):
    """Find the code most relevant to a description in plain words or identifiers."""

    per_minute: ClassVar[int] = 30
    query: str = Field(min_length=1, max_length=2000)

    def use(self, desk: AgentFiles) -> str:
        hits = desk.search().find(self.query, 6)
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

    def use(self, desk: AgentFiles) -> str:
        return desk.write(self.path, self.content)


class EditFile(Tool):
    """Replace text that occurs exactly once in a file. Give it verbatim, without line numbers."""

    per_minute: ClassVar[int] = 60
    path: str
    old: str = Field(min_length=1)
    new: str

    def use(self, desk: AgentFiles) -> str:
        return desk.edit(self.path, self.old, self.new)


class RunShell(Tool):
    """Run one program on a copy of your proposal. `command` is an argument list: there is no shell."""

    per_minute: ClassVar[int] = 20
    command: list[str] = Field(min_length=1)

    def use(self, desk: AgentFiles) -> str:
        session, proposal, permissions = desk.session, desk.proposal, desk.permissions
        permissions.check_command(self.command)
        if not session.may_run(shlex.join(self.command)):
            raise Refused(
                "Refused: this command needs a person's approval, and did not get it. It was not run."
            )
        masked = masked_copies(proposal, session.budget)
        ran = run_in_sandbox(
            proposal.repository,
            proposal.tree_without(permissions.hidden_from_commands, masked),
            self.command,
            sandbox=session.sandbox,
            timeout=min(_LONGEST_COMMAND_SECONDS, session.budget.seconds_left),
            key_variables=session.key_variables,
        )
        keeps = desk.persona.keeps_what_commands_write and not ran.overflow and ran.exit_code is not None
        # A guarded file is kept too, so that the proposal is rejected for it.
        kept = {
            path: each
            for path, each in ran.changes.items()
            if keeps
            and (permissions.is_guarded(path) or not permissions.why_unwritable(path))
            and path not in masked
            and not (each and adds_a_mask(proposal.files.get(path), each[1]))
        }
        proposal.write(desk.persona.name, kept)
        outcomes = (
            ("Now in your proposal", list(kept)),
            ("Discarded", [path for path in ran.changes if path not in kept]),
        )
        effects = [f"{label}: {printable(', '.join(paths[:30]))}" for label, paths in outcomes if paths]
        if masked.keys() & ran.changes.keys():
            effects.append(
                "Commands get a masked copy of a file that holds a credential. Use edit_file on it."
            )
        if ran.overflow:
            effects.append("It changed too much, so none of it is kept.")
        ending = "It timed out." if ran.exit_code is None else f"Exit code {ran.exit_code}."
        return "\n".join([ending, *effects, ran.output[-8000:]])


class GitDiff(Tool):
    """Show the changes so far: your proposal's, and those not yet committed or pushed before it."""

    def use(self, desk: AgentFiles) -> str:
        proposal = desk.proposal
        return (
            diff_of(proposal.between(proposal.origin.base, proposal.tree), desk.may_search) or "No changes."
        )


class GitStatus(Tool):
    """List the files that git_diff would show."""

    def use(self, desk: AgentFiles) -> str:
        files = desk.proposal.between(desk.proposal.origin.base, desk.proposal.tree).files
        lines = [
            f"{'M' if file.old and file.new else 'A' if file.new else 'D'} {printable(file.path)}"
            for file in files
            if desk.permissions.may_read(file.path)
        ]
        return _some(lines, _MOST_LISTED) or "No changes."


READING: dict[str, type[Tool]] = {
    "read_file": ReadFile,
    "list_files": ListFiles,
    "grep": Grep,
    "search_codebase": SearchCodebase,
}
GRANTED: dict[str, type[Tool]] = {
    "write_file": WriteFile,
    "edit_file": EditFile,
    "run_shell": RunShell,
    "git_diff": GitDiff,
    "git_status": GitStatus,
}


def _some(lines: list[str], most: int) -> str:
    return "\n".join(lines[:most] + ["… and more: narrow it down."] * (len(lines) > most))
