"""The tools. Each is its arguments' schema, and what it does to the proposal."""

import shlex
from typing import ClassVar

from pydantic import Field

from githarness.agents.credential_files import masked_copies
from githarness.agents.files import AgentFiles, adds_a_mask
from githarness.agents.proposal import diff_of
from githarness.gates.sandboxed import run_in_sandbox
from githarness.text import printable
from githarness.tools.listing import plain_rows, render
from githarness.tools.read_tools import (
    MOST_LISTED,
    Grep,
    ListFiles,
    ReadFile,
    first_lines,
)
from githarness.tools.reader import Refused
from githarness.tools.toolbox import Tool

_LONGEST_COMMAND_SECONDS = 600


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
        return first_lines(lines, MOST_LISTED) or "No changes."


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
