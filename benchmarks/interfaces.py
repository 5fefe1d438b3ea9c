"""Time and peak memory of a review through each interface, and of the other commands, at two sizes."""

import json
import os
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import generated
import psutil
import replies
from running import Run, await_background, execute, isolate, table
from scripted import shared_model
from staging import GIT_VARIABLES, Line, git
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
_AGENT_EVENT = json.dumps({"session_id": "benchmark"})
_ANSWER = "An empty order reaches that line"

Trial = Callable[[bool], Run]  # told whether to watch memory


class Bench:
    """One staged change, also pushed to the loopback GitHub. Each trial starts with an empty cache."""

    def __init__(self, scratch: Path, size: Size, hub: GitHub) -> None:
        self.scratch, self.size, self.hub, self.folder = scratch, size, hub, scratch / "project"
        self.remote, self.pull = scratch / "github/remote.git", None
        generated.repository(self.folder, size.files)
        (self.folder / "quality-gates.json").write_text(json.dumps(_POLICY))
        (self.folder / ".pre-commit-config.yaml").write_text(
            json.dumps({"repos": [{"repo": "local", "hooks": [_HOOK]}]})
        )
        git(self.folder, "add", "--all")
        git(self.folder, "commit", "--quiet", "--message=Configure")
        git(self.folder, "remote", "add", "origin", self.remote)
        git(self.folder, "push", "--quiet", "--force", "origin", "main")
        staged = generated.typical_change(self.folder, size.changed)
        paths = git(self.folder, "diff", "--cached", "--name-only").split()
        self.edits = {path: (self.folder / path).read_text() for path in paths}
        self.runner = Runner(hub, scratch / "runner")
        shared_model().prepare(staged, _reply)

    def run(self, *command: str, shows: str = "", feed: str = "", memory: bool = False) -> Run:
        variables = os.environ | {"GITHARNESS_HOOKS_WAIT": "600", "GITHARNESS_SKIP": "agents"}
        run = execute(list(command), self.folder, variables, feed, memory)
        await_background(self.folder)
        return _showing(shows, run)

    def forget(self) -> None:
        shutil.rmtree(self.folder / ".git/githarness/cache", ignore_errors=True)
        (self.folder / ".git/githarness/findings.json").unlink(missing_ok=True)

    def command(self, *command: str, shows: str = replies.MARK, feed: str = "") -> Trial:
        def trial(memory: bool) -> Run:
            self.forget()
            return self.run(*command, shows=shows, feed=feed, memory=memory)

        return trial

    def follow_up(self, *arguments: str, shows: str, undo: Sequence[str] = ()) -> Trial:
        """A command that finds the state that a review left."""

        def trial(memory: bool) -> Run:
            run = self.run("githarness", *arguments, shows=shows, memory=memory)
            if undo:
                self.run(*undo)
            return run

        return trial

    def open_findings(self) -> str:
        """Leave one open finding with a suggestion in each changed file, and return the id of one."""
        self.forget()
        shared_model().reply = _finding_in_each_file
        findings = json.loads(self.run("githarness", "review", "--format=json").output)["findings"]
        shared_model().reply = _reply
        if sum(bool(each["suggestion"]) for each in findings) != self.size.changed:
            raise click.ClickException(f"The review left no suggestion in some of the files: {findings}")
        return findings[0]["id"]

    def agent_stop(self, memory: bool) -> Run:
        """The whole change is made during the turn."""
        self.forget()
        git(self.folder, "stash", "--quiet")
        self.run("githarness", "hook", "agent-start", feed=_AGENT_EVENT)
        git(self.folder, "stash", "pop", "--quiet", "--index")
        return self.run(
            "githarness", "hook", "agent-stop", shows=replies.MARK, feed=_AGENT_EVENT, memory=memory
        )

    def commit_each_file(self) -> None:
        git(self.folder, "switch", "--quiet", "--create", "feature")
        for path in self.edits:
            git(self.folder, "commit", "--quiet", "--no-verify", f"--message=Add a minimum to {path}", path)

    def push(self, memory: bool) -> Run:
        git(self.remote, "update-ref", "-d", "refs/heads/feature")
        git(self.folder, "update-ref", "-d", "refs/remotes/origin/feature")
        return self.command("git", "push", "--quiet", "origin", "feature")(memory)

    def commit(self, installer: str, memory: bool) -> Run:
        self.run(installer, "install")
        run = self.command("git", "commit", "--message=Change")(memory)
        git(self.folder, "reset", "--quiet", "--soft", "HEAD^")
        self.run(installer, "uninstall")
        return run

    def action(self, memory: bool) -> Run:
        self.pull = self.hub.open_pull(self.edits)
        return _showing(replies.MARK, self._job(memory))

    def answer(self, memory: bool) -> Run:
        """A question on a pull request that has been reviewed."""
        if not self.pull:
            self.action(False)
        question = self.pull.comment("writer", "@githarness why is this a problem?")
        run = self._job(memory, event="issue_comment", comment=question)
        return _showing(_ANSWER, replace(run, output=self.pull.issue_comments[-1]["body"]))

    def _job(self, memory: bool, **event: Any) -> Run:
        job = self.runner.job(self.pull, **event)
        return execute(["githarness", "pr"], job.checkout.root, dict(os.environ) | job.env, "", memory)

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
        yield "`review --worktree`", self.command("githarness", "review", "--worktree")
        yield "`git commit`, plain hook", partial(self.commit, "githarness")
        for manager in filter(shutil.which, ("pre-commit", "prek")):
            yield f"`git commit`, {manager}", partial(self.commit, manager)
        yield (
            "A coding agent's turn starts",
            self.command("githarness", "hook", "agent-start", shows="", feed=_AGENT_EVENT),
        )
        yield "A coding agent stops", self.agent_stop
        yield "`pr`", self.action
        yield "`pr`, answering a question", self.answer
        feed = "".join(json.dumps({"jsonrpc": "2.0"} | each) + "\n" for each in _MCP_MESSAGES)
        yield "`mcp`, from its start", self.command(sys.executable, "-Sc", _MCP_CLIENT, feed=feed)
        self.hub.commit(self.edits, "topic", self.hub.tip())
        with running_server(self.scratch / "server", **App(self.hub).settings) as server:
            yield "Runs API, server running", partial(self.order, server)
        yield "`gates`", self.command("githarness", "gates", shows="compile")
        task = ("run", "--agent", "optimizer", "Speed up the order totals")
        yield "`run`", self.command("githarness", *task, shows=replies.MARK)
        self._repeat_records()
        finding = self.open_findings()
        yield "`findings`", self.follow_up("findings", shows=finding)
        yield "`fix`", self.follow_up("fix", shows=finding, undo=("git", "restore", "."))
        yield "`ask`", self.follow_up("ask", finding, "Why?", shows=_ANSWER)
        undo = ("githarness", "dismiss", finding, "--undo")
        yield "`dismiss`", self.follow_up("dismiss", finding, "--reason=Intended.", shows=finding, undo=undo)
        self.commit_each_file()
        self.run("githarness", "install", "--pre-push")
        yield "`git push`, nothing reviewed yet", self.push
        yield "`draft`", self.follow_up("draft", shows="Add a minimum")
        for name in ("doctor", "config", "runs", "cost"):
            yield f"`{name}`", self.command("githarness", name, shows="")

    def _repeat_records(self) -> None:
        records = sorted((self.folder / ".git/githarness/runs").iterdir())
        for number in range(self.size.past_runs - len(records)):
            shutil.copy(records[0], records[0].with_stem(f"{records[0].stem}{number}"))


