"""Running one test file with the project's own runner, and telling a failed test from one that never ran."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from githarness.git.change import Version
from githarness.policy.model import Gate, Policy
from githarness.report.model import GateResult

_TIMEOUT_MS = 120_000
_JAVASCRIPT_RUNNERS = {
    "vitest": ["vitest", "run"],
    "jest": ["jest", "--runTestsByPath"],
    "mocha": ["mocha"],
    "ava": ["ava"],
}
_NEVER_RAN = re.compile(
    r"^(?:E\s+|\s*)(?:ImportError|ModuleNotFoundError|SyntaxError|IndentationError)\b|errors? during collection"
    r"|ERROR collecting|ERROR at setup|fixture '.*' not found|\[(?:build|setup) failed\]|could not compile"
    r"|Cannot find (?:module|package)|ERR_MODULE_NOT_FOUND"
    r"|Test suite failed to run|Failed Suites|Failed to (?:load|resolve)",
    re.MULTILINE,
)


def gate_for(test: Version, files: Mapping[str, Version], policy: Policy) -> Gate | None:
    """None if no known runner takes such a file."""
    path = PurePosixPath(test.path)
    like = next(
        (gate for gate in policy.gates if "pytest" in gate.run and path.is_relative_to(gate.cwd)), None
    )
    manifest = {".go": "go.mod", ".rs": "Cargo.toml", ".py": ""}.get(path.suffix, "package.json")
    folder = next(
        (each for each in path.parents if str(each / manifest) in files),
        PurePosixPath(like.cwd if like and not manifest else "."),
    )
    inside = f"./{path.relative_to(folder)}"
    if path.suffix == ".py":
        launcher = like.run[: like.run.index("pytest") + 1] if like else ["python3", "-m", "pytest"]
        run = [*launcher, "-q", "--tb=short", "--junitxml={junit}", inside]
    elif path.name.endswith("_test.go"):
        names = "|".join(re.findall(r"(?m)^func (Test\w*)\(", test.text))
        run = ["go", "test", "-count=1", "-run", f"^({names})$", inside.rpartition("/")[0]]
    elif path.suffix == ".rs" and path.parent == folder / "tests":
        run = ["cargo", "test", "--offline", "--test", path.stem]
    elif re.fullmatch(r"\.[cm]?[jt]sx?", path.suffix):
        manifests = "".join(
            files[name].text for each in path.parents if (name := str(each / manifest)) in files
        )
        is_builtin = "node:test" in test.text
        known = (
            run for name, run in _JAVASCRIPT_RUNNERS.items() if not is_builtin and f'"{name}' in manifests
        )
        run = [*next(known, ["node", "--test"]), inside]
    else:
        return None
    env = like.env if like and path.suffix == ".py" else {}
    return Gate.model_construct(
        id="proof", run=run, cwd=str(folder), env=env, min_tests=1, timeout_ms=_TIMEOUT_MS
    )


def why_no_failure(result: GateResult) -> str | None:
    """None if a test really ran, and failed."""
    if result.status == "passed":
        return "the test passes on the change"
    if result.status == "blocked" or result.exit_code is None:
        return f"the test could not run ({result.reason})"
    if not result.tests or _NEVER_RAN.search(result.output):
        return "the test does not import, compile or start"
    return None
