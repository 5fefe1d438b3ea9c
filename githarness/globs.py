"""Path patterns, which follow .gitignore's rules everywhere in githarness."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import groupby

_NEXT_LIST = "#"  # a comment, which no user's list may hold


def matches(patterns: Sequence[str], path: str) -> bool:
    return bool(patterns) and compile_patterns(tuple(patterns))(path)


def union(lists: Iterable[Sequence[str]]) -> list[str]:
    """Patterns that match what any of the lists matches. An exception (`!`) holds only within its own list."""
    distinct = dict.fromkeys(tuple(patterns) for patterns in lists if patterns)
    return [pattern for patterns in distinct for pattern in (_NEXT_LIST, *patterns)][1:]


@cache
def compile_patterns(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    lists = (group for is_gap, group in groupby(patterns, _NEXT_LIST.__eq__) if not is_gap)
    specs = [GitIgnoreSpec.from_lines(group, backend="simple") for group in lists]
    if len(specs) == 1:
        return specs[0].match_file
    return lambda path: any(spec.match_file(path) for spec in specs)
