"""The team's own guidance for the files under review, taken from the trusted commit."""

from collections.abc import Sequence
from functools import cache
from pathlib import PurePosixPath

from githarness.git.change import Change
from githarness.globs import matches
from githarness.llm.budget import estimate_tokens
from githarness.text import printable, shorten
from githarness.tools.visibility import Visibility

GUIDANCE_TOKENS = 2000
_IN_ANY_FOLDER = ("REVIEW.md", "AGENTS.md", "CLAUDE.md")
_AT_THE_ROOT = (".github/copilot-instructions.md", "GEMINI.md", ".cursorrules")


class Guidance:
    def __init__(self, change: Change, scope: Visibility) -> None:
        self._change, self._scope = change, scope
        self._lines = cache(self._read)

    def for_paths(self, paths: Sequence[str], tokens: int) -> str:
        """The policy's rules in full, then guidance files, which share what is left of the budget."""
        project = self._scope.settings.project
        parts = (
            [f"Write title, scenario and reason in {project.reply_language}."]
            if project.reply_language
            else []
        )
        rules = [
            rule for rule in self._scope.policy.review.rules if any(matches(rule.paths, p) for p in paths)
        ]
        if rules:
            parts.append(quoted("Team rules", [f"{', '.join(rule.paths)}: {rule.text}" for rule in rules]))
        folders = sorted({folder for path in paths for folder in PurePosixPath(path).parents})
        names = [str(folder / name) for folder in folders for name in _IN_ANY_FOLDER] + list(_AT_THE_ROOT)
        documents = {lines: name for name in reversed(names) if (lines := self._lines(name))}
        left = tokens - estimate_tokens("".join(parts))
        fitted = {}
        for index, lines in enumerate(sorted(documents, key=lambda lines: sum(map(len, lines)))):
            fitted[documents[lines]] = lines_within(lines, left // (len(documents) - index))
            left -= estimate_tokens("".join(fitted[documents[lines]]))
        parts += [quoted(f"Team guidance from {name}", fitted[name]) for name in names if fitted.get(name)]
        return "\n\n".join(parts)

    def _read(self, path: str) -> tuple[str, ...]:
        version = self._change.version_in(self._change.trusted, path)
        if version is None or not self._scope.may_send(path):
            return ()
        lines = tuple(shorten(line, 1000) for line in version.lines if line.strip())
        only_points_elsewhere = len(lines) == 1 and " " not in lines[0]  # a symlink, or `@AGENTS.md`
        return () if only_points_elsewhere else lines


def lines_within(lines: Sequence[str], tokens: int) -> Sequence[str]:
    for index, line in enumerate(lines):
        tokens -= estimate_tokens(f"> {line}\n")
        if tokens < 0:
            return lines[:index]
    return lines


def quoted(heading: str, lines: Sequence[str]) -> str:
    return "\n".join([f"# {printable(heading)}", *(f"> {printable(line)}" for line in lines)])
