"""The checks that a CI configuration runs, and recognising them in shell commands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from posixpath import basename
from typing import Literal, NamedTuple

# "several" runs checks of any kind, like `tox`. "unknown" may do so, like `./ci.sh`.
CheckKind = Literal["test", "lint", "type", "security", "githarness", "several", "unknown"]
_TOOLS_BY_KIND: dict[CheckKind, str] = {
    "test": "pytest py.test unittest nosetests trial jest vitest mocha ava karma jasmine rspec phpunit ctest "
    "gotestsum nextest bats",
    "lint": "flake8 ruff pylint pyflakes pycodestyle black isort eslint prettier biome oxlint stylelint jshint "
    "golangci-lint golint staticcheck clippy rustfmt rubocop shellcheck",
    "type": "mypy pyright basedpyright pytype pyrefly ty tsc svelte-check",
    "security": "bandit semgrep gosec govulncheck pip-audit gitleaks detect-secrets",
    "githarness": "githarness githarness-review",
    "several": "tox nox pre-commit prek",
}
TOOLS = {tool: kind for kind, tools in _TOOLS_BY_KIND.items() for tool in tools.split()}
_TASKS: dict[CheckKind, str] = {
    "type": r"\b(type-?check|typing|check[:-]types|test[:-]types|mypy)\b",
    "test": r"\b(tests?|nextest|e2e|runtests)\b",
    "lint": r"\b(e?s?lint|clippy|vet|checkstyle)\b",
    "several": r"\b(check|verify|(?<!npm )ci)\b",
}
_RUNNER = (
    r"make|\$\(MAKE\)|just|task|npm|pnpm|yarn|bun|deno|turbo|nx|grunt|gulp|run-[sp]|npm-run-all|go|cargo|cross"
    r"|mvnw?|gradlew?|dotnet|rake|mix|swift|bazel|hatch|pdm|(setup|manage)\.py"
)
_SCRIPT = r"[\w-]+\.(sh|ps1)"
_NOT_RUNNING = (
    r"echo|printf|cd|cp|mv|rm|mkdir|cat|git|curl|wget|which|export|chmod|grep|sed|\[\[?|install|uninstall|add"
    r"|autoupdate|--version|--watch\w*|--write|--notest|--no-run|--collect-only|--co|--listTests"
)
_NOT_CHECKING = r"build|release|publish|deploy|clean|doc|setup|install|upload|version|^(p?npm (ci|i)|yarn)$"
_WORD = r"""(?:"[^"]*"|'[^']*'|[^\s;|&])+|&&|\|\||[;|]"""
_SEPARATORS = {"&&", "||", ";", "|"}
_SWALLOWED = r"(\|\|\s*(true\b|:|exit 0|echo\b(?!.*\b(exit|false)\b))|;\s*(true|exit 0)\s*$)"
_NEVER_FAILS = r"--exit-zero|--issues-exit-code[= ]0|-Dmaven\.test\.failure\.ignore(?!=false)"
_VALUE = r"""[= ]\s*("[^"]*"|'[^']*'|[^\s"',\]]+)"""
PYTEST_FILTER = re.compile(rf"(?<![\w-])(--ignore(?:-glob)?|--deselect|-k|-m){_VALUE}")
_FILTER = re.compile(
    rf"(?<![\w-])((--testPathIgnorePatterns|--testNamePattern|--grep|--?skip|-run|-x(?= test)){_VALUE}"
    r"|--passWithNoTests|-DskipTests(?!=false)|-Dmaven\.test\.skip(?!=false))"
)
_MAX_COMMAND = 2000


@dataclass(frozen=True)
class CiCheck:
    kind: CheckKind
    tool: str
    line: int
    targets: tuple[str, ...] = ()
    filters: frozenset[str] = frozenset()  # options that leave tests out
    muted: str | None = None  # why it cannot fail
    muted_at: int | None = None

    @property
    def identity(self) -> tuple[str, ...]:
        return (self.tool, *self.targets)


class WeakSetting(NamedTuple):
    """A setting that weakens checking by being there."""

    title: str
    value: str
    line: int


class CoverageFloor(NamedTuple):
    """The least coverage that passes."""

    name: str
    value: float
    line: int


