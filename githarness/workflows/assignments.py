"""Which agents a push gives something to do. Code decides, so an idle stage costs nothing."""

import re

from githarness.context.sources import Source
from githarness.git.change import FileChange
from githarness.git.search import files_mentioning
from githarness.review.scope import Scope
from githarness.review.units import is_prose
from githarness.secrets.paths import is_sample, is_source_code
from githarness.text import printable
from githarness.workflows.job import Job

_MOST_FILES = 40  # a larger push is beyond what an agent can do in the time
_MOST_NAMED = 12
_LINES_WORTH_OPTIMIZING = 15
_NOT_CODE = re.compile(r"\s*(#(?!\[|include|define)|//|/\*|\* |\*/|$)")
_REPEATS = re.compile(r"\b(for|while|loop)\b|\.(forEach|map|filter|reduce)\(")
_DOCUMENTS = (".md", ".mdx", ".rst", ".adoc")


def assignments(job: Job) -> dict[str, str]:
    """What to tell each agent that has work."""
    scope = Scope(job.settings, job.policy, job.settings.models.privacy)
    files = [file for file in job.change.files if is_source_code(file.path) and not scope.left_out(file)]
    code = [file for file in files if not is_sample(file.path) and _changed_code(file)]
    if not code or len(code) > _MOST_FILES:
        return {}
    names = {name: file.path for file in code for name in _changed_definitions(file)}
    work = {}
    tests = "\n".join(file.latest.text for file in files if is_sample(file.path) and file.new)
    covered = {path for name, path in names.items() if name in tests}
    if untested := [
        file.path
        for file in code
        if file.new and file.path not in covered and not (tests and file.path not in names.values())
    ]:
        work["test_engineer"] = (
            f"This push changes behaviour in {_some(untested)} and no test for it. Add the tests that it lacks."
        )
    public = [name for name in names if not name.startswith("_") and len(name) > 2]
    mentions = files_mentioning(job.change, public, _DOCUMENTS, ()) if public else {}
    pages = sorted(
        {
            path
            for paths in mentions.values()
            for path in paths
            if scope.may_send(path) and not _is_history(path)
        }
    )
    if pages or (
        any(map(_changes_interface, code)) and not any(is_prose(file.path) for file in job.change.files)
    ):
        where = f" These pages mention what it changes: {_some(pages)}." if pages else ""
        work["documenter"] = (
            f"Correct any documentation or docstring that this push made stale.{where} Add nothing else."
        )
    added = [line for file in code if file.new for line in _code_in(file, removed=False)]
    if len(added) >= _LINES_WORTH_OPTIMIZING or any(map(_REPEATS.search, added)):
        work["optimizer"] = "Say whether anything that this push adds should be faster or simpler."
    return work


def _code_in(file: FileChange, *, removed: bool) -> list[str]:
    version = file.old if removed else file.new
    numbers = (line for edit in file.edits for line in (edit.old if removed else edit.new))
    return [line for number in numbers if version and not _NOT_CODE.match(line := version.lines[number - 1])]


def _changed_code(file: FileChange) -> bool:
    """More than comments and spacing."""
    before, after = ("".join("".join(_code_in(file, removed=each)).split()) for each in (True, False))
    return before != after


def _changed_definitions(file: FileChange) -> set[str]:
    names = set()
    for version, spans in (
        (file.old, [edit.old for edit in file.edits]),
        (file.new, [edit.new for edit in file.edits]),
    ):
        outline = Source(version).outline if version else None
        names |= (
            {each.name for span in spans for line in span for each in outline.around(line)}
            if outline
            else set()
        )
    return names


def _changes_interface(file: FileChange) -> bool:
    before, after = (
        {
            (each.owner, each.name, each.parameters)
            for each in Source(version).outline.definitions
            if each.name[:1] != "_"
        }
        if version
        else set()
        for version in (file.old, file.new)
    )
    return before != after


def _is_history(path: str) -> bool:
    return bool(re.search(r"(?i)change|history|news|release", path))


def _some(paths: list[str]) -> str:
    return printable(", ".join(paths[:_MOST_NAMED]))
