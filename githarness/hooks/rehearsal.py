"""Having git run a hook for `githarness doctor`, with everything but githarness left out."""

import os
import shutil
from typing import NamedTuple

from githarness.git.repository import GitError, Repository
from githarness.hooks import managers, probe, scripts

# pre-commit runs nothing unless it is told of a ref. This one goes to the repository itself, and is not written.
_DRY_PUSH = [
    *("push", "--dry-run", "--no-signed", "--no-follow-tags", "--recurse-submodules=no"),
    *(".", "+HEAD:refs/heads/githarness-doctor"),
]


class Rehearsal(NamedTuple):
    calls: int
    errors: str


def rehearse(repository: Repository, hook: str) -> Rehearsal:
    """Only for a hook that `is_installed`: any other might change the user's files."""
    script = repository.git_path("hooks") / hook
    scratch = repository.scratch()
    record = scratch.git_path("index").with_name("probe")
    record.touch()
    env = {probe.VARIABLE: str(record)}
    by_prek = managers.prek_runs(repository, hook)
    options = [
        part
        for name in managers.configured_hooks(repository, hook)
        if not (by_prek and name == scripts.PREK_PREFIX + hook)
        for part in ("-c", f"hook.{name}.enabled=false")
    ]
    command = ["hook", "run", hook] if hook == "pre-commit" else _DRY_PUSH
    if by_prek or not scripts.is_ours(script):
        # Hook managers take unstaged edits off the disk while they run. In this index there are none.
        scratch.run("-c", "core.splitIndex=false", "-c", f"core.hooksPath={os.devnull}", "add", "--update")
    if by_prek or managers.is_framework_hook(script):
        others = set(managers.framework_ids(repository.root)) - {scripts.FRAMEWORK_IDS[hook]}
        env["SKIP"] = ",".join([*others, os.environ.get("SKIP", "")])
    if by_prek:
        options += ["-c", f"core.hooksPath={os.devnull}"]  # a script may be the user's own
    elif managers.is_lefthook_hook(script):
        given = [".", "."] if hook == "pre-push" else []
        only_ours = ["--command", managers.LEFTHOOK_JOB, "--force", "--no-auto-install"]
        command = ["hook", "run", hook, "--", *given, *only_ours]
    elif managers.is_framework_hook(script):
        legacy = script.with_suffix(".legacy")
        if legacy.exists() and not scripts.is_ours(legacy):
            shutil.copy(script, record.parent)  # away from the user's own hook, which it would call
            options += ["-c", f"core.hooksPath={record.parent}"]
    errors = ""
    try:
        scratch.run(*options, *command, env=env)
    except GitError as error:
        errors = str(error).removeprefix("git failed: ")
    return Rehearsal(record.read_text(encoding="utf-8").split().count(hook), errors)
