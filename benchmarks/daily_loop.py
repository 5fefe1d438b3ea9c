"""How long the hooks keep a person waiting, on a real project's commits, when the model is slow."""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import click
from running import execute, isolate, table
from staging import git

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.model import Request, ScriptedModel


def _finding_on_first_added_line(request: Request, seconds: float) -> dict:
    time.sleep(seconds)
    path = None
    for line in request.body["messages"][-1]["content"].split("\n"):
        number, plus, code = line.partition("+")
        if line.startswith("## "):
            path = line.split()[1]
        elif path and plus and number.isdigit() and len(code.strip()) > 20:
            claim = {"path": path, "line": int(number), "quote": code, "severity": "minor"}
            return {"findings": [claim | {"title": f"Defect at line {number}", "scenario": "It goes wrong."}]}
    return {"findings": []}


def _measure(clone: Path, count: int, model: ScriptedModel, scratch: Path) -> list[str]:
    folder, remote = scratch / "project", scratch / "remote.git"
    start, *commits = git(clone, "rev-list", "--first-parent", f"--max-count={count + 1}", "HEAD").split()[
        ::-1
    ]
    git(scratch, "clone", "--quiet", "--shared", "--bare", clone, remote)
    for ref in git(remote, "for-each-ref", "--format=%(refname)").split():
        git(remote, "update-ref", "-d", ref)
    git(remote, "update-ref", "refs/heads/main", start)
    git(remote, "symbolic-ref", "HEAD", "refs/heads/main")
    git(scratch, "clone", "--quiet", "--shared", remote, folder)
    git(folder, "switch", "--quiet", "--create", "feature")
    variables = {"GITHARNESS_BASE_URL": model.url, "GITHARNESS_API_KEY": "x", "GITHARNESS_MODEL": "scripted"}
    variables["HOME"] = str(scratch)

    def seconds(*command: str) -> float:
        run = execute(list(command), folder, variables)
        if run.exit_code:
            raise click.ClickException(f"{' '.join(command)} exited with {run.exit_code}:\n{run.output}")
        return run.seconds

    seconds("githarness", "install", "--pre-push")
    waits = []
    for commit in commits:
        git(folder, "read-tree", "-u", "--reset", commit)
        waits.append(seconds("git", "commit", "--quiet", "--allow-empty", "--message=Change"))
        seconds("githarness", "findings", "--wait")
    listing, calls = seconds("githarness", "findings"), len(model.sent("critique"))
    twin = shutil.copytree(remote, scratch / "twin.git")
    bare = seconds("git", "push", "--quiet", "--no-verify", str(twin), "feature")
    push = seconds("git", "push", "--quiet", "origin", "feature") - bare
    calls = len(model.sent("critique")) - calls
    seconds("githarness", "findings", "--wait")
    times = (waits[0], statistics.median(waits[1:]), max(waits[1:]), listing, push)
    return [
        f"{len(git(folder, 'ls-files').splitlines()):,}",
        *(f"{each:.2f} s" for each in times),
        str(calls),
    ]


@click.command()
@click.argument("clones", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--commits", default=8, help="How many of each clone's last commits to make again.")
@click.option("--seconds", default=10.0, help="How long the model takes for a call.")
def main(clones: tuple[Path, ...], commits: int, seconds: float) -> None:
    isolate(sys.argv[1:])
    rows = [
        ["Clone", "Files", "First commit", "Later, median", "Slowest", "`findings`", "Push adds", "Its calls"]
    ]
    for clone in clones:
        with ScriptedModel() as model, tempfile.TemporaryDirectory() as scratch:
            model.script["critique"] = lambda request: _finding_on_first_added_line(request, seconds)
            model.script["reflection"] = lambda request, model=model: (
                time.sleep(seconds) or model.keep_all(request)
            )
            model.script |= dict.fromkeys(("test_engineer", "documenter", "optimizer"), "Nothing to do.")
            rows.append([str(clone), *_measure(clone.resolve(), commits, model, Path(scratch))])
    click.echo(table(rows))


if __name__ == "__main__":
    main()
