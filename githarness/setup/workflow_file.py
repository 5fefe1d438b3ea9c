"""The pipelines that `githarness init` writes for GitHub, GitLab, and Gitea or Forgejo."""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from githarness.errors import UsageError
from githarness.git.repository import Repository
from githarness.resources import templates
from githarness.settings import Models
from githarness.setup.starter_policy import propose_gates, protect
from githarness.text import decode

Host = Literal["github", "gitlab", "gitea"]

WORKFLOW_FILE = ".github/workflows/githarness.yml"
_GITLAB_FILE, _GITLAB_INCLUDED = ".gitlab-ci.yml", ".gitlab/ci/githarness.yml"
# The server reads only the first of these folders that exists.
_GITEA_FILES = (".forgejo/workflows/githarness.yml", ".gitea/workflows/githarness.yml", WORKFLOW_FILE)
WORKFLOW_FILES = (*_GITEA_FILES, _GITLAB_FILE, _GITLAB_INCLUDED)
# No account can have this name, so a workflow that keeps it cannot hand the key to a stranger's action.
PLACEHOLDER = "__OWNER__/githarness/action@__COMMIT__"
UNFINISHED = (
    "It cannot run yet, since it does not say where to fetch githarness. Run `githarness init` for this host "
    "again, with `--action OWNER/githarness/action@COMMIT`. For GitLab and Gitea, that may start with a server's URL."
)

_ACTION = re.compile(
    r"(?P<server>https?://[\w.-]+(:\d+)?/)?(?P<path>[\w-]+(/[\w.-]+)+)@(?P<ref>\w[\w./+-]*)", re.ASCII
)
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
_NEXT_STEPS: dict[Host, list[str]] = {
    "github": ["Add the Actions secret GITHARNESS_API_KEY, and make `githarness` a required check."],
    "gitlab": [
        "Add the variables GITHARNESS_API_KEY and GITLAB_TOKEN, a Developer's token with the scope `api`.",
        "Make both masked, not protected, and for the environment `githarness` alone.",
        "Turn on `Pipelines must succeed`.",
    ],
    "gitea": [
        "Give a bot account write access, and a token with read:user, write:issue and write:repository.",
        "Add that token as the Actions secret GITHARNESS_TOKEN, and the key as GITHARNESS_API_KEY.",
        "Require the status check `githarness / githarness (pull_request)`.",
    ],
}
_NAMES: dict[Host, str] = {"github": "GitHub", "gitlab": "GitLab", "gitea": "Gitea or Forgejo"}


@dataclass(frozen=True)
class Workflows:
    hosts: list[Host]
    action: str  # where they find githarness


def choose_workflows(action: str | None, *, github: bool, gitlab: bool, gitea: bool) -> Workflows | None:
    hosts = [host for host, is_wanted in zip(_NAMES, (github, gitlab, gitea), strict=True) if is_wanted]
    if action is not None and not hosts:
        raise UsageError(
            "--action says where a pipeline finds githarness. Add --github, --gitlab or --gitea."
        )
    if github and "://" in (action or ""):
        raise UsageError("GitHub takes no URL in --action. Write it as OWNER/REPO/action@REF.")
    return Workflows(hosts, find_action(action)) if hosts else None


def find_action(given: str | None) -> str:
    from importlib.metadata import distributions

    if given is not None:
        if not _ACTION.fullmatch(given):
            raise UsageError(
                "Write --action as [URL/]OWNER/REPO/action@REF, where REF is best a commit's full SHA."
            )
        return given
    records = (found.read_text("direct_url.json") for found in distributions(name="githarness"))
    record = json.loads(next(records, None) or "{}")
    origin = _ORIGIN.fullmatch(record.get("url", ""))
    ref = origin and (record.get("vcs_info", {}).get("commit_id") or origin["ref"])
    return f"{origin['name']}/action@{ref}" if origin and ref else PLACEHOLDER


