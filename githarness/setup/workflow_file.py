"""The GitHub Actions workflow that `githarness init --github` writes."""

import json
import os
import re
import shlex
import tomllib
from pathlib import Path

from githarness.errors import UsageError
from githarness.git.repository import Repository
from githarness.resources import templates
from githarness.settings import Models
from githarness.setup.starter_policy import propose_gates
from githarness.text import decode

WORKFLOW_FILE = ".github/workflows/githarness.yml"
# No account can have this name, so a workflow that keeps it cannot hand the key to a stranger's action.
PLACEHOLDER = "__OWNER__/githarness/action@__COMMIT__"

_ACTION = re.compile(r"[\w-]+/[\w.-]+(/[\w.-]+)*@[\w./+-]+", re.ASCII)
_ORIGIN = re.compile(
    r"(?:https|ssh)://(?:[^/@]+@)?github\.com/(?P<name>[\w-]+/[\w.-]+?)(?:\.git)?"
    r"(?:/|/archive/(?:refs/(?:heads|tags)/)?(?P<ref>[\w./+-]+)\.(?:zip|tar\.gz))?",
    re.ASCII,
)
_REQUIREMENTS = (
    "requirements",
    "requirements-dev",
    "requirements-test",
    "dev-requirements",
    "test-requirements",
)
_TEST_GROUPS = ("test", "tests", "testing", "dev")


def find_action(given: str | None) -> str:
    from importlib.metadata import distributions

    if given is not None:
        if not _ACTION.fullmatch(given):
            raise UsageError(
                "Write --action as OWNER/REPO/action@REF, where REF is best a commit's full SHA."
            )
        return given
    records = (found.read_text("direct_url.json") for found in distributions(name="githarness"))
    record = json.loads(next(records, None) or "{}")
    origin = _ORIGIN.fullmatch(record.get("url", ""))
    ref = origin and (record.get("vcs_info", {}).get("commit_id") or origin["ref"])
    return f"{origin['name']}/action@{ref}" if origin and ref else PLACEHOLDER


def write_workflow(repository: Repository, action: str, models: Models) -> list[str]:
    file = repository.root / WORKFLOW_FILE
    if os.path.lexists(file):
        return [f"Kept {WORKFLOW_FILE} as it is."]
    text = render_workflow(repository, action, models)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    notes = [
        f"Wrote {WORKFLOW_FILE}. Check the set-up steps of its `gates` job. Then, on GitHub:",
        "  Add the Actions secret GITHARNESS_API_KEY, and make `githarness` a required check.",
    ]
    if "base-url" in _model_inputs(models):
        notes.append("  Add the secret GITHARNESS_BASE_URL: an endpoint that the runner can reach.")
    if action == PLACEHOLDER:
        notes.append(
            f"It cannot run yet: this copy of githarness was not installed from GitHub. Replace {PLACEHOLDER} "
            "in it with the repository that holds githarness and a commit's SHA."
        )
    return notes


def render_workflow(repository: Repository, action: str, models: Models) -> str:
    root = repository.root
    files = {entry.name for entry in root.iterdir() if entry.is_file()}
    requirements = _python_requirements(root, files)
    if any("pytest" in gate["run"] for gate in propose_gates(repository)):
        requirements.append("pytest")
    # In a workflow, `{{ }}` belongs to GitHub's own expressions.
    environment = templates().overlay(variable_start_string="<<", variable_end_string=">>")
    return environment.get_template("github/workflow.yml.j2").render(
        action=action,
        is_placeholder=action == PLACEHOLDER,
        model_inputs=_model_inputs(models),
        files=files,
        python_requirements=shlex.join(requirements),
    )


def _model_inputs(models: Models) -> dict[str, str]:
    """The Action's inputs that name the model, since a runner has no user settings."""
    # An endpoint's URL may hold a password, and a model on this machine has to be served to the runner.
    is_local = models.provider in ("local", "ollama")
    names = {
        "provider": "compatible" if is_local else models.provider,
        "model": None if models.provider == "local" else models.model,
    }
    inputs = {key: json.dumps(value) for key, value in names.items() if value}
    if is_local or models.base_url:
        inputs["base-url"] = "${{ secrets.GITHARNESS_BASE_URL }}"
    return inputs


def _python_requirements(root: Path, files: set[str]) -> list[str]:
    arguments = [word for name in _REQUIREMENTS if f"{name}.txt" in files for word in ("-r", f"{name}.txt")]
    try:
        manifest = tomllib.loads(decode((root / "pyproject.toml").read_bytes()))
    except (OSError, tomllib.TOMLDecodeError):
        manifest = {}
    if "setup.py" in files or "project" in manifest or "build-system" in manifest:
        offered = manifest.get("project", {}).get("optional-dependencies", {})
        extras = ",".join(name for name in _TEST_GROUPS if name in offered)
        arguments += ["-e", f".[{extras}]" if extras else "."]
    groups = manifest.get("dependency-groups", {})
    arguments += [word for name in _TEST_GROUPS if name in groups for word in ("--group", name)]
    return arguments
