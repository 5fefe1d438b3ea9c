"""Time and peak memory of a review through each interface, and of the other commands, at two sizes."""

import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import generated
import psutil
import replies
from running import Run, execute, isolate, table
from scripted import shared_model
from staging import GIT_VARIABLES, git
from tools import MODEL

from tests.support.github import GitHub, Runner
from tests.support.github.app import App
from tests.support.server import running_server


class Size(NamedTuple):
    files: int
    changed: int
    past_runs: int


_SIZES = (Size(300, 3, 20), Size(3000, 30, 200))
_POLICY = {"gates": [{"id": "compile", "run": [sys.executable, "-m", "compileall", "-q", "shop/part_0"]}]}
_HOOK = {
    "id": "githarness",
    "name": "githarness",
    "entry": "githarness hook pre-commit",
    "language": "system",
    "pass_filenames": False,
    "always_run": True,
    "verbose": True,
}
_MCP_CLIENT = """
import subprocess, sys
server = subprocess.Popen(["githarness", "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
for message in sys.stdin:
    print(message, end="", file=server.stdin, flush=True)
    if '"id"' in message:
        print(server.stdout.readline())
server.communicate()
"""
_GREETING = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "b", "version": "1"}}
_MCP_MESSAGES = (
    {"id": 1, "method": "initialize", "params": _GREETING},
    {"method": "notifications/initialized"},
    {"id": 2, "method": "tools/call", "params": {"name": "review", "arguments": {}}},
)

Trial = Callable[[bool], Run]  # told whether to watch memory


class Bench:
    """One staged change, also pushed to the loopback GitHub. Each trial starts with an empty cache."""

    def __init__(self, scratch: Path, size: Size, hub: GitHub) -> None:
        self.scratch, self.size, self.hub, self.folder = scratch, size, hub, scratch / "project"
        generated.repository(self.folder, size.files)
        (self.folder / "quality-gates.json").write_text(json.dumps(_POLICY))
        (self.folder / ".pre-commit-config.yaml").write_text(
            json.dumps({"repos": [{"repo": "local", "hooks": [_HOOK]}]})
        )
        git(self.folder, "add", "--all")
        git(self.folder, "commit", "--quiet", "--message=Configure")
        git(self.folder, "push", "--quiet", "--force", scratch / "github/remote.git", "main")
        staged = generated.typical_change(self.folder, size.changed)
        paths = git(self.folder, "diff", "--cached", "--name-only").split()
        self.edits = {path: (self.folder / path).read_text() for path in paths}
        self.runner = Runner(hub, scratch / "runner")
        shared_model().prepare(staged, _reply, paced=False)

    def command(self, *command: str, shows: str = replies.MARK, feed: str = "") -> Trial:
        def trial(memory: bool) -> Run:
            shutil.rmtree(self.folder / ".git/githarness/cache", ignore_errors=True)
            (self.folder / ".git/githarness/findings.json").unlink(missing_ok=True)
            variables = os.environ | {"GITHARNESS_HOOKS_WAIT": "600"}
            return _showing(shows, execute(list(command), self.folder, variables, feed, memory))

        return trial

    def commit(self, installer: str, memory: bool) -> Run:
        self.command(installer, "install", shows="")(False)
        run = self.command("git", "commit", "--message=Change")(memory)
        git(self.folder, "reset", "--quiet", "--soft", "HEAD^")
        self.command(installer, "uninstall", shows="")(False)
        return run

    def action(self, memory: bool) -> Run:
        job = self.runner.job(self.hub.open_pull(self.edits))
        run = execute(["githarness", "pr"], job.checkout.root, dict(os.environ) | job.env, "", memory)
        return _showing(replies.MARK, run)

    def order(self, server: Any, _memory: bool) -> Run:
        """From the order to its report. Memory is the running server's own high-water mark."""
        for cache in list(server.folder.rglob("githarness/cache")):
            shutil.rmtree(cache)
        order = {"kind": "review", "repository": self.hub.full_name, "head": "topic"}
        began, page = time.perf_counter(), {"after": 0, "done": False}
        url = f"/api/runs/{server.client.post('/api/runs', json=order).raise_for_status().json()['id']}"
        while not page["done"]:
            page = server.client.get(f"{url}/events", params={"after": page["after"], "wait": 30}).json()
        seconds = time.perf_counter() - began
        process = next(each for each in psutil.Process().children() if "serve" in each.cmdline())
        peak = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
        return _showing(replies.MARK, Run(seconds, 0, server.client.get(url).text, 0, int(peak) / 1024))

    def trials(self) -> Iterator[tuple[str, Trial]]:
        yield "`review`", self.command("githarness", "review")
        yield "`git commit`, plain hook", partial(self.commit, "githarness")
        for manager in filter(shutil.which, ("pre-commit", "prek")):
            yield f"`git commit`, {manager}", partial(self.commit, manager)
        yield "`pr`", self.action
        feed = "".join(json.dumps({"jsonrpc": "2.0"} | each) + "\n" for each in _MCP_MESSAGES)
        yield "`mcp`, from its start", self.command(sys.executable, "-Sc", _MCP_CLIENT, feed=feed)
        self.hub.commit(self.edits, "topic", self.hub.tip())
        with running_server(self.scratch / "server", **App(self.hub).settings) as server:
            yield "Runs API, server running", partial(self.order, server)
        yield "`gates`", self.command("githarness", "gates", shows="compile")
        task = ("run", "--agent", "optimizer", "Speed up the order totals")
        yield "`run`", self.command("githarness", *task, shows=replies.MARK)
        self._repeat_records()
        self.command("githarness", "install", shows="")(False)
        for name in ("doctor", "config", "runs", "cost"):
            yield f"`{name}`", self.command("githarness", name, shows="")

    def _repeat_records(self) -> None:
        records = sorted((self.folder / ".git/githarness/runs").iterdir())
        for number in range(self.size.past_runs - len(records)):
            shutil.copy(records[0], records[0].with_stem(f"{records[0].stem}{number}"))


