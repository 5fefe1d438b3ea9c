"""What a gate's command is known to do."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from githarness.git.change import FileVersion
from githarness.policy.model import Gate, Policy
from githarness.report.model import GateResult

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
Files = Mapping[str, FileVersion]

_TIMEOUT_MS = 120_000
_PYTHON = "python" if os.name == "nt" else "python3"  # environments on Windows have no python3
_PYTEST_SETTINGS = ("pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_JAVASCRIPT_RUNNERS = {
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


def gate_for(test: FileVersion, files: Files, policy: Policy) -> Gate | None:
    """None unless a known runner takes such a file for a test."""
    path = PurePosixPath(test.path)
    if re.fullmatch(r"test.*\.py|.*_tests?\.py", path.name):
        return _pytest(path, files, policy)
    if path.name.endswith("_test.go"):
        module = _nearest(path, "go.mod", files)
        names = "|".join(re.findall(r"(?m)^func (Test\w*)\(", test.text))
        return _gate(["go", "test", "-count=1", "-run", f"^({names})$", _from(module, path.parent)], module)
    if path.suffix == ".rs" and path.parent == (crate := _nearest(path, "Cargo.toml", files)) / "tests":
        return _gate(["cargo", "test", "--quiet", "--offline", f"--test={path.stem}"], crate)
    if re.fullmatch(r"\.[cm]?[jt]sx?", path.suffix) and re.search(r"\b(test|it)(\.\w+)*\(", test.text):
        package = _nearest(path, "package.json", files)
        return _gate([*_javascript_runner(test, files), _from(package, path)], package)
    return None


def why_no_failure(result: GateResult) -> str | None:
    """None if a test really ran, and failed."""
    if result.status == "passed":
        return "the test passes on the change"
    if result.status == "blocked" or result.exit_code in (None, 0, 137):
        return f"the test did not run to a result ({(result.reason or '').rstrip('.')})"
    if not result.tests or _NEVER_RAN.search(result.output):
        return "the test does not import, compile or start"
    return None


def _pytest(path: PurePosixPath, files: Files, policy: Policy) -> Gate:
    """Started as the policy's own gate starts it, if there is one."""
    settings = [files[name] for each in _PYTEST_SETTINGS for name in _above(path, each, files)]
    # One test never reaches the coverage that a project demands of all.
    has_coverage = any(re.search(r"(?<!-no)--cov\b", each.text) for each in settings)
    options = ["-q", "--tb=short", *["--no-cov"] * has_coverage, f"--junitxml={JUNIT}"]
    for gate in policy.gates:
        ends = [number for number, each in enumerate(gate.run, 1) if program_name(each) == "pytest"]
        if ends and path.is_relative_to(folder := PurePosixPath(gate.cwd)):
            return _gate([*gate.run[: ends[-1]], *options, _from(folder, path)], folder, gate.env)
    root = PurePosixPath()
    return _gate([_PYTHON, "-m", "pytest", *options, _from(root, path)], root)


def _javascript_runner(test: FileVersion, files: Files) -> list[str]:
    """The one that the test imports, else one that a manifest names, else node's own."""
    manifests = [files[name] for name in _above(PurePosixPath(test.path), "package.json", files)]
    named = (
        run
        for file in (test, *manifests)
        for name, run in _JAVASCRIPT_RUNNERS.items()
        if re.search(rf"""["']{name}["']""", file.text)
    )
    return next(named, _JAVASCRIPT_RUNNERS["node:test"])


def _above(path: PurePosixPath, name: str, files: Files) -> list[str]:
    return [each for folder in path.parents if (each := str(folder / name)) in files]


def _nearest(path: PurePosixPath, manifest: str, files: Files) -> PurePosixPath:
    return PurePosixPath(next(iter(_above(path, manifest, files)), manifest)).parent


def _from(folder: PurePosixPath, path: PurePosixPath) -> str:
    """Never read as an option."""
    return f"./{path.relative_to(folder)}".removesuffix("/.")


def _gate(run: list[str], folder: PurePosixPath, env: Mapping[str, str] | None = None) -> Gate:
    return Gate.model_construct(
        id="proof", run=run, cwd=str(folder), env=dict(env or {}), min_tests=1, timeout_ms=_TIMEOUT_MS
    )
