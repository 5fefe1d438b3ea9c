"""The team's own guidance for the files under review, taken from the trusted commit."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import PurePosixPath
from posixpath import dirname, join

from githarness.git.change import Change, FileVersion
from githarness.git.trees import tree_entries
from githarness.globs import matches
from githarness.llm.budget import estimate_tokens
from githarness.text import printable, shorten
from githarness.tools.reader import Refused, resolve
from githarness.tools.visibility import Visibility

GUIDANCE_TOKENS = 2000
_IN_ANY_FOLDER = ("REVIEW.md", "AGENTS.md", "CLAUDE.md")
_AT_THE_ROOT = (".github/copilot-instructions.md", "GEMINI.md", ".cursorrules")


class Guidance:
    def __init__(self, change: Change, scope: Visibility) -> None:
        self._change, self._scope = change, scope
        self._files, self._lines, self._version = _TrustedFiles(change), cache(self._read), cache(self._find)

    def for_paths(self, paths: Sequence[str], tokens: int) -> str:
        """The policy's rules in full, then guidance files, which share what is left of the budget."""
        project = self._scope.settings.project
        parts = (
            [f"Write title, scenario and reason in {project.reply_language}."]
            if project.reply_language
            else []
        )
        if rules := self._rules(paths):
            parts.append(quoted("Team rules", rules))
        names = _names_for(paths)
        documents = {lines: name for name in reversed(names) if (lines := self._lines(name))}
        left = tokens - estimate_tokens("".join(parts))
        fitted = {}
        for index, lines in enumerate(sorted(documents, key=lambda lines: sum(map(len, lines)))):
            fitted[documents[lines]] = lines_within(lines, left // (len(documents) - index))
            left -= estimate_tokens("".join(fitted[documents[lines]]))
        parts += [quoted(f"Team guidance from {name}", fitted[name]) for name in names if fitted.get(name)]
        return "\n\n".join(parts)

    def sources_for(self, path: str) -> list[object]:
        """What the guidance for a path is made from. Unlike its text, this needs no masking, which is slow."""
        files = [(name, version.id) for name in _names_for([path]) if (version := self._version(name))]
        return [self._scope.settings.project.reply_language, self._rules([path]), files]

    def _rules(self, paths: Sequence[str]) -> list[str]:
        rules = (
            rule for rule in self._scope.policy.review.rules if any(matches(rule.paths, p) for p in paths)
        )
        return [f"{', '.join(rule.paths)}: {rule.text}" for rule in rules]

    def _read(self, path: str) -> tuple[str, ...]:
        version = self._version(path)
        return tuple(shorten(line, 1000) for line in version.lines if line.strip()) if version else ()

    def _find(self, path: str, may_import: bool = True) -> FileVersion | None:
        """A link inside the repository is followed, and so is a file that holds only `@path`."""
        try:
            target = resolve(path, self._files, self._change.repository.root)
        except Refused:
            return None
        is_sent = self._scope.may_send(path) and self._scope.may_send(target)
        version = self._files.get(target) if is_sent else None
        if version and (imported := re.fullmatch(r"\s*@(\S+)\s*", version.text)):
            return self._find(join(dirname(target), imported[1]), may_import=False) if may_import else None
        return version


def _names_for(paths: Sequence[str]) -> list[str]:
    folders = sorted({folder for path in paths for folder in PurePosixPath(path).parents})
    return [*(str(folder / name) for folder in folders for name in _IN_ANY_FOLDER), *_AT_THE_ROOT]


class _TrustedFiles(Mapping[str, FileVersion]):
    """The files of the trusted commit, looked up one by one, since listing a large tree is slow."""

    def __init__(self, change: Change) -> None:
        self._find = cache(partial(change.version_in, change.trusted, fetch=True))
        self._change = change

    def __getitem__(self, path: str) -> FileVersion:
        if version := self._find(path):
            return version
        raise KeyError(path)

    def __iter__(self) -> Iterator[str]:
        tree = self._change.trusted
        return iter(tree_entries(self._change.repository, tree) if tree else ())

    def __len__(self) -> int:
        return sum(1 for _ in self)


def lines_within(lines: Sequence[str], tokens: int) -> Sequence[str]:
    for index, line in enumerate(lines):
        tokens -= estimate_tokens(f"> {line}\n")
        if tokens < 0:
            return lines[:index]
    return lines


def quoted(heading: str, lines: Sequence[str]) -> str:
    return "\n".join([f"# {printable(heading)}", *(f"> {printable(line)}" for line in lines)])
