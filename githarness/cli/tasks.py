"""What `run` and `pipeline` share."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from githarness.agents import saved
from githarness.agents.contract import plain_contract, read_contract
from githarness.agents.personas import PIPELINE, REVIEWER, load_personas, persona_named
from githarness.agents.saved import Saved
from githarness.cli.asking import AtTerminal, Watcher, has_terminal
from githarness.cli.options import Command, format_option
from githarness.cli.output import show
from githarness.cli.tui import watch
from githarness.errors import UsageError
from githarness.git import selectors
from githarness.git.repository import Repository
from githarness.processes import interruptible
from githarness.report.model import EXIT_CODES
from githarness.report.terminal import paint
from githarness.report.wording import follow_ups
from githarness.settings import Mode
from githarness.workflows.job import Job
from githarness.workflows.task import run_task
from githarness.workflows.task_state import Task

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FILE_OR_FOLDER = click.Path(exists=True, path_type=Path)
_OPTIONS = (
    click.argument("goal", metavar="[TASK]", required=False),
    click.option("--contract", type=_FILE, help="A task contract, instead of TASK."),
    click.option("--agent", metavar="NAME", help="Run this one agent, without asking the router."),
    click.option("--files", multiple=True, metavar="PATH", help="Code to show. Repeat it, or use commas."),
    click.option("--docs", multiple=True, type=_FILE_OR_FOLDER, help="An outside document, or a folder."),
    click.option("--mode", type=click.Choice(get_args(Mode)), help="By default, by the task's complexity."),
    click.option("--auto-approve", is_flag=True, help="Apply a proposal that passes its checks."),
    click.option("--dry-run", is_flag=True, help="Write the briefing, and send nothing."),
    click.option("--resume", metavar="ID", help="Go on from an earlier run; `last` for the newest."),
    click.option("--feedback", metavar="TEXT", help="With --resume: what to do differently."),
    click.option("--tui", is_flag=True, help="Watch and decide in a full-screen view."),
    format_option("text", "json", "markdown"),
)


def task_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def start(command: str, options: dict[str, Any]) -> None:
    flags = {"review.mode": options["mode"], "permissions.auto_approve": options["auto_approve"] or None}
    job = Job.of(selectors.worktree(Repository.find()), flags)
    conduct = partial(run_task, job, _task(job, command, options), command=command)
    person = AtTerminal() if has_terminal() else Watcher()
    with interruptible():
        report = watch(conduct) if options["tui"] else conduct(person)
    if options["output"] != "text" or not sys.stdout.isatty() or not isinstance(person, AtTerminal):
        show(report, options["output"])
    elif person.has_read(report):
        click.echo("\n".join(map(paint, follow_ups(report))))
    else:
        show(person.unread(report))
    sys.exit(EXIT_CODES[report.status])


def _task(job: Job, command: str, options: dict[str, Any]) -> Task:
    repository = job.change.repository
    if sum(options[name] is not None for name in ("goal", "contract", "resume")) != 1:
        raise UsageError(
            f'Give one of a TASK, --contract FILE or --resume ID, as in: githarness {command} "add retries".'
        )
    resumed = None if options["resume"] is None else saved.load(repository.state_dir, options["resume"])
    if resumed:
        contract = resumed.contract
    elif options["contract"]:
        contract = read_contract(options["contract"])
    else:
        contract = plain_contract(options["goal"], job.settings, job.policy)
    agents = _agents(job, command, options, resumed)
    if resumed:
        skipped = _named(job, options.get("skip", ()))
        planned = resumed.plan if options["agent"] else _plan(command, resumed)
        resumed.plan = [name for name in planned if name not in skipped]
    return Task(
        contract,
        agents,
        asks_router=not (options["agent"] or (resumed and resumed.stages and agents)),
        files=[_inside(repository.root, name) for name in _split(options["files"])],
        docs=options["docs"],
        checkpoint=options.get("checkpoint", False),
        resumed=resumed,
        feedback=options["feedback"],
        dry_run=options["dry_run"],
    )


def _agents(job: Job, command: str, options: dict[str, Any], resumed: Saved | None) -> list[str]:
    """Empty where the router is to choose."""
    skipped = _named(job, options.get("skip", ()))
    finished = resumed.finished_agents if resumed else set()
    if options["agent"]:
        # A review speaks only for the code that it saw.
        again = [REVIEWER] if REVIEWER in finished and REVIEWER not in skipped else []
        return list(dict.fromkeys([*_named(job, [options["agent"]]), *again]))
    plan = _plan(command, resumed)
    wanted = [name for name in plan if name not in skipped]
    if plan and not wanted:
        raise UsageError("--skip leaves no stage to run.")
    left = [name for name in wanted if name not in finished]
    has_stopped = resumed and resumed.stages and resumed.stages[-1].reason
    if options["feedback"] and not (left and has_stopped):
        return wanted  # it is about work that was finished
    return left or wanted[-1:]


def _plan(command: str, resumed: Saved | None) -> list[str]:
    plan = resumed.plan if resumed else []
    return list(PIPELINE) if command == "pipeline" and len(plan) < 2 else plan


def _named(job: Job, names: Sequence[str]) -> list[str]:
    return [persona_named(name, load_personas(job.read_override)).name for name in _split(names)]


def _inside(root: Path, name: str) -> str:
    path = Path(name).resolve()
    if not path.is_relative_to(root):
        raise UsageError(f"{path} is outside the repository. Pass outside documents with --docs.")
    return path.relative_to(root).as_posix()


def _split(values: Sequence[str]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",") if name.strip()]