def write_workflows(repository: Repository, workflows: Workflows, models: Models) -> Iterator[str]:
    root, inputs = repository.root, _model_inputs(models)
    for host in workflows.hosts:
        name = _file_name(root, host, workflows)
        if workflows.action != PLACEHOLDER and name in unfinished_workflows(root):
            _fill_in(root / name, workflows.action)
            yield f"Named {workflows.action} in {name}."
        elif os.path.lexists(root / name):
            yield f"Kept {name} as it is. To have it written again, delete it first."
        else:
            text = _render(repository, host, workflows.action, inputs)
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(text.encode())
            yield f"Wrote {name}. Have its gates job install what your tests need. Then, on {_NAMES[host]}:"
            yield from (f"  {step}" for step in _NEXT_STEPS[host])
            if "base-url" in inputs:
                yield "  Add GITHARNESS_BASE_URL beside the key: an endpoint that the runner can reach."
            elif "provider" not in inputs:
                yield "  The key is sent to DeepSeek, unless you name another provider in that file."
        if name in unfinished_workflows(root):
            yield UNFINISHED
        yield from protect(repository, name)
        if name == _GITLAB_INCLUDED:
            yield from _include(root / _GITLAB_FILE)
            yield from protect(repository, _GITLAB_FILE)


def unfinished_workflows(root: Path) -> list[str]:
    """The pipelines that still hold the placeholder."""
    files = (name for name in WORKFLOW_FILES if (root / name).is_file() and not (root / name).is_symlink())
    return [name for name in files if b"__OWNER__/githarness" in (root / name).read_bytes()]


def _fill_in(file: Path, action: str) -> None:
    """Replace the placeholder in each of its forms, and keep the user's other edits."""
    text = re.sub(rb"(?m)^# TODO: fill in __OWNER__.*\n", b"", file.read_bytes())
    for form in (_as_url, _as_fetch_arguments, str):
        text = text.replace(form(PLACEHOLDER).encode(), form(action).encode())
    file.write_bytes(text)


def _as_url(action: str) -> str:
    return action if "://" in action else f"https://github.com/{action}"


def _as_fetch_arguments(action: str) -> str:
    folder, _, ref = _as_url(action).rpartition("@")
    return f"{folder.removesuffix('/action')} {ref}"


def _file_name(root: Path, host: Host, workflows: Workflows) -> str:
    if host == "gitlab":
        is_taken = os.path.lexists(root / _GITLAB_FILE) and "githarness:review" not in _gitlab_pipeline(root)
        return _GITLAB_INCLUDED if is_taken else _GITLAB_FILE
    if host == "gitea":
        usable = _GITEA_FILES[:2] if "github" in workflows.hosts else _GITEA_FILES
        return next((name for name in usable if (root / name).parent.is_dir()), _GITEA_FILES[1])
    return WORKFLOW_FILE


def _gitlab_pipeline(root: Path) -> dict[str, object]:
    """The project's own pipeline. Empty if there is none, or it is not one YAML mapping."""
    import yaml

    try:
        # This loader makes only strings, lists and mappings, so it also reads GitLab's `!reference`.
        pipeline = yaml.load((root / _GITLAB_FILE).read_bytes(), yaml.BaseLoader)
    except (OSError, yaml.YAMLError):
        return {}
    return pipeline if isinstance(pipeline, dict) else {}


def _include(file: Path) -> Iterator[str]:
    before, pipeline = file.read_bytes() if file.is_file() else b"", _gitlab_pipeline(file.parent)
    if _GITLAB_INCLUDED.encode() in before:
        return
    if not pipeline or "include" in pipeline or file.is_symlink():
        yield f"Add `- local: {_GITLAB_INCLUDED}` to `include` in {_GITLAB_FILE}."
    else:
        added = f"\ninclude:\n  - local: {_GITLAB_INCLUDED}\n".encode()
        file.write_bytes(before + (added.replace(b"\n", b"\r\n") if b"\r\n" in before else added))
        yield f"Included it in {_GITLAB_FILE}."
    if b"merge_request" not in before:
        yield "GitLab then judges only the merge request pipeline: give your own jobs `rules` that run them there."


def _render(repository: Repository, host: Host, action: str, model_inputs: dict[str, str]) -> str:
    root = repository.root
    files = {entry.name for entry in root.iterdir() if entry.is_file()}
    requirements = _python_requirements(root, files)
    if any("pytest" in gate["run"] for gate in propose_gates(repository)):
        requirements.append("pytest")
    # In a workflow, `{{ }}` belongs to GitHub's own expressions.
    environment = templates().overlay(variable_start_string="<<", variable_end_string=">>")
    return environment.get_template(f"{host}/workflow.yml.j2").render(
        action=action,
        action_url=_as_url(action),
        fetch_arguments=_as_fetch_arguments(action),
        is_placeholder=action == PLACEHOLDER,
        model_inputs=model_inputs,
        files=files,
        python_requirements=shlex.join(requirements),
        stages=_gitlab_pipeline(root).get("stages") if host == "gitlab" else None,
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
