"""Checks in the files of task runners: make, tox, nox, npm and Jenkins."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from githarness.checks.weakened_ci.commands import checks_in_command, checks_in_script, logical_lines
from githarness.checks.weakened_ci.facts import Check, Facts

_STRING = r""""([^"\n]*)"|'([^'\n]*)'"""
_NOX_CALL = r"(?m)^[ \t]*session\.run\(([^()]*)"
_JENKINS_STEP = r"""(?m)^[ \t]*(?:\w+ = |def \w+ = )?(?:sh|bat|pwsh)\b[^'"\n]*('{3}|"{3}|'|")(?s:(.*?))\1.*"""
# Scripts for a person at a keyboard, which gate nothing.
_BY_HAND = r"watch|fix|format|fmt|dev|debug|update|build|bench"


def read_makefile(text: str) -> Facts:
    checks: list[Check] = []
    target = ""
    for number, line in logical_lines(text):
        if line.startswith("\t"):
            checks += [] if re.search(_BY_HAND, target) else _prefixed(line.strip().lstrip("@"), number)
        elif ":" in line:
            target = line.partition(":")[0]
    return Facts(checks)


def read_tox(text: str) -> Facts:
    checks: list[Check] = []
    key = ""
    for number, line in logical_lines(text):
        if line[:1].strip():
            key, _, line = line.partition("=")
        if key.strip() == "commands":
            checks += _prefixed(re.sub(r"\{posargs:?([^{}]*)\}", r"\1", line.strip()), number)
    return Facts(checks)


def read_noxfile(text: str) -> Facts:
    checks: list[Check] = []
    for line, call in numbered(_NOX_CALL, text):
        words = (double or single for double, single in re.findall(_STRING, call[1]))
        command = " ".join(f'"{word}"' if " " in word else word for word in words)
        muted = "`success_codes` accepts its failure" if "success_codes" in call[1] else None
        checks += (replace(check, muted=muted) for check in checks_in_command(command, line))
    return Facts(checks)


def read_jenkinsfile(text: str) -> Facts:
    checks: list[Check] = []
    for line, step in numbered(_JENKINS_STEP, text):
        unread = "returnStatus" in step[0] and step[0].lstrip().startswith(("sh", "bat", "pwsh"))
        for check in checks_in_script(step[2], line):
            checks.append(replace(check, muted="its exit status is thrown away") if unread else check)
    return Facts(checks)


def read_package(text: str) -> Facts:
    try:
        package = json.loads(text)
    except (ValueError, RecursionError):
        return Facts(readable=False)
    scripts = package.get("scripts") if isinstance(package, dict) else None
    start = max(text.find('"scripts"'), 0)
    keys = numbered(re.compile(r'"([^"\n]*)"\s*:'), text)
    lines = {key[1]: line for line, key in reversed(list(keys)) if key.start() > start}
    checks: list[Check] = []
    for name, command in scripts.items() if isinstance(scripts, dict) else ():
        if isinstance(command, str) and not re.search(_BY_HAND, name):
            checks += checks_in_command(command, lines.get(name, 1))
    return Facts(checks)


def numbered(pattern: str | re.Pattern[str], text: str) -> Iterator[tuple[int, re.Match[str]]]:
    line, position = 1, 0
    for match in re.finditer(pattern, text):
        line, position = line + text.count("\n", position, match.start()), match.start()
        yield line, match


def _prefixed(command: str, line: int) -> Iterator[Check]:
    for check in checks_in_command(command.lstrip("-"), line):
        yield replace(check, muted="a leading `-` ignores its failure") if command.startswith("-") else check
