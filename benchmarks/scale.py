"""githarness alone: what it costs to start, to review again, and to work in a very large repository.

python benchmarks/scale.py [--files N] [--runs N]
"""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

import click
import generated
from running import Run, import_seconds, isolate, review, start, table
from staging import Staged, git
from tools import GITHARNESS, Tool

SMALL = 100
NO_MODEL = replace(GITHARNESS, command=(*GITHARNESS.command, "--no-model"))
INSTALL = replace(GITHARNESS, command=(GITHARNESS.command[0], "install", "--pre-push"))
COMMIT = replace(
    GITHARNESS,
    name="The hook",
    command=("git", "commit", "--quiet", "--message", "Change"),
    variables=GITHARNESS.variables | {"GITHARNESS_HOOKS_WAIT": "600"},
)
PUSH = replace(
    GITHARNESS,
    name="The push hook",
    command=("git", "push", "--quiet", "--force", "origin", "HEAD:main"),
    variables=GITHARNESS.variables | {"GITHARNESS_SKIP": "agents"},
)
FULL_PUSH = replace(PUSH, variables=GITHARNESS.variables)
BARE_PUSH = replace(PUSH, command=(*PUSH.command, "--no-verify"))
MOST_PUSH_OVERHEAD = 1.5


def without_calls(label: str, run: Run) -> Run:
    if run.exit_code or run.calls:
        raise click.ClickException(
            f"{label}: exit {run.exit_code}, {len(run.calls)} model calls.\n{run.output}"
        )
    return run


def committed(staged: Staged, *, cold: bool) -> Run:
    run = review(COMMIT, staged, cold=cold)
    git(staged.folder, "reset", "--quiet", "--soft", "HEAD^")
    return run


def one_round(small: Staged, large: Staged) -> Iterator[tuple[str, Run]]:
    """In this order: each "again" finds the state that the run before it left."""
    for size, staged in (("small", small), ("large", large)):
        yield f"First run, {size}", review(GITHARNESS, staged)
        yield f"Same change again, {size}", review(GITHARNESS, staged, cold=False)
        yield f"`--no-model`, {size}", without_calls("--no-model", start(NO_MODEL, staged))
    yield "`git commit` with the hook, small", committed(small, cold=True)
    yield "`git commit` again, small", committed(small, cold=False)


def timings(small: Staged, large: Staged, runs: int) -> str:
    without_calls("install", start(INSTALL, small))
    list(one_round(small, large))  # warms the file system's cache
    imports, rounds = [], defaultdict(list)
    for _ in range(runs):
        imports.append(import_seconds(small.folder.parent))
        for label, run in one_round(small, large):
            rounds[label].append(run)
    importing = median(imports)
    seconds = {label: median(run.seconds for run in each) for label, each in rounds.items()}
    rows = [["", "Seconds", f"/ `import openai` ({importing:.2f} s)", "Calls", "Prompt tokens"]]
    for label, (run, *_) in rounds.items():
        taken = seconds[label]
        rows.append(
            [label, f"{taken:.2f}", f"{taken / importing:.2f}", str(len(run.calls)), f"{run.tokens:,}"]
        )
    extra = seconds["First run, large"] - seconds["First run, small"]
    return table([*rows, ["First run, large minus small", f"{extra:+.2f}", "", "", ""]])


def memory(small: Staged, large: Staged) -> str:
    rows = [["Peak memory of a first run, MiB", "Largest process", "With children"]]
    for label, staged in (("Small", small), ("Large", large)):
        run = review(GITHARNESS, staged, memory=True)
        rows.append([label, f"{run.largest_mib:.0f}", f"{run.together_mib:.0f}"])
    return table(rows)


def pushed(tool: Tool, staged: Staged, *, cold: bool = False) -> Run:
    """Pushes the last commit to a remote that has its parent."""
    git(staged.folder, "push", "--quiet", "--force", "--no-verify", "origin", "HEAD^:refs/heads/main")
    run = start(tool, staged, cold=cold)
    if run.exit_code or (tool is not BARE_PUSH and "reviewed" not in run.output):
        raise click.ClickException(f"The push was not reviewed.\n{run.output}")
    return run


