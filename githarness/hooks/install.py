"""Choosing how git reaches githarness in a repository, so that it runs once and other hooks still run."""

from pathlib import Path

from githarness.git.repository import Repository
from githarness.hooks import git_hooks_dir as plain
from githarness.hooks import hooks_path as forwarding
from githarness.hooks import managers, scripts


def install(repository: Repository, hook: str) -> list[str]:
    """Returns what was done, in sentences."""
    root, own = repository.root, repository.common_dir / "hooks"
    original = forwarding.original_folder(repository)
    script = original / hook
    notes = []
    if (lefthook := managers.lefthook_file(root)) and not managers.lefthook_lists(root, hook):
        notes += managers.add_to_lefthook(root, lefthook, hook)
    scripts.write_launcher(repository)

    if lefthook and managers.is_lefthook_hook(script):
        return [*notes, f"lefthook runs githarness at {hook}."]
    if managers.is_framework_hook(script) and managers.framework_lists(root, hook):
        return [*notes, f"pre-commit runs githarness at {hook}."]
    if managers.prek_runs(repository, hook):
        return [*notes, f"prek runs githarness at {hook}."]
    if calls_githarness(script, hook):
        return [*notes, f"Your own hook, {script}, already calls githarness."]

    if original.resolve() != own or (root / ".husky").is_dir():
        notes += plain.uninstall(own, hook) + forwarding.install(repository, hook)
        slot = forwarding.folder(repository) / hook
    else:
        # The framework calls `HOOK.legacy` first, and leaves it alone when it is installed again.
        slot = own / (f"{hook}.legacy" if managers.is_framework_hook(script) else hook)
        notes += forwarding.uninstall(repository, hook) + plain.install(slot, hook)
    return [f"Installed the {hook} hook as {slot}.", *notes]


def uninstall(repository: Repository, hook: str) -> list[str]:
    notes = [
        *plain.uninstall(repository.common_dir / "hooks", hook),
        *forwarding.uninstall(repository, hook),
        *managers.remove_entries(repository.root, hook),
    ]
    if calls_githarness(script := forwarding.original_folder(repository) / hook, hook):
        notes.append(f"Your own hook, {script}, calls githarness. Delete that line to stop the review.")
    if not any(is_installed(repository, name) for name in scripts.FRAMEWORK_IDS):
        scripts.launcher(repository).unlink(missing_ok=True)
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


def calls_githarness(script: Path, hook: str) -> bool:
    """Whether this is a hook of the user's own that runs the review."""
    if not script.is_file() or scripts.is_ours(script):
        return False
    call = f"githarness hook {hook}".encode()
    return any(call in line.partition(b"#")[0] for line in script.read_bytes().splitlines())
