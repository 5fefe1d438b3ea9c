"""How often the search finds a file that a commit changed, given its message; and what the cache saves.

python benchmarks/search.py CLONE... [--commits N] [--semantic]
"""

import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import click

from githarness.agents.briefing import write_briefing
from githarness.git import selectors
from githarness.git.change import Change
from githarness.git.repository import Repository
from githarness.search import Search
from githarness.settings import ContextSettings, Settings
from githarness.text import decode, escape_for_log

_BUMP = re.compile(
    r"(?i)\bbump|^(\w+(\(.*\))?: )?(prepare|release|start|version)\b.*\d\.\d|^v?\d+\.\d+\S*$"
    r"|\(deps(-dev)?\)|pre-commit autoupdate|^update (dev )?dependenc|^(update )?release (notes|version)"
)
_CHANGELOG = re.compile(r"(?i)(^|/)(change(s|log)|history|news|release[-_]?notes)(\.(md|rst|txt))?$")
_TRAILER = re.compile(r"(?im)^[\w-]+-by: .*$")


class Case(NamedTuple):
    parent: str
    message: str
    changed: set[str]


def cases(repository: Repository) -> Iterator[Case]:
    for commit in repository.text("rev-list", "--no-merges", "--min-parents=1", "HEAD").split():
        message = _TRAILER.sub("", decode(repository.blob(commit).partition(b"\n\n")[2])).strip()
        change = selectors.revision(repository, commit)
        changed = {
            file.old.path for file in change.files if file.old and not _CHANGELOG.search(file.old.path)
        }
        if changed and not _BUMP.search(message.partition("\n")[0]):
            yield Case(change.base, message, changed)


def search_at(folder: Path, commit: str, semantic: bool) -> Search:
    change = Change(Repository.find(folder), commit, commit, "commit", commit)
    return Search(change, commit, lambda _: True, Settings(context=ContextSettings(semantic=semantic)))


def briefing_seconds(folder: Path, case: Case, semantic: bool) -> float:
    started = time.perf_counter()
    search = search_at(folder, case.parent, semantic)
    write_briefing(folder / "briefing", case.message, search, files=[], docs=[], tokens=20_000, max_files=20)
    return time.perf_counter() - started


def measure(folder: Path, commits: int, semantic: bool, misses: bool) -> list[int | None]:
    """The best rank of a changed file, for each commit."""
    repository = Repository.find(folder)
    chosen = list(islice(cases(repository), commits))
    if len(chosen) < 2:
        raise click.ClickException("This clone has fewer than two usable commits.")
    shutil.rmtree(repository.state_dir, ignore_errors=True)
    first, second = (briefing_seconds(folder, case, semantic) for case in chosen[:2])
    click.echo(f"  first briefing {first:.2f} s, second {second:.2f} s ({second / first:.0%})")
    ranks = []
    for case in chosen:
        hits = search_at(folder, case.parent, semantic).find(case.message)
        ranks.append(
            next((rank for rank, hit in enumerate(hits, 1) if hit.version.path in case.changed), None)
        )
        if misses and ranks[-1] is None:
            click.echo(
                escape_for_log(f"  missed: {case.message.splitlines()[:1]} {sorted(case.changed)[:3]}")
            )
    return ranks


def summary(ranks: list[int | None]) -> str:
    found = {top: sum(rank <= top for rank in ranks if rank) for top in (1, 3, 10)}
    shares = ", ".join(f"top {top}: {hits} ({hits / len(ranks):.0%})" for top, hits in found.items())
    return f"{len(ranks)} commits, {shares}"


@click.command()
@click.argument(
    "clones", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--commits", default=40, show_default=True, type=click.IntRange(2), help="Commits per clone.")
@click.option("--semantic", is_flag=True, help="Use embeddings too. Needs the `semantic` extra.")
@click.option("--misses", is_flag=True, help="List the commits whose files were not found.")
def main(clones: tuple[Path, ...], commits: int, semantic: bool, misses: bool) -> None:
    """Search the parent of each recent commit for that commit's message."""
    from git.cmd import Git
    from git.exc import GitCommandError

    total = []
    for clone in clones:
        click.echo(clone)
        with tempfile.TemporaryDirectory(prefix="githarness-search-", ignore_cleanup_errors=True) as folder:
            try:
                Git().clone("--quiet", "--shared", "--no-checkout", "--", clone.resolve(), folder)
            except GitCommandError:
                raise click.ClickException(f"{clone} is not the top folder of a git clone.") from None
            ranks = measure(Path(folder), commits, semantic, misses)
        click.echo(f"  {summary(ranks)}")
        total += ranks
    click.echo(f"Total: {summary(total)}")


if __name__ == "__main__":
    main()
