"""Cases from a repository's past: a fix says what was wrong, and blame says which commit to review."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from githarness.context.syntax import parse
from githarness.evaluation.case import Commits, Expected, GitCase, present_policy
from githarness.file_kinds import is_source_code, is_test_or_example, is_vendored_or_built
from githarness.git.change import Change, FileChange, FileVersion
from githarness.git.history import blame, messages, parents_of
from githarness.git.repository import GitError, Repository
from githarness.secrets import mask
from githarness.settings import Settings
from githarness.text import collapse_whitespace, decode, shorten
from githarness.tools.listing import file_diff
from githarness.tools.visibility import Visibility

MOST_FIX_LINES = 60
MOST_LINES, MOST_FILES = 400, 15  # of the commit to review

_FIX = re.compile(r"(?i)\b((bug|hot)?fix(e[sd])?|bug|regression|crash(es)?)\b")
_CHORE = re.compile(
    r"(?i)\b(typos?|spelling|docs?|docstrings?|documentation|comments?|lint(er|ing)?|style|formatting|tests?|ci"
    r"|typing|type (hints?|annotations?)|merge|revert|py(thon)? ?[23](\.\d+)?|port(ing|ed)? to"
    r"|mypy|pyright|flake8|pep8|pylint|ruff|eslint|prettier|clippy|gofmt)\b"
)
_CAUSE = re.compile(
    r"(?i)\b(?:fixes:|regress\w+|introduced|broken?|caused)\s+(?:(?:from|in|by|since|with|of)\s+)?(?:commit\s+)?"
    r"([0-9a-f]{7,64})\b"
)
_COMMENT = re.compile(r"\s*(#|//|/\*|\*(\s|/|$)|--\s)")


@dataclass(frozen=True)
class BlamedCommit:
    commit: str
    parent: str
    expected: Expected


def fixes_in(repository: Repository) -> Iterator[str]:
    """The fixes that name the commit that caused the bug, then the others. Each kind comes newest first."""
    others = []
    for commit, message in messages(repository, "HEAD") if repository.commit("HEAD") else ():
        subject = message.partition("\n")[0]
        if _CHORE.search(subject):
            continue
        if _CAUSE.search(message):
            yield commit
        elif _FIX.search(subject):
            others.append(commit)
    yield from others


def cases_from(
    repository: Repository, fixes: Iterable[str], settings: Settings, limit: int | None = None
) -> dict[str, GitCase]:
    """One case for each commit that is blamed, by its short id."""
    scope = Visibility(settings, present_policy(repository))
    cases: dict[str, GitCase] = {}
    for fix in fixes:
        try:
            origin = _origin_of(repository, fix, scope)
        except GitError:  # a partial or damaged clone lacks one of its objects
            continue
        if origin is None:
            continue
        commits = Commits(clone=str(repository.root), base=origin.parent, head=origin.commit)
        new = GitCase(description="A commit that a later fix blames.", tags=["history"], git=commits)
        cases.setdefault(origin.commit[:10], new).expected.append(origin.expected)
        if len(cases) == limit:
            break
    return cases


def portable(case: GitCase, folder: Path) -> GitCase:
    """Saved inside its own clone, a case names it by a path that holds in every checkout."""
    if not folder.resolve().is_relative_to(case.git.clone):
        return case
    clone = Path(os.path.relpath(case.git.clone, folder.resolve())).as_posix()
    return case.model_copy(update={"git": case.git.model_copy(update={"clone": clone})})


def _origin_of(repository: Repository, fix: str, scope: Visibility) -> BlamedCommit | None:
    """The commit that a fix names, or else that wrote most of the code that it replaced, if both are small."""
    change = _small_change(repository, fix)
    files = [file for file in change.files if _is_product(file, scope)] if change else []
    if not change or _size(files) > MOST_FIX_LINES:
        return None
    blamed = [each for file in files for each in _blame(file, _lines_lost(file, files))]
    cause = _CAUSE.search(decode(repository.blob(fix).partition(b"\n\n")[2]))
    named = repository.commit(cause[1]) if cause else None
    commit = named or next(
        (each for each, _ in Counter(commit for commit, _, _ in blamed).most_common(1)), None
    )
    if not files or not commit or not (origin := _small_change(repository, commit)):
        return None
    earlier = [file for file in origin.files if _is_product(file, scope)]
    removed = {code for file in earlier for code in _code(file.old, _old_lines(file)).values()}
    places: list[tuple[str, int | None]] = [
        (path, line)
        for author, path, line in blamed
        if author == commit
        and (file := origin.by_path.get(path)) in earlier
        and file
        and line in file.added_lines
        and set(_code(file.new, [line]).values()) - removed
    ]
    if named:  # a fix that only adds what was forgotten blames no line
        places += [
            (file.path, None) for file in sorted(earlier, key=lambda file: file.path not in change.by_path)
        ]
    if not places:
        return None
    path, line_there = places[0]
    description = _described(repository, fix, files)
    return BlamedCommit(
        commit, origin.base, Expected(path=path, line=line_there, severity="major", description=description)
    )


def _small_change(repository: Repository, commit: str) -> Change | None:
    parents = parents_of(repository, commit)
    if len(parents) != 1:
        return None
    change = Change(repository, parents[0], commit, "commit", parents[0])
    return change if len(change.files) <= MOST_FILES and _size(change.files) <= MOST_LINES else None


def _size(files: Sequence[FileChange]) -> int:
    return sum(len(edit.old) + len(edit.new) for file in files for edit in file.edits)


def _is_product(file: FileChange, scope: Visibility) -> bool:
    path = file.path
    return is_source_code(path) and not (
        is_test_or_example(path) or is_vendored_or_built(path) or scope.across(file.change).left_out(file)
    )


def _old_lines(file: FileChange) -> list[int]:
    return [line for edit in file.edits for line in edit.old]


def _lines_lost(file: FileChange, files: Sequence[FileChange]) -> list[int]:
    """Lines whose code the fix took away, and did not just move, indent or comment on."""
    kept = {code for each in files for code in _code(each.new, each.added_lines).values()}
    return [line for line, code in _code(file.old, _old_lines(file)).items() if code not in kept]


def _code(version: FileVersion | None, lines: Iterable[int]) -> dict[int, str]:
    """Each line less its spacing and comment, where a word remains."""
    if version is None or not version.is_text:
        return {}
    rows = version.data.split(b"\n")
    bare = {
        line: collapse_whitespace(_uncommented(version, line - 1, rows[line - 1].rstrip())) for line in lines
    }
    return {line: code.replace(" ", "") for line, code in bare.items() if re.search(r"\w", code)}


def _uncommented(version: FileVersion, row: int, text: bytes) -> str:
    if not text or (root := parse(version)) is None:
        return "" if _COMMENT.match(decode(text)) else decode(text)
    node = root.descendant_for_point_range((row, len(text) - 1), (row, len(text)))
    while node:
        is_docstring = node.type == "string" and node.parent and node.parent.type == "expression_statement"
        if is_docstring or node.type.endswith("comment"):
            start_row, start_column = node.start_point
            text = text[: start_column if start_row == row else 0]
        node = node.parent
    return decode(text)


def _blame(file: FileChange, lines: Sequence[int]) -> Iterable[tuple[str, str, int]]:
    return blame(file.change.repository, file.change.base, file.old.path, lines) if lines and file.old else ()


def _described(repository: Repository, fix: str, files: Sequence[FileChange]) -> str:
    message = mask(decode(repository.blob(fix).partition(b"\n\n")[2])).strip()
    opening = f"The defect that a later commit fixed. Its message:\n{shorten(message, 1000)}\n\nIts diff:"
    return "\n".join([opening, *map(file_diff, files)])
