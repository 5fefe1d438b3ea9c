"""One agent's view of one proposal: every read and write passes the permissions here."""

import re
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice

from githarness.agents.permissions import AgentPermissions
from githarness.agents.personas import Persona
from githarness.agents.proposal import Proposal
from githarness.agents.session import AgentSession
from githarness.git.change import Change, FileVersion
from githarness.git.trees import is_ignored
from githarness.search import Search
from githarness.secrets import MASK
from githarness.text import printable
from githarness.tools.reader import Refused, RepoReader

_UNDECODABLE = "\ufffd"


@dataclass(frozen=True)
class AgentFiles(RepoReader):
    session: AgentSession
    persona: Persona
    proposal: Proposal
    permissions: AgentPermissions

    def search(self) -> Search:
        return Search(self.proposal.origin, self.proposal.tree, self.may_search, self.session.settings)

    def may_search(self, path: str) -> bool:
        return self.permissions.may_read(path) and self.permissions.scope.may_send(path)

    @property
    def change(self) -> Change:
        return self.proposal.between(self.proposal.origin.base, self.proposal.tree)

    @property
    def files(self) -> Mapping[str, FileVersion]:
        return self.proposal.files

    @property
    def seconds_left(self) -> float:
        return self.session.budget.seconds_left

    def why_unreadable(self, path: str) -> str | None:
        return self.permissions.why_unreadable(path)

    def where_to_write(self, *narrower: Sequence[str]) -> list[str]:
        """Sentences for the agent: one for each list of paths that binds it."""
        lists = [*self.permissions.allowed_paths, *narrower] if self.persona.writes else []
        places = dict.fromkeys(", ".join(each) for each in lists if "." not in each)
        return [f"Write only under: {each}." for each in places]

    def write(self, named: str, text: str) -> str:
        """Replace a whole file, keeping its line endings and its byte order mark."""
        path = self._writable(named)
        old = self.proposal.files.get(path)
        if old and old.data.startswith(BOM_UTF8):
            text = "\ufeff" + text.removeprefix("\ufeff")
        return self._put(path, _spelled_like(old, text))

    def edit(self, named: str, old: str, new: str) -> str:
        """Every byte outside `old` stays as it is."""
        path, version = self._writable(named), self.readable(named)
        wanted = old.replace("\r\n", "\n")
        pattern = re.escape(wanted.encode()).replace(b"\\\n", rb"\r?\n")
        places = list(islice(re.finditer(pattern, version.data), 2))
        # Only what the model can see may match, or it could guess at what a mask hides.
        if not places or wanted not in "\n".join([*version.lines, ""]):
            similar = get_close_matches(wanted.strip("\n").partition("\n")[0], version.lines[:5000], n=3)
            raise Refused(
                "\n".join(["`old` is not in the file, or spans a masked value. Similar lines:", *similar])
            )
        if len(places) > 1:
            raise Refused("`old` occurs more than once. Include more of the lines around it.")
        start, end = places[0].span()
        return self._put(path, version.data[:start] + _spelled_like(version, new) + version.data[end:])

    def _writable(self, named: str) -> str:
        files = self.proposal.files
        path = self.resolve(named)
        if reason := self.permissions.why_unwritable(path):
            raise Refused(f"Refused: {printable(path)}: {reason}.")
        old = files.get(path)
        clashes = (each for each in files if each.startswith(f"{path}/") or path.startswith(f"{each}/"))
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
        self.proposal.write(self.persona.name, {path: (old.mode if old else "100644", content)})
        return f"Wrote {path}."


def adds_a_mask(old: FileVersion | None, content: bytes) -> bool:
    return content.count(MASK.encode()) > (old.data.count(MASK.encode()) if old else 0)


def _spelled_like(file: FileVersion | None, text: str) -> bytes:
    if file and file.data.count(b"\r\n") * 2 > file.data.count(b"\n"):
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    is_utf8 = not file or file.text.count(_UNDECODABLE) <= file.data.count(_UNDECODABLE.encode())
    if not is_utf8 and not text.isascii():
        raise Refused("This file is not UTF-8, so only ASCII can be written to it. Use edit_file.")
    return text.encode()
