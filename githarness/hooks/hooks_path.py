"""Installing through `core.hooksPath`, when the hooks folder is tracked, shared or husky's.

This clone gets a private folder whose hooks call the real ones where they are. It is selected by a file
included at the end of the clone's configuration, so it holds when a tool sets core.hooksPath again.
"""

import os
from pathlib import Path

from githarness.errors import UsageError
from githarness.git.hooks import hooks_paths, include_last, remove_include, set_config
from githarness.git.repository import Repository
from githarness.hooks import scripts

_INCLUDE = f"{scripts.FORWARDING_FOLDER}/main.config"
_ALWAYS_FORWARDED = (
    *("pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg", "post-commit", "pre-push"),
    *("applypatch-msg", "pre-applypatch", "post-applypatch", "sendemail-validate"),
    *("pre-rebase", "post-rewrite", "post-checkout", "post-merge", "pre-auto-gc"),
)


def folder(repository: Repository) -> Path:
    return repository.common_dir / scripts.FORWARDING_FOLDER


def original_folder(repository: Repository) -> Path:
    """Where git would look for hooks without githarness."""
    others = [
        value for value in hooks_paths(repository) if not value.endswith(f"/{scripts.FORWARDING_FOLDER}")
    ]
    return repository.root / others[-1] if others else repository.common_dir / "hooks"


def install(repository: Repository, hook: str) -> list[str]:
    private, original = folder(repository), original_folder(repository)
    private.mkdir(exist_ok=True)
    # Other hooks run too often, or change git's behaviour by existing, to forward them just in case.
    present = {path.name for path in original.glob("*-*") if not path.suffix and path.is_file()}
    for name in present.union(_ALWAYS_FORWARDED):
        if not (private / name).exists() or scripts.is_outdated_forwarder(private / name):
            scripts.write(private / name, scripts.hook_script(name, forwards=True, reviews=False))
    notes = scripts.discard(private / hook, hook)
    scripts.write(private / hook, scripts.hook_script(hook, forwards=True))
    _select(repository)
    if repository.git_path("hooks").resolve() != private:
        uninstall(repository, hook)
        raise UsageError(
            "core.hooksPath is set for this worktree or command, which outranks the repository's setting. "
            f"Unset it there, or call `githarness hook {hook}` from {original / hook}."
        )
    return [*notes, f"The hooks in {original} are unchanged and still run first."]


def uninstall(repository: Repository, hook: str) -> list[str]:
    private = folder(repository)
    notes = []
    if scripts.reviews(private / hook):
        notes += [*scripts.discard(private / hook, hook), f"Removed {private / hook}."]
        scripts.write(private / hook, scripts.hook_script(hook, forwards=True, reviews=False))
    if any(scripts.reviews(private / name) for name in scripts.FRAMEWORK_IDS):
        return notes
    remove_include(repository, _INCLUDE)
    for path in list(private.glob("*")):
        if path.suffix == ".config":
            path.unlink()
        elif not path.suffix and scripts.is_ours(path):
            notes += scripts.discard(path, path.name)
    if any(private.glob("*")):
        notes += [f"Files that githarness did not write remain in {private}."] if notes else []
    elif private.is_dir():
        private.rmdir()
    return notes


def _select(repository: Repository) -> None:
    private, common = folder(repository), repository.common_dir
    main, linked = private / "main.config", private / "linked.config"
    # A relative path survives moving the clone. Linked worktrees need the full one, as they do for git.
    main_root = common.parent if repository.git_dir != common else repository.root
    relative = Path(os.path.relpath(private, main_root))
    hooks_path = relative if relative.parent.name else private
    for_worktrees = {"includeIf.gitdir:**/worktrees/*.path": linked.name}
    set_config(repository, main, {"core.hooksPath": hooks_path.as_posix(), **for_worktrees})
    set_config(repository, linked, {"core.hooksPath": private.as_posix()})
    include_last(repository, _INCLUDE)
