"""Git's configuration of hooks, and having git run one."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from githarness.git.repository import Repository


def hooks_paths(repository: Repository) -> list[str]:
    """Every value of `core.hooksPath`. The last one applies."""
    return repository.text("config", "--type=path", "--get-all", "core.hooksPath", ok=(0, 1)).splitlines()


def configured_hooks(repository: Repository, hook: str) -> list[str]:
    """The names of the hooks that git 2.54 and later take from configuration. Older versions have none."""
    listed = repository.text("hook", "list", hook, ok=(0, 1, 129)).splitlines()
    return [name for name in listed if name != "hook from hookdir" and "\t" not in name]


def list_config(repository: Repository) -> str:
    """One `key=value` a line."""
    return repository.text("config", "--list")


def set_config(repository: Repository, file: Path, values: Mapping[str, str]) -> None:
    for key, value in values.items():
        repository.run("config", "--file", str(file), key, value)


def remove_include(repository: Repository, path: str) -> None:
    repository.run("config", "--local", "--unset-all", "include.path", f"^{path}$", ok=(0, 5))


def include_last(repository: Repository, path: str) -> None:
    """Include a file at the very end of the clone's configuration, where it outranks the rest."""
    remove_include(repository, path)
    # `git config --add` would join an earlier [include] section, which a later [core] outranks.
    config = repository.common_dir / "config"
    gap = b"" if config.read_bytes().endswith(b"\n") else b"\n"
    with config.open("ab") as stream:
        stream.write(gap + f"[include]\n\tpath = {path}\n".encode())


def run_hook(repository: Repository, hook: str, arguments: Sequence[str] = ()) -> None:
    """This needs git 2.36."""
    repository.run("hook", "run", hook, "--", *arguments)


def refs_of_push(repository: Repository, arguments: Sequence[str]) -> list[tuple[str, str]]:
    """Each local and remote ref that `git push` with these arguments would move."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options = (
        "--dry-run",
        "--porcelain",
        "--no-quiet",
        "--no-verify",
        "--no-signed",
        "--no-recurse-submodules",
    )
    listing = repository.text("push", *arguments[:end], *options, *arguments[end:], ok=(0, 1))
    moves = (line.split("\t")[1] for line in listing.splitlines() if line[:2] in (" \t", "+\t", "*\t"))
    return [move.rpartition(":")[::2] for move in moves]


def dry_run_push(repository: Repository) -> None:
    """Have git call the pre-push hook for HEAD. The push goes to the repository itself and writes nothing."""
    options = ("--dry-run", "--no-signed", "--no-follow-tags", "--recurse-submodules=no")
    repository.run("push", *options, ".", "+HEAD:refs/heads/githarness-doctor")
