"""The shell scripts that lead from git to githarness. Only the launcher holds this machine's paths."""

import os
import shlex
import sys
from pathlib import Path

import githarness
from githarness.git.repository import Repository
from githarness.hooks import environment
from githarness.resources import templates
from githarness.state.store import write_atomically

FRAMEWORK_IDS = {"pre-commit": "githarness-review", "pre-push": "githarness-pipeline"}
KEPT_SUFFIX = ".before-githarness"
FORWARDING_FOLDER = "githarness-hooks"
PREK_PREFIX = "prek-managed-"
_LAUNCHER = "githarness-launcher"
_MARK = "Written by `githarness install`."


def command(hook: str, *, is_optional: bool = False) -> str:
    """One line of sh that is the same on every machine, and so may be committed.

    With `is_optional`, it lets through those who never installed githarness, such as a colleague or a CI job.
    """
    from_path = f'githarness hook {hook} "$@"'
    if is_optional:
        from_path = (
            f"if command -v githarness >/dev/null; then {from_path}; "
            "else echo Not reviewed, since githarness is not installed here. >&2; fi"
        )
    return (
        f'launcher="$(git rev-parse --git-common-dir)/{_LAUNCHER}"; if [ -f "$launcher" ]; '
        f'then sh "$launcher" {hook} "$@"; else {from_path}; fi'
    )


def hook_script(hook: str, *, forwards: bool = False, reviews: bool = True, older: bool = False) -> str:
    """With `older`, the script as the first release wrote it, which `discard` must still recognise."""
    template = templates().get_template("hooks/hook.sh.j2")
    return template.render(
        hook=hook,
        forwards=forwards,
        reviews=reviews,
        reads_input=hook == "pre-push",
        defers=hook != "pre-push" or older,
        uploads_lfs=hook == "pre-push" and not older,
        command=command(hook),
        framework_id=FRAMEWORK_IDS.get(hook),
        prek=PREK_PREFIX + hook,
        older=older,
        wrapped=list(FRAMEWORK_IDS),
        mark=_MARK,
        kept=KEPT_SUFFIX,
        folder=FORWARDING_FOLDER,
        probe=environment.PROBE_VARIABLE,
    )


def launcher(repository: Repository) -> Path:
    return repository.common_dir / _LAUNCHER


def write_launcher(repository: Repository) -> None:
    paths = {"python": sys.executable, "package": githarness.__file__}
    quoted = {name: shlex.quote(Path(path).as_posix()) for name, path in paths.items()}
    write(launcher(repository), templates().get_template("hooks/launcher.sh.j2").render(quoted))


def write(path: Path, script: str) -> None:
    """Replace `path` in one step, and never write through a link."""
    write_atomically(path, os.fsencode(script), 0o755)


def contains(path: Path, text: str) -> bool:
    return path.is_file() and text.encode() in path.read_bytes()


def is_ours(path: Path) -> bool:
    return contains(path, _MARK)


def reviews(path: Path) -> bool:
    return is_ours(path) and contains(path, _LAUNCHER)


def is_outdated_forwarder(path: Path) -> bool:
    return os.fsdecode(path.read_bytes()) == hook_script(path.name, forwards=True, reviews=False, older=True)


def discard(path: Path, hook: str) -> list[str]:
    """Delete a script of ours. One that somebody edited is set aside instead."""
    written = (
        hook_script(hook, forwards=forwards, reviews=is_reviewing, older=older)
        for forwards, is_reviewing in ((True, False), (True, True), (False, True))
        for older in (False, True)
    )
    if os.fsdecode(path.read_bytes()) not in written:
        return [set_aside(path)]
    path.unlink()
    return []


def set_aside(path: Path) -> str:
    saved = path.with_name(f"{path.name}.saved-{os.urandom(4).hex()}")
    path.rename(saved)
    return f"Kept a different {path.name} as {saved}. It no longer runs."
