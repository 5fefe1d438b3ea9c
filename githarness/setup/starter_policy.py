"""The policy that `init` writes, with gates for the repository's test runners, and its protected paths."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from githarness.errors import UsageError
from githarness.file_kinds import is_test_or_example, is_vendored_or_built
from githarness.gates.test_runners import names_javascript_runner
from githarness.git.repository import Repository
from githarness.git.trees import working_tree_files
from githarness.globs import matches
from githarness.policy.loading import parse_policy
from githarness.policy.model import POLICY_FILE
from githarness.resources import templates
from githarness.text import decode

_PYTHON_FILES = {"pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini"}
_PYTEST_COLLECTS = re.compile(r"test_.*\.py|.*_test\.py")
_LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}

_Proposals = Iterator[tuple[str, PurePosixPath, dict[str, Any]]]
# In a valid policy, only the top-level key can look like this.
_PROTECTED_LIST = re.compile(rb'("protectedPaths"\s*:\s*\[)(\s*)((?:"(?:[^"\\]|\\.)*"|\s*,\s*)*)')
_OBJECT = re.compile(rb"\{(\s*)(\}?)")


def write_first_policy(repository: Repository) -> list[str]:
    file = repository.root / POLICY_FILE
    if os.path.lexists(file) or repository.read_file("HEAD", POLICY_FILE) is not None:
        return [f"Kept {POLICY_FILE} as it is."]
    gates = propose_gates(repository)
    text = templates().get_template(f"{POLICY_FILE}.j2").render(gates=map(json.dumps, gates))
    file.write_bytes(text.encode())
    if not gates:
        return [
            f"Wrote {POLICY_FILE} without gates. Only Python, JavaScript, Go, Rust and RSpec tests are looked for.",
            "To require yours, add their command to it, as in:",
            '  "gates": [{"id": "tests", "run": ["make", "test"]}]',
        ]
    listed = [f"  {gate['id']}: {' '.join(gate['run'])}" for gate in gates]
    return [f"Wrote {POLICY_FILE}. Try its gates with `githarness gates --worktree`:", *listed]


def propose_gates(repository: Repository) -> list[dict[str, Any]]:
    paths = list(map(PurePosixPath, working_tree_files(repository)))
    paths = [path for path in paths if not any(part.startswith(".") for part in path.parts)]
    gates: dict[str, dict[str, Any]] = {}
    for find in (_pytest, _node, _go, _cargo, _rspec):
        for name, folder, fields in find(repository.root, paths):
            if folder.parts:
                name, fields = re.sub(r"[^\w:/.-]", "-", f"{name}:{folder}"), fields | {"cwd": str(folder)}
            gates[name] = {"id": name} | fields
    return list(gates.values())


def _pytest(root: Path, paths: list[PurePosixPath]) -> _Proposals:
    tests = [path for path in paths if _PYTEST_COLLECTS.fullmatch(path.name)]
    for folder in _outermost(_folders_with(_PYTHON_FILES, paths)) or [PurePosixPath()]:
        if any(test.is_relative_to(folder) for test in tests):
            # As a module it also imports from the current folder, which projects that are not installed need.
            beside_pytest = os.path.dirname(shutil.which("pytest") or "")
            is_module = (root / folder / ".venv").is_dir() or shutil.which("python", path=beside_pytest)
            command = ["python", "-m", "pytest"] if is_module else ["pytest"]
            yield "pytest", folder, {"run": [*command, "--junitxml={junit}"]}


def _node(root: Path, paths: list[PurePosixPath]) -> _Proposals:
    packages = _folders_with({"package.json"}, paths)
    for folder in _outermost([path for path in packages if _counts_tests(root / path / "package.json")]):
        locks = (root / parent / name for parent in (folder, *folder.parents) for name in _LOCK_FILES)
        tool = next((_LOCK_FILES[lock.name] for lock in locks if lock.exists()), "npm")
        yield tool, folder, {"run": [tool, "test"], "env": {"CI": "true"}}  # CI turns watching off


def _counts_tests(manifest: Path) -> bool:
    try:
        scripts = json.loads(manifest.read_bytes())["scripts"]
        called = [scripts[word] for word in scripts["test"].split() if word in scripts]
        return any(map(names_javascript_runner, [scripts["test"], *called]))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return False


def _go(_root: Path, paths: list[PurePosixPath]) -> _Proposals:
    modules = _folders_with({"go.mod"}, paths)
    tests = (path for path in paths if path.name.endswith("_test.go"))
    tested = {next((parent for parent in test.parents if parent in modules), None) for test in tests}
    for folder in modules:
        if folder in tested:
            yield "go", folder, {"run": ["go", "test", "-v", "./..."]}


def _cargo(root: Path, paths: list[PurePosixPath]) -> _Proposals:
    for folder in _outermost(_folders_with({"Cargo.toml"}, paths)):
        sources = (root / path for path in paths if path.suffix == ".rs" and path.is_relative_to(folder))
        texts = (decode(file.read_bytes()) for file in sources if file.is_file())
        if any(re.search(r"test[\](]|//[/!] ```", text) for text in texts):
            yield "cargo", folder, {"run": ["cargo", "test", "--workspace"]}


def _rspec(_root: Path, paths: list[PurePosixPath]) -> _Proposals:
    specs = [path for path in paths if path.name.endswith("_spec.rb")]
    for folder in _outermost(_folders_with({"Gemfile"}, paths)):
        if any(spec.is_relative_to(folder / "spec") for spec in specs):
            yield "rspec", folder, {"run": ["bundle", "exec", "rspec"]}


def _folders_with(names: set[str], paths: list[PurePosixPath]) -> list[PurePosixPath]:
    """The folders that hold such a manifest, other than those of examples, fixtures and dependencies."""
    manifests = (str(path) for path in paths if path.name in names)
    own = (path for path in manifests if not is_test_or_example(path) and not is_vendored_or_built(path))
    return sorted({PurePosixPath(path).parent for path in own})


def _outermost(folders: list[PurePosixPath]) -> list[PurePosixPath]:
    known = set(folders)
    return [folder for folder in folders if known.isdisjoint(folder.parents)]


def protect(repository: Repository, path: str) -> list[str]:
    file = repository.root / POLICY_FILE
    try:
        before = file.read_bytes()
        if matches(parse_policy(before).protected_paths, path):
            return []
        after = with_protected(before, path)
        parse_policy(after)
    except (OSError, UsageError) as problem:
        return [
            f"Add {path} to `protectedPaths` yourself, since {POLICY_FILE} could not be edited: {problem}"
        ]
    file.write_bytes(after)
    notes = [f"Added {path} to `protectedPaths` in {POLICY_FILE}."]
    if repository.read_file("HEAD", POLICY_FILE) is not None:
        notes.append("That edit needs your approval: after `git add`, run `githarness approve`.")
    return notes


def with_protected(policy: bytes, path: str) -> bytes:
    entry = json.dumps(path).encode()
    if found := _PROTECTED_LIST.search(policy):
        # It goes last, so that no `!pattern` overrides it.
        addition = b"," + (found[2] or b" ") + entry if found[3] else entry
        end = found.end() if found[3] else found.end(1)
        return policy[:end] + addition + policy[end:]
    pair = b'"protectedPaths": [' + entry + b"]"
    return _OBJECT.sub(
        lambda start: b"{" + start[1] + pair + (b"" if start[2] else b",") + start[1] + start[2],
        policy,
        count=1,
    )
