"""Installing and removing a hook, so that githarness runs once and the other hooks still run."""

import os
from pathlib import Path

from githarness.git import lfs
from githarness.git.repository import Repository
from githarness.hooks import hooks_path, managers, scripts

# Where the pre-commit framework and lefthook move a hook that they find in their way.
_RENAMINGS = ("", ".legacy", ".old")


def install(repository: Repository, hook: str) -> list[str]:
    """Use the repository's hook manager if it has one, else write a hook. Returns what was done."""
    root, own = repository.root, repository.common_dir / "hooks"
    original = hooks_path.original_folder(repository)
    script = original / hook
    notes = []
    if (lefthook := managers.lefthook_file(root)) and not managers.lefthook_lists(root, hook):
        notes += managers.add_to_lefthook(root, lefthook, hook)
    scripts.write_launcher(repository)

    if lefthook and managers.is_lefthook_hook(script):
        return [*notes, f"lefthook runs githarness at {hook}."]
    # At a push these two go by tracking refs, and call no hook if those have every commit.
    if hook == "pre-commit" and managers.is_framework_hook(script) and managers.framework_lists(root, hook):
        return [*notes, f"pre-commit runs githarness at {hook}."]
    if hook == "pre-commit" and managers.prek_runs(repository, hook):
        return [*notes, f"prek runs githarness at {hook}."]
    if calls_githarness(script, hook):
        return [*notes, f"Your own hook, {script}, already calls githarness."]

    if original.resolve() != own or (root / ".husky").is_dir():
        notes += _uninstall_from_hooks_dir(own, hook) + hooks_path.install(repository, hook)
        target = hooks_path.folder(repository) / hook
    else:
        # The framework calls `HOOK.legacy` first, and leaves it alone when it is installed again.
        target = own / (f"{hook}.legacy" if managers.is_framework_hook(script) else hook)
        notes += hooks_path.uninstall(repository, hook) + _install_in_hooks_dir(target, hook)
    return [f"Installed the {hook} hook as {target}.", *notes]


def uninstall(repository: Repository, hook: str) -> list[str]:
    notes = [
        *_uninstall_from_hooks_dir(repository.common_dir / "hooks", hook),
        *hooks_path.uninstall(repository, hook),
        *managers.remove_entries(repository.root, hook),
    ]
    if calls_githarness(script := hooks_path.original_folder(repository) / hook, hook):
        notes.append(f"Your own hook, {script}, calls githarness. Delete that line to stop the review.")
    if not any(is_installed(repository, name) for name in scripts.FRAMEWORK_IDS):
        scripts.launcher(repository).unlink(missing_ok=True)
    is_free = hook == "pre-push" and not os.path.lexists(repository.git_path("hooks") / hook)
    if notes and is_free and lfs.has_content(repository) and lfs.is_available(repository):
        lfs.install_hooks(repository)
        notes.append("Installed the hooks of Git LFS, whose files githarness's hook uploaded until now.")
    return notes


def is_installed(repository: Repository, hook: str) -> bool:
    """Whether the files say that git's hook leads to githarness."""
    if managers.prek_runs(repository, hook):
        return True
    script = repository.git_path("hooks") / hook
    if managers.is_framework_hook(script):
        legacy = script.with_suffix(".legacy")
        return scripts.reviews(legacy) or managers.framework_lists(repository.root, hook)
    if managers.is_lefthook_hook(script):
        return managers.lefthook_lists(repository.root, hook)
    return scripts.reviews(script)


def has_own_push_hook(repository: Repository) -> bool:
    """Whether git reaches a push hook of ours that reviews even where the framework lists githarness."""
    script = repository.git_path("hooks") / "pre-push"
    own = script.with_suffix(".legacy") if managers.is_framework_hook(script) else script
    defers = scripts.contains(own, scripts.FRAMEWORK_IDS["pre-push"])
    return scripts.reviews(own) and os.access(own, os.X_OK) and not defers


def owes_lfs_upload(repository: Repository) -> bool:
    """Whether Git LFS has files here, and none of the user's push hooks uploads them."""
    if not lfs.has_content(repository):
        return False
    original = hooks_path.original_folder(repository)
    theirs = [original / "pre-push", original / "pre-push.legacy", _earlier_hooks_dir(original) / "pre-push"]
    return not any(os.access(script, os.X_OK) and _calls(script, "lfs pre-push") for script in theirs)


def calls_githarness(script: Path, hook: str) -> bool:
    """Whether this is a hook of the user's own that runs the review."""
    return _calls(script, f"githarness hook {hook}")


def _calls(script: Path, command: str) -> bool:
    if not script.is_file() or scripts.is_ours(script):
        return False
    return any(command.encode() in line.partition(b"#")[0] for line in script.read_bytes().splitlines())


def _install_in_hooks_dir(target: Path, hook: str) -> list[str]:
    """Write the hook into `.git/hooks`, wrapped around the one that was there."""
    notes = []
    earlier = _earlier_hooks_dir(target.parent) / hook
    target.parent.mkdir(exist_ok=True)
    if scripts.is_ours(target):
        notes += scripts.discard(target, hook)
    elif os.path.lexists(target):
        earlier.parent.mkdir(exist_ok=True)
        if _is_neighbour_link(earlier):
            earlier.unlink()
        elif os.path.lexists(earlier):
            notes.append(scripts.set_aside(earlier))
        target.rename(earlier)
        notes.append(f"Your existing hook still runs first, from {earlier}.")
    scripts.write(target, scripts.hook_script(hook))
    return notes


def _uninstall_from_hooks_dir(folder: Path, hook: str) -> list[str]:
    notes = []
    earlier = _earlier_hooks_dir(folder) / hook
    ours = [target for suffix in _RENAMINGS if scripts.is_ours(target := folder / f"{hook}{suffix}")]
    for target in ours:
        notes += [*scripts.discard(target, hook), f"Removed {target}."]
    if os.path.lexists(earlier) and not _is_neighbour_link(earlier):
        home = ours[0] if ours else folder / hook
        if os.path.lexists(home):
            notes.append(f"Another hook has taken {home}, so your earlier one stays in {earlier}.")
        else:
            earlier.rename(home)
            notes.append("Put your earlier hook back.")
    still_wrapped = (folder / f"{name}{suffix}" for name in scripts.FRAMEWORK_IDS for suffix in _RENAMINGS)
    if earlier.parent.is_dir() and not any(map(scripts.is_ours, still_wrapped)):
        _empty_into(folder)
    return notes


def _earlier_hooks_dir(folder: Path) -> Path:
    # It lies beside the hooks folder, so that relative links and `../..` lead to the same places.
    return folder.with_name(folder.name + scripts.KEPT_SUFFIX)


def _is_neighbour_link(path: Path) -> bool:
    return path.is_symlink() and path.readlink() == Path("../hooks", path.name)


def _empty_into(folder: Path) -> None:
    """Move the files that the earlier hook wrote beside itself back into the hooks folder."""
    kept = _earlier_hooks_dir(folder)
    for path in list(kept.iterdir()):
        if _is_neighbour_link(path):
            path.unlink()
        elif not os.path.lexists(folder / path.name):
            path.rename(folder / path.name)
    if not any(kept.iterdir()):
        kept.rmdir()
