"""The repository's files that a gate is made of. Whoever could rewrite them could make it pass."""

import re
from collections.abc import Iterable, Iterator
from posixpath import join, normpath

from githarness.checks.weakened_ci.commands import TOOLS
from githarness.file_kinds import is_source_code
from githarness.gates.test_runners import program_name, runs_tests
from githarness.git.change import Change
from githarness.policy.model import Gate

_PYTHON_MODULE = re.compile(r"\bpy(?:thon[\d.]*)?(?:\.exe)?(?: -[^m]\S*)* -m ([\w.]+)")
_TAKES_SETTINGS = re.compile(r"-c|--(config|rcfile|require|import|setup)[\w-]*")


def gate_files(gates: Iterable[Gate], change: Change) -> frozenset[str]:
    """In lower case, as some file systems read them."""
    found = set()
    for gate in gates:
        for words in _commands(gate):
            is_checker = runs_tests(words) or any(program_name(word) in TOOLS for word in words)
            for option, word in zip(["", *words], words, strict=False):
                is_checked = is_checker and is_source_code(word) and not _TAKES_SETTINGS.fullmatch(option)
                if not is_checked and change.version_in(change.head, _inside(gate, word)):
                    found.add(_inside(gate, word))
            # Even if there is no such file yet: it would be run instead of the installed module.
            modules = _PYTHON_MODULE.findall(" ".join(words))
            found |= {_inside(gate, each.replace(".", "/") + ".py") for each in modules}
    return frozenset(map(str.lower, found))


def _commands(gate: Gate) -> Iterator[list[str]]:
    """The arguments as they are, and the commands of any shell script among them."""
    yield [part for argument in gate.run for part in argument.split("=")]
    for script in (argument for argument in gate.run if " " in argument):
        yield from (re.findall(r"""[^\s'"=<>]+""", each) for each in re.split(r"[;&|()`\n]+", script))


def _inside(gate: Gate, name: str) -> str:
    return normpath(join(gate.cwd, name.replace("\\", "/")))
