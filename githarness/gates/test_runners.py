"""The known test runners: recognising their commands, and running one test file with them."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from githarness.git.change import FileVersion
from githarness.git.repository import Repository
from githarness.policy.model import Gate, Policy
from githarness.report.model import GateResult

JUNIT = "{junit}"
_OPTIONS = r"(?: [-+]\S+(?: [^-\s]\S*)??)*?"
_LAUNCHER = re.compile(
    r"(?:(?:uv|poetry|pdm|pipenv|hatch|coverage) run|uvx|npx|bunx|(?:npm|pnpm|yarn|bundle) exec|pnpm|yarn"
    r"|python[\d.]*|py|env|xvfb-run|c8|nyc|\w+=\S*) "
)
_JAVASCRIPT_RUNNER = (
    rf"jest|vitest|mocha|ava|jasmine|(?:bun|playwright|react-scripts){_OPTIONS} test"
    r"|(?:node|tsx)(?: \S+)*? --test"
)
_RUNNER = re.compile(
    rf"(?:py\.?test|unittest|nose2|rspec|phpunit|ctest|{_JAVASCRIPT_RUNNER}"
    rf"|(?:go|cargo|dotnet|rails|manage\.py){_OPTIONS} (?:test|nextest run)"
    rf"|(?:npm|pnpm|yarn){_OPTIONS}(?: run)? (?:t|test|test:(?:unit|integration|e2e|ci))|make (?:\S+ )*?test"
    r"|mvnw?(?: \S+)*? (?:test|verify)|gradlew?(?: \S+)*? (?:\S*:)?test)(?: |$)"
)
_OPTION = re.compile(r"(?:--(?:with|python|extra|group|project|directory|package)|-[WXp]) \S+ |-\S* ")
_CARGO_OPTIONS = ("--release", "--workspace", "--all", "--all-features", "--no-default-features")
_TIMEOUT_MS = 120_000
_PYTHON = "python" if os.name == "nt" else "python3"  # environments on Windows have no python3
_PYTEST_SETTINGS = ("pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_ONE_FILE_COMMANDS = {
    "node:test": ["node", "--test", "--test-reporter=spec"],
    "vitest": ["vitest", "run"],
    "jest": ["jest", "--coverage=false", "--runTestsByPath"],
    "mocha": ["mocha"],
    "ava": ["ava"],
}
_NEVER_RAN = re.compile(
    r"^(?:E\s+|\s*)(?:ImportError|ModuleNotFoundError|IndentationError)\b|^E\s+SyntaxError\b"
    r"|errors? during collection|ERROR collecting|ERROR at setup|fixture '.*' not found"
    r"|\[(?:build|setup) failed\]|could not compile"
    r"|Cannot find (?:module|package)|ERR_MODULE_NOT_FOUND"
    r"|Test suite failed to run|Failed Suites|Failed to (?:load|resolve)"
    r"|^\u2716 \S+\.[cm]?[jt]s \(",  # node counts a file that threw while loading as one failed test
    re.MULTILINE,
)

Files = Mapping[str, FileVersion]


def runs_tests(arguments: Sequence[str]) -> bool:
    """Whether the command starts a known test runner, directly or through launchers such as `uv run`."""
    words = (word if "=" in word else program_name(word) for word in arguments[:16])
    line = " ".join(re.sub(r"\s", "_", word) for word in words)
    while not _RUNNER.match(line):
        skipped = _LAUNCHER.match(line) or _OPTION.match(line)
        if not skipped:
            return False
        line = line[skipped.end() :]
    return True


def names_javascript_runner(script: str) -> bool:
    """Whether a script of a `package.json` names a known test runner, other than within a file's name."""
    return bool(re.search(rf"(?<![\w.])(?:{_JAVASCRIPT_RUNNER})\b(?!\.config\b)", script))


def program_name(path: str) -> str:
    return re.sub(r"\.(exe|cmd|bat)$", "", re.split(r"[/\\]", path)[-1], flags=re.IGNORECASE)


def writes_junit(gate: Gate) -> bool:
    return any(JUNIT in value for value in (*gate.run, *gate.env.values()))


def least_tests(gate: Gate) -> int:
    return int(writes_junit(gate) or runs_tests(gate.run)) if gate.min_tests is None else gate.min_tests


def with_count(arguments: list[str]) -> list[str]:
    """Add `-v` to `go test`, which otherwise prints nothing that can be counted."""
    if program_name(arguments[0]) != "go" or arguments[1:2] != ["test"] or {"-v", "-json"} & set(arguments):
        return arguments
    after = 4 if arguments[2:3] == ["-C"] else 2  # -C must come first
    return [*arguments[:after], "-v", *arguments[after:]]


