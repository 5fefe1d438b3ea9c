"""What searching asks of git: which files mention some words, what a folder holds, and what changed lately."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import groupby, islice

from githarness.git.change import Change
from githarness.git.repository import GitError, Repository
from githarness.threads import in_background

MAX_MATCHES = 20_000
_CHARACTERS_PER_SEARCH = 12_000  # Windows limits a command to 32,000 characters
_LARGE_INDEX_BYTES = 300_000  # about 3,000 files
_MAX_DIFFERING_FILES = 150
_GREP = ("grep", "-I", "-z", "-o", "--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules")
# A hook inherits these from `git --literal-pathspecs commit`, as editors run it.
_ORDINARY = ("--no-literal-pathspecs", "-c", "grep.fallbackToNoIndex=false")

Mention = tuple[str, str]  # a path and a word


def files_mentioning(
    change: Change, words: Collection[str], extensions: Collection[str], near: Collection[str]
) -> dict[str, set[str]]:
    """Paths by identifier. One that is all over the repository is looked for only in the `near` folders."""
    found: dict[str, set[str]] = {word: set() for word in words}
    everywhere = [f"*{extension}" for extension in extensions]
    nearby = [f":(glob){_escaped(folder)}*" for folder in sorted(near)[:_MAX_DIFFERING_FILES]]
    ordered = sorted(words)
    step = max(1, _CHARACTERS_PER_SEARCH * len(ordered) // (sum(map(len, ordered)) + 2 * len(ordered) or 1))
    for start in range(0, len(ordered), step):
        wanted, common = ordered[start : start + step], list[str]()
        while wanted:
            matches = _search_head(change, wanted, everywhere)
            if len(matches) < MAX_MATCHES:
                break
            counts = Counter(word for _, word in matches)
            common += [word for word in wanted if counts[word] * len(wanted) * 2 >= MAX_MATCHES]
            wanted, matches = [word for word in wanted if word not in common], []
        if common and nearby:
            matches += _grep(change.repository, common, nearby, change.head)
        for path, word in matches:
            if word in found:
                found[word].add(path)
    return found


def folder_entries(repository: Repository, tree: str, folder: str) -> list[str]:
    """The names in one folder, read without starting a process."""
    return list(repository.folder_entries(tree, folder))


def recently_changed(repository: Repository, tip: str, commits: int) -> dict[int, list[str]]:
    """The paths that each of the last commits changed, by its age: 0 is the newest. Merges are left out."""
    listing = repository.run("rev-list", "--no-merges", f"--max-count={commits}", tip, "--")
    ages = {commit: age for age, commit in enumerate(listing.decode().split())}
    changes = repository.run("diff-tree", "--stdin", "-r", "-z", "--name-only", "--no-renames", stdin=listing)
    touched: dict[int, list[str]] = {}
    age = 0
    for name in os.fsdecode(changes).split("\0")[:-1]:
        if name in ages:
            age = ages[name]
        else:
            touched.setdefault(age, []).append(name)
    return touched


def origin_url(repository: Repository) -> str:
    """Empty if there is no remote called `origin`."""
    return repository.text("config", "--get", "remote.origin.url", ok=(0, 1))


def _search_head(change: Change, words: Sequence[str], pathspecs: Sequence[str]) -> list[Mention]:
    """Files on disk need no inflating, so a large repository is searched there, wherever they equal the head."""
    repository = change.repository
    if is_large_checkout(repository):
        listing = ("diff-index", "--name-only", "-z", "--no-renames", "--ignore-submodules", change.head)
        comparison = in_background(lambda: repository.run(*_ORDINARY, *listing, "--", *pathspecs))
        on_disk = _grep(repository, words, pathspecs)
        differing = set(map(os.fsdecode, comparison.result().split(b"\0")[:-1]))
        if len(on_disk) >= MAX_MATCHES:
            return on_disk
        if len(differing) <= _MAX_DIFFERING_FILES:
            exact = [f":(literal){path}" for path in sorted(differing)]
            stored = _grep(repository, words, exact, change.head) if exact else []
            return [match for match in on_disk if match[0] not in differing] + stored
    return _grep(repository, words, pathspecs, change.head)


def is_large_checkout(repository: Repository) -> bool:
    with suppress(OSError):
        is_sparse = (repository.git_dir / "info/sparse-checkout").exists()
        return not is_sparse and (repository.git_dir / "index").stat().st_size > _LARGE_INDEX_BYTES
    return False


def _grep(
    repository: Repository, words: Sequence[str], pathspecs: Sequence[str], *tree: str
) -> list[Mention]:
    def run(*pattern: str) -> list[Mention]:
        # Small pack windows keep git's memory flat, however large the history.
        limits = ("-c", "core.packedGitWindowSize=8m", "-c", "core.packedGitLimit=32m")
        command = (*_ORDINARY, *limits, *_GREP, *pattern, *tree, "--", *pathspecs)
        with (repository.offline if tree else repository).stream(*command, ok=(0, 1)) as output:
            rows = [os.fsdecode(row).rstrip("\n").partition("\0") for row in islice(output, MAX_MATCHES)]
        return [(path.removeprefix(f"{tree[0]}:") if tree else path, word) for path, _, word in rows]

    choice = _any_of(sorted(words))
    try:
        return run("-P", "-e", rf"(?<![\w$]){choice.replace('(', '(?:')}(?![\w$])")
    except GitError:  # git was built without PCRE, which is several times faster
        return run("-E", "-w", "-e", choice)


def _any_of(words: Sequence[str]) -> str:
    """Sorted words as a tree of prefixes, which takes hardly longer to match for a thousand than for one."""
    if len(words) == 1:
        return words[0].replace("$", "[$]")
    branches = [
        first.replace("$", "[$]") + _any_of([word[1:] for word in group])
        for first, group in groupby(filter(None, words), lambda word: word[0])
    ]
    is_optional = not words[0]
    return (
        f"({'|'.join(branches)}){'?' if is_optional else ''}" if branches[1:] or is_optional else branches[0]
    )


def _escaped(folder: str) -> str:
    return re.sub(r"[*?[\\]", r"\\\g<0>", f"{folder}/") if folder else ""
