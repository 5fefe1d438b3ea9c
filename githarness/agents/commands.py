"""Matching a command against `blocked_commands`. A script can run anything: the sandbox is what confines."""

import re
from collections.abc import Iterable, Sequence

from githarness.gates.test_runners import program_name

ALWAYS_BLOCKED = ("git commit", "git push", "sudo", "su", "doas")
_LAUNCHER = re.compile(r"-\w*c|-m|env|exec|xargs|nohup|time|command|npx|run|then|do|\w+=.*")


def blocking_rule(arguments: Sequence[str], rules: Iterable[str]) -> str | None:
    """A rule is a program, and words that follow it in that order."""
    unquoted = re.sub("['\"]", " ", " ".join(arguments))
    commands = [each.split() for each in re.split(r"[;&|()`\n]+", unquoted)]
    return next(
        (rule for rule in rules if rule.strip() and any(_breaks(rule, words) for words in commands)), None
    )


def _breaks(rule: str, words: list[str]) -> bool:
    program, *rest = rule.split()
    for index, word in enumerate(words):
        # A lone word is only a command where one can start; elsewhere it may be an argument.
        can_start = rest or index == 0 or _LAUNCHER.fullmatch(words[index - 1])
        if can_start and program_name(word) == program_name(program):
            following = iter(words[index + 1 :])
            if all(each in following for each in rest):
                return True
    return False
