"""What `githarness doctor` looks at. Each result says what is so and, if that is wrong, the remedy."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from githarness.errors import UsageError
from githarness.git import lfs, selectors
from githarness.git.hooks import configured_hooks, dry_run_push, run_hook
from githarness.git.repository import GitError, Repository
from githarness.git.trees import stage_tracked_files
from githarness.hooks import install as installation
from githarness.hooks import managers, scripts
from githarness.hooks.environment import PROBE_VARIABLE, skipped_parts
from githarness.llm.backend import text_of
from githarness.llm.budget import Budget, estimate_tokens
from githarness.llm.client import Client, opening_messages
from githarness.llm.errors import ModelError, NoModel, TooLarge
from githarness.llm.routing import Model, Route, choose_route
from githarness.policy.loading import load_policy
from githarness.settings import Settings, files_in, load_settings
from githarness.setup.workflow_file import UNFINISHED, unfinished_workflows

_GIT_WITH_HOOK_RUN = (2, 36)
_REQUEST_SECONDS = 120
_PURPOSE = "This is a connection test."
_PONG = '{"ok": true}'
_INSTALL = {"pre-commit": "githarness install", "pre-push": "githarness install --pre-push"}


class Diagnosis(NamedTuple):
    topic: str
    state: Literal["ok", "note", "broken"]
    text: str


class _Pong(BaseModel):
    ok: bool


def diagnose(*, offline: bool) -> Iterator[Diagnosis]:
    repository = settings = None
    try:
        repository = Repository.find()
        yield Diagnosis("git", "ok", f"version {repository.git_version()}, in {repository.root}")
    except UsageError as problem:
        yield Diagnosis("git", "broken", str(problem))
    try:
        settings = load_settings(files_in(repository.root if repository else Path.cwd()))
        yield Diagnosis("settings", "ok", "Valid. `githarness config` lists them.")
        if parts := skipped_parts():
            yield Diagnosis("settings", "note", f"GITHARNESS_SKIP leaves out: {', '.join(sorted(parts))}.")
    except UsageError as problem:
        yield Diagnosis("settings", "broken", str(problem))
    needs_model = False
    if repository:
        try:
            needs_model = load_policy(selectors.staged(repository)).policy.review.require_model
        except UsageError as problem:
            yield Diagnosis("review", "broken", str(problem))
    if settings:
        yield from _models(settings, offline, needs_model)
    if repository:
        for name in unfinished_workflows(repository.root):
            yield Diagnosis("workflow", "broken", f"{name}: {UNFINISHED}")
        try:
            yield from _hooks(repository, settings)
            yield from _lfs(repository)
        except UsageError as problem:
            yield Diagnosis("hook", "broken", str(problem))


def _hooks(repository: Repository, settings: Settings | None) -> Iterator[Diagnosis]:
    for hook in _INSTALL:
        if hook == "pre-push" and not _is_wanted(repository, hook):
            yield Diagnosis("hook", "note", f"Pushes are not judged. `{_INSTALL[hook]}` adds that.")
            continue
        yield _hook(repository, hook)
        is_listed = hook == "pre-push" and managers.framework_lists(repository.root, hook)
        if is_listed and not installation.has_own_push_hook(repository):
            text = "pre-commit calls no hook for commits that tracking refs have, even stale ones."
            yield Diagnosis("hook", "note", f"{text} `{_INSTALL[hook]}` adds a hook that sees every push.")
        key = hook.replace("-", "_")
        if settings and not getattr(settings.hooks, key):
            origin = settings.origin(f"hooks.{key}")
            yield Diagnosis("hook", "broken", f"{origin} turns the review off. Set `hooks.{key}` to true.")


def _lfs(repository: Repository) -> Iterator[Diagnosis]:
    if not lfs.has_content(repository):
        return
    script = repository.git_path("hooks") / "pre-push"
    is_uploaded = os.access(script, os.X_OK) and (
        installation.is_installed(repository, "pre-push")
        or installation.calls_githarness(script, "pre-push")
        or scripts.contains(script, "lfs pre-push")
        or managers.is_lefthook_hook(script)
        or not installation.owes_lfs_upload(repository)
    )
    if not lfs.is_available(repository):
        yield Diagnosis("lfs", "broken", "This repository uses Git LFS, and git-lfs is not on PATH.")
    elif is_uploaded:
        yield Diagnosis("lfs", "ok", "The pre-push hook uploads the files in Git LFS.")
    else:
        remedy = f'Run `{_INSTALL["pre-push"]}`, or add `git lfs pre-push "$@"` to {script}.'
        yield Diagnosis("lfs", "broken", f"A push sends Git LFS pointers without their files. {remedy}")


def _is_wanted(repository: Repository, hook: str) -> bool:
    """Whether the hook was ever set up, even if git no longer runs it."""
    files = (repository.common_dir / "hooks" / hook, repository.git_path("hooks") / hook)
    return (
        installation.is_installed(repository, hook)
        or any(scripts.reviews(file) or installation.calls_githarness(file, hook) for file in files)
        or managers.framework_lists(repository.root, hook)
        or managers.lefthook_lists(repository.root, hook)
    )


def _models(settings: Settings, offline: bool, needs_model: bool) -> Iterator[Diagnosis]:
    try:
        route = choose_route(settings, "supervise")
    except NoModel as problem:
        was_chosen = settings.own_models.provider or settings.own_models.base_url
        state: Literal["note", "broken"] = "broken" if was_chosen or needs_model else "note"
        offer = "" if was_chosen else " `githarness init` helps you choose."
        yield Diagnosis("model", state, f"{problem}{offer} Until then, only the built-in checks run.")
    except UsageError as problem:
        yield Diagnosis("model", "broken", str(problem))
    else:
        for topic, model in (("model", route.primary), ("fallback", route.fallback)):
            if model and offline:
                yield Diagnosis(topic, "note", f"{model.label} is set up, but was not tried (--offline).")
            elif model:
                yield _try_model(topic, model, settings)


def _try_model(topic: str, model: Model, settings: Settings) -> Diagnosis:
    started = time.monotonic()
    try:
        with Client(
            Route(model), Budget(settings.cost, settings.review.deadline or _REQUEST_SECONDS)
        ) as client:
            _check_room(client, settings)
            state, how = _converse(client, settings)
    except (ModelError, UsageError) as problem:
        return Diagnosis(topic, "broken", str(problem))
    return Diagnosis(topic, state, f"{model.label} answered in {time.monotonic() - started:.1f} s, {how}.")


def _check_room(client: Client, settings: Settings) -> None:
    """A window that holds the test's few words may still be too small for a review's shortest prompts."""
    from githarness.prompt_library import load_prompt
    from githarness.review.batch_plan import LEAST_CODE_TOKENS

    prompts = (load_prompt(name, lambda _: None) for name in ("critique_single_call", "reflection"))
    needed = max(map(estimate_tokens, prompts)) + LEAST_CODE_TOKENS
    capacity = min(client.prompt_capacity("standard"), settings.context.max_tokens)
    if capacity < needed:
        raise TooLarge(
            f"A request may hold {capacity:,} tokens, and a review needs {needed:,}. "
            "Raise the server's context size, `models.context_window` or `context.max_tokens`."
        )


def _converse(client: Client, settings: Settings) -> tuple[Literal["ok", "note"], str]:
    """Go through a review's requests, with its mode and its tools, but with nothing from the repository."""
    from githarness.tools.read_tools import READ_TOOLS
    from githarness.tools.toolbox import Toolbox

    mode = settings.review.mode or "think"
    if client.prompt_capacity(mode) == client.prompt_capacity("standard"):
        mode = "standard"  # the window has no room for reasoning
    if not settings.review.max_rounds:
        client.ask("doctor", _PURPOSE, f"Reply with {_PONG}.", _Pong, mode=mode)
        return "ok", f"in the mode {mode}, without tools"
    tools = Toolbox[Any](None, READ_TOOLS).offered  # described, and never carried out
    messages = opening_messages(
        _PURPOSE, f"Call the tool list_files. When you have its result, reply with {_PONG}."
    )
    first = client.complete("doctor", messages, mode, tools)
    if not first.get("tool_calls"):
        client.conclude("doctor", messages, _Pong, mode=mode, draft=text_of(first))
        return (
            "note",
            "but did not call the tool that it was asked to, so its reviews may see only the change",
        )
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": "README.md"} for call in first["tool_calls"]
    ]
    results[-1]["content"] += f"\n\n[No more tool calls. Reply with {_PONG}.]"
    client.conclude("doctor", [*messages, first, *results], _Pong, mode=mode, tools=tools)
    return "ok", f"with a tool call in the mode {mode}"


