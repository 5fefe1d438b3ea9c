"""What a gate's command is known to do."""

import re
from collections.abc import Sequence

from githarness.policy.model import Gate

JUNIT = "{junit}"
_OPTIONS = r"(?: [-+]\S+(?: [^-\s]\S*)??)*?"
_LAUNCHER = re.compile(
    r"(?:(?:uv|poetry|pdm|pipenv|hatch|coverage) run|uvx|npx|bunx|(?:npm|pnpm|yarn|bundle) exec|pnpm|yarn"
    r"|python[\d.]*|py|env|xvfb-run|c8|nyc|\w+=\S*) "
)
_RUNNER = re.compile(
    r"(?:py\.?test|unittest|nose2|jest|vitest|mocha|ava|jasmine|rspec|phpunit|ctest"
    rf"|(?:go|cargo|dotnet|bun|playwright|react-scripts|rails|manage\.py){_OPTIONS} (?:test|nextest run)"
    rf"|(?:npm|pnpm|yarn){_OPTIONS}(?: run)? (?:t|test|test:(?:unit|integration|e2e|ci))"
    r"|(?:node|tsx)(?: \S+)*? --test|make (?:\S+ )*?test"
    r"|mvnw?(?: \S+)*? (?:test|verify)|gradlew?(?: \S+)*? (?:\S*:)?test)(?: |$)"
)
_OPTION = re.compile(r"(?:--(?:with|python|extra|group|project|directory|package)|-[WXp]) \S+ |-\S* ")


def runs_tests(arguments: Sequence[str]) -> bool:
    line = " ".join(
        re.sub(r"\s", "_", each if "=" in each else program_name(each)) for each in arguments[:16]
    )
    while not _RUNNER.match(line):
        skipped = _LAUNCHER.match(line) or _OPTION.match(line)
        if not skipped:
            return False
        line = line[skipped.end() :]
    return True


def program_name(path: str) -> str:
    return re.sub(r"\.(exe|cmd|bat)$", "", re.split(r"[/\\]", path)[-1], flags=re.IGNORECASE)


def writes_junit(gate: Gate) -> bool:
    return any(JUNIT in value for value in (*gate.run, *gate.env.values()))


def least_tests(gate: Gate) -> int:
    return int(writes_junit(gate) or runs_tests(gate.run)) if gate.min_tests is None else gate.min_tests


def with_count(arguments: list[str]) -> list[str]:
    """`go test` names its tests only when asked to."""
    if program_name(arguments[0]) != "go" or arguments[1:2] != ["test"] or {"-v", "-json"} & set(arguments):
        return arguments
    after = 4 if arguments[2:3] == ["-C"] else 2  # -C must come first
    return [*arguments[:after], "-v", *arguments[after:]]


def report_patterns(arguments: Sequence[str]) -> list[str]:
    """Where a build tool that may print no count leaves its JUnit files."""
    return {
        "mvn": ["**/target/surefire-reports/TEST-*.xml", "**/target/failsafe-reports/TEST-*.xml"],
        "gradle": ["**/build/test-results/**/TEST-*.xml"],
    }.get(program_name(arguments[0]).removesuffix("w"), [])