def _reply(asked: replies.Asked) -> replies.Reply:
    fixed = {"optimizer": replies.MARK, "doctor": '{"ok": true}'}.get(asked.stage or "")
    return replies.Reply("other", fixed) if fixed else replies.githarness(asked)


def _showing(text: str, run: Run) -> Run:
    if run.exit_code or text not in run.output:
        raise click.ClickException(f"A run did not do its work (exit {run.exit_code}):\n{run.output[-2000:]}")
    return run


@contextmanager
def _bench(size: Size) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as scratch, GitHub(Path(scratch, "github")) as hub:
        os.environ["HOME"] = scratch
        yield Bench(Path(scratch), size, hub)


@click.command()
@click.option(
    "--runs", type=click.IntRange(1), default=3, show_default=True, help="Timed runs for each cell."
)
def main(runs: int) -> None:
    """Print a Markdown table: the median time, and the peak memory of all processes together."""
    isolate(sys.argv[1:])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.clear()
    os.environ.update(GIT_VARIABLES, PATH=path, GITHARNESS_CONTEXT_SEMANTIC="false")
    os.environ.update(GITHARNESS_BASE_URL=shared_model().url, GITHARNESS_API_KEY="x", GITHARNESS_MODEL=MODEL)
    rows: dict[str, list[str]] = {"Interface": []}
    for size in _SIZES:
        rows["Interface"] += [f"{size.changed} of {size.files:,} files", "Memory"]
        with _bench(size) as bench:
            for name, trial in bench.trials():
                mib = trial(True).together_mib
                seconds = statistics.median(trial(False).seconds for _ in range(runs))
                rows.setdefault(name, []).extend([f"{seconds:.2f} s", f"{mib:.0f} MiB"])
                click.echo(" ".join([name, *rows[name]]), err=True)
    click.echo(table([[name, *cells] for name, cells in rows.items()]))


if __name__ == "__main__":
    main()