def _hook(repository: Repository, hook: str) -> Diagnosis:
    script = repository.git_path("hooks") / hook
    if installation.calls_githarness(script, hook):
        return Diagnosis(
            "hook", "note", f"Your own {script} calls githarness. Not run, as it may change files."
        )
    if not installation.is_installed(repository, hook):
        return Diagnosis("hook", "broken", f"{script} does not run githarness. Run `{_INSTALL[hook]}`.")
    version = tuple(map(int, re.findall(r"\d+", repository.git_version())))
    if version < _GIT_WITH_HOOK_RUN:
        return Diagnosis("hook", "note", "Installed, but not run: that takes git 2.36 or newer.")
    if hook == "pre-push" and not repository.commit("HEAD"):
        return Diagnosis("hook", "note", f"{hook}: installed, but not run: there is no commit to push yet.")
    calls, errors = _probe_hook(repository, hook)
    if calls == 1:
        return Diagnosis("hook", "ok", f"{hook}: git ran it, and it reached githarness.")
    if calls:
        return Diagnosis("hook", "broken", f"{hook} reviews {calls} times. Remove the extra entry.")
    remedy = f"Run `{_INSTALL[hook]}`."
    if managers.is_framework_hook(script) or managers.is_lefthook_hook(script):
        remedy += " If that does not help, check that your hook manager is installed and does not skip it."
    details = "".join(f"\n> {line}" for line in errors.splitlines()[-8:])
    return Diagnosis("hook", "broken", f"git did not reach githarness through {script}. {remedy}{details}")