def push_round(staged: Staged) -> Iterator[tuple[str, Run]]:
    """The commit leaves its review in the cache and there are no gates, so the push waits for neither."""
    folder = staged.folder
    review(COMMIT, staged)
    yield "`git push --no-verify`", pushed(BARE_PUSH, staged)
    yield "`git push`, reviewed at its commit", without_calls("git push", pushed(PUSH, staged))
    (folder / "README.md").write_text("The shop adds up the rows of each order.\n")
    git(folder, "add", "README.md")
    docs = Staged(folder)
    yield "One line of docs: `git commit`", start(COMMIT, docs)
    yield "One line of docs: `git push` after that", without_calls("docs", pushed(FULL_PUSH, docs))
    yield "One line of docs: `git push`, nothing cached", pushed(FULL_PUSH, docs, cold=True)
    git(folder, "rm", "--quiet", "README.md")
    git(folder, "reset", "--quiet", "--soft", "HEAD~2")


def pushes(label: str, staged: Staged, runs: int) -> str:
    remote = staged.folder.with_suffix(".git")
    git(staged.folder, "clone", "--quiet", "--bare", ".", remote)
    git(staged.folder, "remote", "add", "origin", remote)
    without_calls("install", start(INSTALL, staged))
    rounds = defaultdict(list)
    for _ in range(runs):
        for name, run in push_round(staged):
            rounds[name].append(run)
    seconds = {name: median(run.seconds for run in each) for name, each in rounds.items()}
    rows = [[name, f"{seconds[name]:.2f}", str(len(each[0].calls))] for name, each in rounds.items()]
    bare, hooked, *_ = seconds.values()
    overhead = [f"The hook's own overhead (limit {MOST_PUSH_OVERHEAD} s)", f"{hooked - bare:.2f}", ""]
    return table([[f"Pushing, {label}", "Seconds", "Calls"], *rows, overhead])


def one_line_edited(folder: Path) -> str:
    generated.repository(folder, SMALL)
    wide = generated.wide_change(folder, edited=False)
    first = review(GITHARNESS, wide)
    second = review(GITHARNESS, generated.wide_change(folder, edited=True), cold=False)
    if not any("= 2 * row" in call.prompt for call in second.calls):
        raise click.ClickException(f"The edited line was not sent to the model.\n{second.output}")
    rows = [[wide.size, "Calls", "Prompt tokens", "Share of the first run's"]]
    for label, run in (("First run", first), ("One line edited", second)):
        rows.append([label, str(len(run.calls)), f"{run.tokens:,}", f"{run.tokens / first.tokens:.1%}"])
    return table(rows)


@click.command()
@click.option(
    "--files", default=50_000, show_default=True, type=click.IntRange(SMALL), help="In the large repository."
)
@click.option("--runs", default=5, show_default=True, type=click.IntRange(1), help="Runs per median.")
def main(files: int, runs: int) -> None:
    """Review the same typical commit in a small and in a large generated repository."""
    isolate(sys.argv[1:])
    with tempfile.TemporaryDirectory(prefix="githarness-scale-") as scratch:
        click.echo(f"Generating {files:,} files", err=True)
        generated.repository(Path(scratch, "small"), SMALL)
        generated.repository(Path(scratch, "large"), files)
        small, large = (generated.typical_change(Path(scratch, name)) for name in ("small", "large"))
        click.echo(f"Small is {SMALL} source files and large is {files:,}. The commit: {small.size}.\n")
        click.echo(f"{timings(small, large, runs)}\n")
        click.echo(f"{memory(small, large)}\n")
        for label, staged in (("small", small), ("large", large)):
            click.echo(f"{pushes(label, staged, runs)}\n")
        click.echo(one_line_edited(Path(scratch, "wide")))


if __name__ == "__main__":
    main()