@dataclass
class CiConfig:
    checks: list[CiCheck] = field(default_factory=list)
    weak_settings: list[WeakSetting] = field(default_factory=list)
    floors: list[CoverageFloor] = field(default_factory=list)
    test_paths: dict[str, int] = field(default_factory=dict)  # each with its line
    triggers: set[str] = field(default_factory=set)
    triggers_line: int = 1
    readable: bool = True

    @property
    def live(self) -> list[CiCheck]:
        return [check for check in self.checks if not check.muted]


def checks_in_script(script: str, first_line: int) -> Iterator[CiCheck]:
    muted, muted_at = None, None
    keeps_status = "$?" in script or "PIPESTATUS" in script
    for number, command in logical_lines(script, first_line):
        if command.strip() == "set +e" and not keeps_status:
            muted, muted_at = "`set +e` ignores its failure", number
        elif command.rstrip() == "exit 0":
            muted, muted_at = "the script exits before it", number
        elif command.strip().startswith("set -e"):
            muted, muted_at = None, None
        for check in checks_in_command(command, number):
            yield replace(check, muted=muted, muted_at=muted_at) if muted else check


def logical_lines(text: str, first_line: int = 1) -> Iterator[tuple[int, str]]:
    """Without comments, and with continued lines joined."""
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], first_line):
        parts.append(re.sub(r"(^|\s)#.*", "", line.removesuffix("\\")))
        if not line.endswith("\\"):
            yield number - len(parts) + 1, " ".join(parts)[:_MAX_COMMAND]
            parts = []


def checks_in_command(command: str, line: int) -> Iterator[CiCheck]:
    command = re.sub(r"\$\{\{.*?\}\}", "$VALUE", command[:_MAX_COMMAND]) + " "
    words: list[str] = []
    for match in re.finditer(_WORD, command + ";"):
        if match[0] not in _SEPARATORS:
            words.append(match[0])
            continue
        if check := _recognise(words, line):
            if re.search(_SWALLOWED, command[match.start() :]) or re.search(_NEVER_FAILS, " ".join(words)):
                check = replace(check, muted="its exit status is thrown away")
            yield check
        words = []


def _recognise(words: list[str], line: int) -> CiCheck | None:
    names = [basename(word.strip("@()").rpartition("}")[2]) if "MAKE" not in word else word for word in words]
    for index, name in enumerate(names):
        if re.fullmatch(_NOT_RUNNING, name) and "mvn" not in names:
            return None
        if "=" in words[index] or not (
            name in TOOLS or re.fullmatch(_RUNNER, name) or re.fullmatch(_SCRIPT, name)
        ):
            continue
        if not name.startswith("mvn") and any(re.fullmatch(_NOT_RUNNING, word) for word in words[index:]):
            return None
        return _check(name, " ".join(words[index + 1 :]), line)
    return None


def _check(tool: str, arguments: str, line: int) -> CiCheck | None:
    pattern = PYTEST_FILTER if tool in ("pytest", "py.test", "tox") else _FILTER
    filters = frozenset(
        re.sub("[\"']", "", match[0]).replace("=", " ") for match in pattern.finditer(arguments)
    )
    plain = [
        word for word in pattern.sub("", arguments).split() if re.fullmatch(r"[A-Za-z.][\w./:,*-]*", word)
    ]
    # Numbers are mostly versions, and dropping one of those is no weakening.
    targets = tuple(re.sub(r"\d[\d.]*", "", word) for word in plain if word not in ("run", "exec"))
    task = " ".join((tool, *targets[:2])).replace("_", "-")
    kind = TOOLS.get(tool) or next((TOOLS[word] for word in targets[:1] if word in TOOLS), None)
    kind = kind or next((kind for kind, names in _TASKS.items() if re.search(names, task)), None)
    if kind is None and tool.startswith(("mvn", "gradle")):
        kind = "test" if {"build", "package", "install"}.intersection(targets) else None
    if kind is None and (re.search(_NOT_CHECKING, task) or tool in ("go", "cargo")):
        return None
    return CiCheck(kind or "unknown", tool, line, targets, filters)
