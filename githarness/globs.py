"""Path patterns, which follow .gitignore's rules everywhere in githarness."""

from collections.abc import Callable, Sequence
from functools import cache


def matches(patterns: Sequence[str], path: str) -> bool:
    return bool(patterns) and compile_patterns(tuple(patterns))(path)


@cache
def compile_patterns(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns, backend="simple").match_file