def build_command(gate: Gate, repository: Repository, tree: str) -> list[str] | None:
    """A command that compiles what the gate's tests need, where that is slow enough to be worth keeping."""
    for program, manifest in (("cargo", "Cargo.toml"), ("go", "go.mod")):
        may_call_it = re.search(rf"\b({program}|make|just|(ba)?sh)\b", " ".join(gate.run))
        if may_call_it and repository.info(f"{tree}:{PurePosixPath(gate.cwd, manifest)}"):
            if program == "cargo":
                return ["cargo", "test", "--no-run", *(word for word in gate.run if word in _CARGO_OPTIONS)]
            packages = [word for word in gate.run[1:] if word.split("/")[0] == "."] or ["./..."]
            # The small standard package has go compile and vet what every test imports, even if there is none yet.
            return ["go", "test", "-run=^$", *packages, "testing/iotest"]
    return None


def report_patterns(arguments: Sequence[str]) -> list[str]:
    """Where a build tool that may print no count leaves its JUnit files."""
    return {
        "mvn": ["**/target/surefire-reports/TEST-*.xml", "**/target/failsafe-reports/TEST-*.xml"],
        "gradle": ["**/build/test-results/**/TEST-*.xml"],
    }.get(program_name(arguments[0]).removesuffix("w"), [])


def gate_for(test: FileVersion, files: Files, policy: Policy) -> Gate | None:
    """A gate that runs only this test file, or None if no known runner would run it."""
    path = PurePosixPath(test.path)
    if re.fullmatch(r"test.*\.py|.*_tests?\.py", path.name):
        return _pytest(path, files, policy)
    if path.name.endswith("_test.go"):
        module = _nearest(path, "go.mod", files)
        names = "|".join(re.findall(r"(?m)^func (Test\w*)\(", test.text))
        return _gate(
            ["go", "test", "-count=1", "-run", f"^({names})$", _relative_argument(module, path.parent)],
            module,
        )
    if path.suffix == ".rs" and path.parent == (crate := _nearest(path, "Cargo.toml", files)) / "tests":
        return _gate(["cargo", "test", "--quiet", "--offline", f"--test={path.stem}"], crate)
    if re.fullmatch(r"\.[cm]?[jt]sx?", path.suffix) and re.search(r"\b(test|it)(\.\w+)*\(", test.text):
        package = _nearest(path, "package.json", files)
        return _gate([*_javascript_runner(test, files), _relative_argument(package, path)], package)
    return None


def why_no_failure(result: GateResult) -> str | None:
    """Why the result does not show a failing test, or None if a test ran and failed."""
    if result.status == "passed":
        return "the test passes on the change"
    if result.status == "blocked" or result.exit_code in (None, 0, 137):
        return f"the test did not run to a result ({(result.reason or '').rstrip('.')})"
    if not result.tests or _NEVER_RAN.search(result.output):
        return "the test does not import, compile or start"
    return None


def _pytest(path: PurePosixPath, files: Files, policy: Policy) -> Gate:
    """A gate that starts pytest as the policy's own gate does, if there is one."""
    settings = [files[name] for setting in _PYTEST_SETTINGS for name in _files_above(path, setting, files)]
    # One test never reaches the coverage that a project demands of all.
    has_coverage = any(re.search(r"(?<!-no)--cov\b", file.text) for file in settings)
    options = ["-q", "--tb=short", *(["--no-cov"] if has_coverage else []), f"--junitxml={JUNIT}"]
    for gate in policy.gates:
        ends = [number for number, word in enumerate(gate.run, 1) if program_name(word) == "pytest"]
        if ends and path.is_relative_to(folder := PurePosixPath(gate.cwd)):
            return _gate(
                [*gate.run[: ends[-1]], *options, _relative_argument(folder, path)], folder, gate.env
            )
    root = PurePosixPath()
    return _gate([_PYTHON, "-m", "pytest", *options, _relative_argument(root, path)], root)


def _javascript_runner(test: FileVersion, files: Files) -> list[str]:
    """The runner that the test imports, else one that a manifest names, else node's own."""
    manifests = [files[name] for name in _files_above(PurePosixPath(test.path), "package.json", files)]
    named = (
        run
        for file in (test, *manifests)
        for name, run in _ONE_FILE_COMMANDS.items()
        if re.search(rf"""["']{name}["']""", file.text)
    )
    return next(named, _ONE_FILE_COMMANDS["node:test"])


def _files_above(path: PurePosixPath, name: str, files: Files) -> list[str]:
    return [file for folder in path.parents if (file := str(folder / name)) in files]


def _nearest(path: PurePosixPath, manifest: str, files: Files) -> PurePosixPath:
    return PurePosixPath(next(iter(_files_above(path, manifest, files)), manifest)).parent


def _relative_argument(folder: PurePosixPath, path: PurePosixPath) -> str:
    """The path from `folder`, starting with a dot so that it is never read as an option."""
    return f"./{path.relative_to(folder)}".removesuffix("/.")


def _gate(run: list[str], folder: PurePosixPath, env: Mapping[str, str] | None = None) -> Gate:
    return Gate.model_construct(
        id="proof", run=run, cwd=str(folder), env=dict(env or {}), min_tests=1, timeout_ms=_TIMEOUT_MS
    )