def _probe_hook(repository: Repository, hook: str) -> tuple[int, str]:
    """Have git run an installed hook without the user's other hooks, which might change files.

    Returns how often githarness was reached, and git's errors.
    """
    script = repository.git_path("hooks") / hook
    scratch = repository.scratch()
    record = scratch.git_path("index").with_name("probe")
    record.touch()
    env = {PROBE_VARIABLE: str(record)}
    is_own = hook == "pre-push" and installation.has_own_push_hook(repository)
    by_prek = managers.prek_runs(repository, hook) and not is_own
    kept = scripts.PREK_PREFIX + hook if by_prek else None
    config = {f"hook.{name}.enabled": "false" for name in configured_hooks(repository, hook) if name != kept}
    arguments = []
    if by_prek or not scripts.is_ours(script):
        # Hook managers take unstaged edits off the disk while they run. In this index there are none.
        stage_tracked_files(scratch)
    if by_prek or managers.is_framework_hook(script):
        others = set(managers.framework_ids(repository.root)) - {scripts.FRAMEWORK_IDS[hook]}
        env["SKIP"] = ",".join([*others, os.environ.get("SKIP", "")])
    if by_prek:
        config["core.hooksPath"] = os.devnull  # a script may be the user's own
    elif managers.is_lefthook_hook(script):
        arguments = [".", "."] if hook == "pre-push" else []
        arguments += ["--command", managers.LEFTHOOK_JOB, "--force", "--no-auto-install"]
    elif managers.is_framework_hook(script):
        legacy = script.with_suffix(".legacy")
        if legacy.exists() and not scripts.is_ours(legacy):
            shutil.copy(script, record.parent)  # away from the user's own hook, which it would call
            config["core.hooksPath"] = str(record.parent)
    errors = ""
    try:
        if hook == "pre-commit" or arguments:
            run_hook(scratch.using(env, config), hook, arguments)
        else:  # the pre-commit framework runs nothing unless git tells it of a ref
            dry_run_push(scratch.using(env, config))
    except GitError as error:
        errors = str(error).removeprefix("git failed: ")
    return record.read_text(encoding="utf-8").split().count(hook), errors
