"""How often a forgotten caller is flagged with no model, or shown to the model.

python benchmarks/callers.py CASES.jsonl CLONES_DIR [--only TEXT]

A case names a `repo` and a `commit`, the file to `leave_out` of it, and the `line` there of the stale call.
"""

import json
import os
import re
import statistics
import tempfile
from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import Any

import click
from git.cmd import Git

from githarness.git.change import Change
from githarness.git.repository import Repository
from githarness.pipeline.checks import code_checks
from githarness.pipeline.dry_run import preview
from githarness.pipeline.job import Job
from githarness.text import escape_for_log


def incomplete_change(repository: Repository, commit: str, leave_out: str) -> Change:
    scratch, parent = repository.scratch(), repository.text("rev-parse", f"{commit}^")
    scratch.run("read-tree", commit)
    scratch.run(
        "update-index", "-z", "--index-info", stdin=scratch.run("ls-tree", "-z", parent, "--", leave_out)
    )
    return Change(scratch, parent, scratch.text("write-tree"), "commit", parent)


def measure(repository: Repository, case: dict[str, Any]) -> tuple[bool, bool, int]:
    """Whether the call was flagged, whether it was sent, and the tokens of all prompts."""
    path, line = case["leave_out"], case["line"]
    job = Job.of(incomplete_change(repository, case["commit"], path))
    flagged = any(
        (each.rule, each.path, each.line) == ("broken-reference", path, line)
        for each in code_checks(job).findings
    )
    planned = preview(job)
    sections = (section for request in planned.requests for section in re.split(r"(?m)^#+ ", request.text))
    sent = any(path in section.partition("\n")[0] and f"\n{line} " in section for section in sections)
    return flagged, sent, planned.input_tokens


def find_clone(clones: Path, name: str) -> Path:
    flat = name.replace("/", "+")
    for folder in (f"{flat}/repo", flat, name, name.partition("/")[2]):
        if (clones / folder).is_dir():
            return (clones / folder).resolve()
    raise click.ClickException(f"There is no clone of {name}. Put one at {clones / name}.")


def summary(tally: Counter[str]) -> str:
    shares = (
        f"{key} {tally[key]} ({tally[key] / (tally['cases'] or 1):.0%})"
        for key in ("flagged", "sent", "either")
    )
    return f"{tally['cases']} cases: {', '.join(shares)}"


@click.command()
@click.argument("cases", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("clones", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", default="", help="Only repositories whose name holds this text.")
def main(cases: Path, clones: Path, only: str) -> None:
    """Review each commit without one of its files. Nothing is checked out, and no model is called."""
    os.environ.update(
        GITHARNESS_BASE_URL="http://127.0.0.1:9/v1", GITHARNESS_MODEL="none", GITHARNESS_API_KEY="none"
    )
    listed = [json.loads(line) for line in cases.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    total: Counter[str] = Counter()
    tokens = []
    for name, group in groupby((each for each in listed if only in each["repo"]), lambda each: each["repo"]):
        tally: Counter[str] = Counter()
        with tempfile.TemporaryDirectory(prefix="githarness-callers-", ignore_cleanup_errors=True) as folder:
            Git().clone("--quiet", "--shared", "--no-checkout", "--", find_clone(clones, name), folder)
            repository = Repository.find(Path(folder))
            for case in group:
                flagged, sent, used = measure(repository, case)
                tally.update(cases=1, flagged=int(flagged), sent=int(sent), either=int(flagged or sent))
                tokens.append(used)
                if not flagged:
                    place = f"{case['commit'][:10]} {case['symbol']} {case['leave_out']}:{case['line']}"
                    click.echo(escape_for_log(f"  {'sent' if sent else 'MISSED'} {place}"))
        click.echo(f"{name}: {summary(tally)}")
        total += tally
    click.echo(f"Total: {summary(total)}; median prompt {statistics.median(tokens or [0]):,.0f} tokens")


if __name__ == "__main__":
    main()
