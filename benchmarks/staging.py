"""A commit staged on its parent in a scratch clone, and its added lines as they appear in a prompt."""

import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import click

GIT_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Benchmark",
    "GIT_AUTHOR_EMAIL": "benchmark@example.com",
    "GIT_COMMITTER_NAME": "Benchmark",
    "GIT_COMMITTER_EMAIL": "benchmark@example.com",
}
_HEADING = r"""(?:## File: '|## |\+\+\+ (?:b/)?|<file path=")({paths})(?:['"\s]|$)"""
_ADDED_ROW = re.compile(r"\d* ?\+(.*)")
_WORTH_QUOTING = 20
_PROSE = (".md", ".rst", ".txt")


def git(folder: Path, *arguments: str | Path, feed: bytes | None = None) -> str:
    environment = {"PATH": os.environ["PATH"]} | GIT_VARIABLES
    done = subprocess.run(["git", *arguments], cwd=folder, env=environment, input=feed, capture_output=True)
    if done.returncode:
        raise click.ClickException(f"git {arguments[0]}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace")


def resolve(clone: Path, commit: str) -> str:
    found = git(clone, "rev-list", "--parents", "--max-count=1", "--end-of-options", commit, "--").split()
    if len(found) < 2:
        raise click.ClickException(f"{commit} has no parent to be staged on. Name a later commit.")
    return found[0]


def stage(clone: Path, commit: str, folder: Path) -> None:
    git(folder.parent, "clone", "--quiet", "--shared", "--no-checkout", "--", clone.resolve(), folder)
    git(folder, "checkout", "--quiet", "-B", "benchmark", commit)
    git(folder, "reset", "--quiet", "--soft", "HEAD^")


class Line(NamedTuple):
    path: str
    number: int
    text: str


class Staged:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.size = git(folder, "diff", "--cached", "--shortstat").strip()
        self.diff = git(folder, "-c", "core.quotePath=false", "diff", "--cached")
        added = [line for line in _added_lines(self.diff) if line.text.strip()]
        if not added:
            raise click.ClickException("The change adds no line for a finding to quote. Name another commit.")
        self._counts = Counter(_key(line.path, line.text) for line in added)
        self._lines = {_key(line.path, line.text): line for line in reversed(added)}
        paths = sorted({line.path for line in added}, key=len, reverse=True)
        self._heading = re.compile(_HEADING.format(paths="|".join(map(re.escape, paths))))

    def line_to_quote(self, prompt: str) -> Line | None:
        """An added line that the prompt shows; if there is one, code that cannot be mistaken for other code."""
        first = None
        for key in self._shown(prompt):
            path, text = key
            if self._counts[key] == 1 and len(text) >= _WORTH_QUOTING and not path.endswith(_PROSE):
                return self._lines[key]
            first = first or self._lines[key]
        return first

    def share_sent(self, prompts: Iterable[str]) -> float:
        shown = Counter(key for prompt in prompts for key in self._shown(prompt))
        return (shown & self._counts).total() / self._counts.total()

    def _shown(self, prompt: str) -> Iterator[tuple[str, str]]:
        path = ""
        for row in prompt.split("\n"):
            if heading := self._heading.match(row):
                path = heading[1]
            elif (added := _ADDED_ROW.match(row)) and (key := _key(path, added[1])) in self._counts:
                yield key


def _key(path: str, text: str) -> tuple[str, str]:
    return path, " ".join(text.split())


def _added_lines(diff: str) -> Iterator[Line]:
    path, number = "", None
    for row in diff.split("\n"):
        if row.startswith("diff --git "):
            number = None
        elif hunk := re.match(r"@@ -\S+ \+(\d+)", row):
            number = int(hunk[1])
        elif number is None:
            path = row.removeprefix("+++ b/").rstrip("\t") if row.startswith("+++ ") else path
        elif row.startswith(("+", " ")):
            if row[0] == "+":
                yield Line(path, number, row[1:].rstrip("\r"))
            number += 1