def _reply(asked: replies.Asked) -> replies.Reply:
    fixed = {"optimizer": replies.MARK, "answer": _ANSWER, "doctor": '{"ok": true}'}.get(asked.stage or "")
    return replies.Reply("other", fixed) if fixed else replies.githarness(asked)


def _finding_in_each_file(asked: replies.Asked) -> replies.Reply:
    if asked.stage != "critique":
        return _reply(asked)
    rows = re.findall(r"(?ms)^## (\S+).*?^(\d+)\+( +return max\(.*?)$", asked.text)
    findings = [
        replies.finding_at(Line(path, int(number), text)) | {"suggestion": text.replace(" or 0", " or total")}
        for path, number, text in rows
    ]
    return replies.Reply("finding", {"findings": findings})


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
@click.option("--only", default="", metavar="PATTERN", help="Only the rows whose name matches.")
def main(runs: int, only: str) -> None:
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
                if not re.search(only, name):
                    continue
                mib = trial(True).together_mib
                timed = [trial(False) for _ in range(runs)]
                seconds = statistics.median(run.seconds for run in timed)
                rows.setdefault(name, []).extend([f"{seconds:.2f} s", f"{mib:.0f} MiB"])
                click.echo(f"{name} {' '.join(rows[name])} (CPU {timed[0].cpu_seconds:.2f} s)", err=True)
    click.echo(table([[name, *cells] for name, cells in rows.items()]))


if __name__ == "__main__":
    main()
