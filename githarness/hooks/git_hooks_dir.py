"""A hook in the repository's own hooks folder, wrapped around the one that was there."""

import os
from pathlib import Path

from githarness.hooks import scripts

# Where the pre-commit framework and lefthook move a hook that they find in their way.
_RENAMINGS = ("", ".legacy", ".old")


def install(slot: Path, hook: str) -> list[str]:
    notes = []
    earlier = _kept(slot.parent) / hook
    slot.parent.mkdir(exist_ok=True)
    if scripts.is_ours(slot):
        notes += scripts.discard(slot, hook)
    elif os.path.lexists(slot):
        earlier.parent.mkdir(exist_ok=True)
        if _is_neighbour_link(earlier):
            earlier.unlink()
        elif os.path.lexists(earlier):
            notes.append(scripts.set_aside(earlier))
        slot.rename(earlier)
        notes.append(f"Your existing hook still runs first, from {earlier}.")
    scripts.write(slot, scripts.hook_script(hook))
    return notes


def uninstall(folder: Path, hook: str) -> list[str]:
    notes = []
    earlier = _kept(folder) / hook
    ours = [slot for suffix in _RENAMINGS if scripts.is_ours(slot := folder / f"{hook}{suffix}")]
    for slot in ours:
        notes += [*scripts.discard(slot, hook), f"Removed {slot}."]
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


def _kept(folder: Path) -> Path:
    # As deep as the hooks folder, so that relative links and `../..` lead to the same places.
    return folder.with_name(folder.name + scripts.KEPT_SUFFIX)


def _is_neighbour_link(path: Path) -> bool:
    return path.is_symlink() and path.readlink() == Path("../hooks", path.name)


def _empty_into(folder: Path) -> None:
    """Hand back whatever the earlier hook wrote beside itself."""
    kept = _kept(folder)
    for path in list(kept.iterdir()):
        if _is_neighbour_link(path):
            path.unlink()
        elif not os.path.lexists(folder / path.name):
            path.rename(folder / path.name)
    if not any(kept.iterdir()):
        kept.rmdir()
