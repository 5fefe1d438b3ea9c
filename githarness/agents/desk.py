"""One agent's view of one proposal: every read and write passes the permissions here."""

from dataclasses import dataclass

from githarness.agents.permissions import Permissions, Refused
from githarness.agents.personas import Persona
from githarness.agents.proposal import Proposal
from githarness.agents.workbench import Workbench
from githarness.context.search import Search
from githarness.git.change import Version
from githarness.git.trees import is_ignored
from githarness.secrets import MASK
from githarness.text import printable


@dataclass(frozen=True)
class Desk:
    bench: Workbench
    persona: Persona
    proposal: Proposal
    permissions: Permissions

    def search(self) -> Search:
        return Search(self.proposal.origin, self.proposal.tree, self.may_search, self.bench.settings)

    def may_search(self, path: str) -> bool:
        return self.permissions.may_read(path) and self.permissions.scope.may_send(path)

    def readable(self, named: str) -> Version:
        path = self.permissions.resolve(named, self.proposal.files)
        if reason := self.permissions.why_unreadable(path):
            raise Refused(f"Refused: {printable(path)}: {reason}.")
        version = self.proposal.files.get(path)
        if version is None:
            namesakes = [
                each for each in self.visible("") if each.rpartition("/")[2] == path.rpartition("/")[2]
            ]
            raise Refused(
                f"There is no file {path}." + f" Did you mean {', '.join(namesakes[:5])}?" * bool(namesakes)
            )
        if not version.is_text:
            raise Refused(f"{path} is not a text file, or is too large.")
        return version

    def visible(self, folder: str) -> list[str]:
        inside = (path for path in self.proposal.files if f"{path}/".startswith(f"{folder}/") or not folder)
        return sorted(filter(self.permissions.may_read, inside))

    def write(self, named: str, text: str) -> str:
        files = self.proposal.files
        path = self.permissions.resolve(named, files)
        if reason := self.permissions.why_unwritable(path):
            raise Refused(f"Refused: {printable(path)}: {reason}.")
        old = files.get(path)
        clashes = (each for each in files if each.startswith(f"{path}/") or path.startswith(f"{each}/"))
        if not path or (old and old.is_submodule) or (not old and any(clashes)):
            raise Refused(f"{path or '.'} is a folder, or lies under a file or a submodule.")
        if not old and is_ignored(self.proposal.repository, path):
            raise Refused(f"git ignores {path}, so it cannot be part of a proposal.")
        if text.count(MASK) > (old.text.count(MASK) if old else 0):
            raise Refused(
                f"Writing {MASK} would destroy the value that it stands for. Use edit_file around it."
            )
        if old and old.data.count(b"\r\n") * 2 > old.data.count(b"\n"):
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        self.proposal.write(
            self.persona.name,
            {path: (old.mode if old else "100644", text.encode("utf-8", "surrogateescape"))},
        )
        return f"Wrote {path}."
