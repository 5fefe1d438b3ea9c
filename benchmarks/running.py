"""One measured run of one tool, with no network but loopback and none of the user's keys or settings."""

import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen

import click
import psutil
from replies import MARK
from scripted import BenchmarkModel, Call, shared_model
from staging import GIT_VARIABLES, Staged
from tools import Tool

_ISOLATED = "BENCHMARK_ISOLATED"
_SECONDS_TO_EXEC = 0.2


@dataclass
class Run:
    seconds: float
    exit_code: int
    output: str
    largest_mib: float = 0
    together_mib: float = 0
    cpu_seconds: float = 0  # without what it left running in the background
    calls: list[Call] = field(default_factory=list)

    @property
    def tokens(self) -> int:
        return sum(call.prompt_tokens for call in self.calls)


def isolate(arguments: list[str]) -> None:
    """Start this script again, with these arguments, in a network namespace of its own."""
    if os.environ.get(_ISOLATED):
        return
    if not (shutil.which("unshare") and shutil.which("ip")):
        raise click.ClickException("This benchmark needs Linux, with `unshare` and `ip` on PATH.")
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, sys.argv[0], *arguments]
    os.execvpe("unshare", unshare + inside, os.environ | {_ISOLATED: "1"})


def import_seconds(scratch: Path) -> float:
    run = execute([sys.executable, "-c", "import openai"], scratch, {"HOME": str(scratch)})
    if run.exit_code:
        raise click.ClickException(f"Run this with githarness's own Python:\n{run.output}")
    return run.seconds


def review(
    tool: Tool,
    staged: Staged,
    model: BenchmarkModel | None = None,
    *,
    cold: bool = True,
    memory: bool = False,
) -> Run:
    """Refuses a run unless the scripted finding came out of it, and a cold one unless it asked for that."""
    run = start(tool, staged, model, cold=cold, memory=memory)
    kinds = {call.kind for call in run.calls}
    faults = {
        f"it exited with {run.exit_code}": run.exit_code != 0,
        "it showed the model no added line": cold and "finding" not in kinds,
        "its second pass did not run": cold and tool.second_pass and "verdict" not in kinds,
        "its tools did not show the code": "look-up" in kinds
        and not any(call.saw_the_line for call in run.calls),
        "it did not print the finding": MARK not in run.output,
    }
    if found := [fault for fault, happened in faults.items() if happened]:
        raise click.ClickException(f"{tool.name} did not review: {'; '.join(found)}.\n{run.output[-2000:]}")
    return run


def start(
    tool: Tool,
    staged: Staged,
    model: BenchmarkModel | None = None,
    *,
    cold: bool = True,
    memory: bool = False,
) -> Run:
    home = staged.folder.with_name(f"{staged.folder.name}-home")
    for state in (home, staged.folder / ".git/githarness"):
        if cold and state.exists():
            shutil.rmtree(state)
    home.mkdir(exist_ok=True)
    model = model or shared_model()
    model.prepare(staged, tool.reply)

    def filled(text: str) -> str:
        return text.replace("{url}", model.url).replace("{home}", str(home))

    variables = {name: filled(value) for name, value in tool.variables.items()} | {"HOME": str(home)}
    feed = staged.diff if tool.reads_diff else ""
    run = execute([*map(filled, tool.command)], staged.folder, variables, feed, memory)
    await_background(staged.folder)
    run.calls = model.calls
    return run


def await_background(folder: Path) -> None:
    """What a hook left running in this repository would slow the next run."""
    state = str(folder.resolve() / ".git/githarness")
    psutil.wait_procs(
        [each for each in psutil.process_iter(["cmdline"]) if state in (each.info["cmdline"] or ())]
    )


def execute(
    command: list[str], folder: Path, variables: dict[str, str], feed: str = "", memory: bool = False
) -> Run:
    """Watching memory takes processor time, so the time of such a run is not to be reported."""
    environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"} | GIT_VARIABLES | variables
    began, cpu_before = time.perf_counter(), sum(os.times()[2:4])
    with (
        Popen(command, cwd=folder, env=environment, stdin=PIPE, stdout=PIPE, stderr=STDOUT) as process,
        ThreadPoolExecutor() as pool,
    ):
        peaks = pool.submit(_peaks, process, psutil.Process(process.pid)) if memory else None
        output, _ = process.communicate(feed.encode())
        seconds = time.perf_counter() - began
    return Run(
        seconds,
        process.returncode,
        output.decode(errors="replace"),
        *(peaks.result() if peaks else (0, 0)),
        sum(os.times()[2:4]) - cpu_before,
    )


def _peaks(process: Popen[bytes], root: psutil.Process) -> tuple[float, float]:
    """Resident MiB of the largest process, and of all of them at one moment."""
    largest = together = 0
    first_seen: dict[int, float] = {}
    while process.poll() is None:
        family, sizes = [root], []
        with suppress(psutil.NoSuchProcess):
            family += root.children(recursive=True)
        for member in family:
            age = time.monotonic() - first_seen.setdefault(member.pid, time.monotonic())
            with suppress(psutil.NoSuchProcess):
                # Between fork and exec, a child reports its parent's memory as its own.
                if age > _SECONDS_TO_EXEC or member.cmdline() != psutil.Process(member.ppid()).cmdline():
                    sizes.append(member.memory_info().rss)
        largest, together = max([largest, *sizes]), max(together, sum(sizes))
        time.sleep(0.002)
    return largest / 2**20, together / 2**20


def table(rows: list[list[str]]) -> str:
    heading, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *body])
