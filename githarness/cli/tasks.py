"""What `run` and `pipeline` share."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from githarness.agents import saved
from githarness.agents.contract import plain_contract, read_contract
from githarness.agents.personas import load_personas, persona_named
from githarness.cli.asking import AtTerminal, Watcher, has_terminal
from githarness.cli.options import Command, format_option
from githarness.cli.output import show
from githarness.errors import UsageError
from githarness.git import selectors
from githarness.git.repository import Repository
from githarness.processes import interruptible
from githarness.report.model import EXIT_CODES
from githarness.settings import Mode
from githarness.workflows.job import Job
from githarness.workflows.task import PIPELINE, Task, run_task

_FILE = click.Path(exists=True, path_type=Path)
_OPTIONS = (
    click.argument("goal", metavar="[TASK]", required=False),
    click.option(
        "--contract",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A task contract, instead of TASK.",
    ),
    click.option("--agent", metavar="NAME", help="Run this one agent, without asking the router."),
    click.option(
        "--files",
        multiple=True,
        metavar="PATH",
        help="Code to brief the agents with. Repeat it, or use commas.",
    ),
    click.option("--docs", multiple=True, type=_FILE, help="An outside document, or a folder of them."),
    click.option("--mode", type=click.Choice(get_args(Mode)), help="By default, by the task's complexity."),
    click.option("--auto-approve", is_flag=True, help="Apply a proposal that passes its checks."),
    click.option("--dry-run", is_flag=True, help="Write the briefing, and send nothing."),
    click.option(
        "--resume", metavar="ID", help="Go on from an earlier run's proposal; `last` for the newest."
    ),
    click.option("--feedback", metavar="TEXT", help="With --resume: what to do differently."),
    click.option("--tui", is_flag=True, help="Watch and decide in a full-screen view."),
    format_option("text", "json", "markdown"),
)


def task_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def start(command: str, options: dict[str, Any], skip: Sequence[str] = (), checkpoint: bool = False) -> None:
    repository = Repository.find()
    flags = {"review.mode": options["mode"], "permissions.auto_approve": options["auto_approve"] or None}
    job = Job.of(selectors.worktree(repository), flags)
    task = replace(_task(job, command, options, skip), checkpoint=checkpoint)
    conduct = partial(run_task, job, task, command=command)
    person = AtTerminal() if has_terminal() else Watcher()
    with interruptible():
        if options["tui"]:
            from githarness.cli.tui import watch

            report = watch(conduct)
        else:
            report = conduct(person)
    if (
        options["output"] == "text"
        and report.proposal
        and getattr(person, "shown", None) == report.proposal.diff
    ):
        report = replace(report, stages=[], findings=[], gates=[], proposal=replace(report.proposal, diff=""))
    show(report, options["output"])
    sys.exit(0 if options["dry_run"] and not report.reasons else EXIT_CODES[report.status])


def _task(job: Job, command: str, options: dict[str, Any], skip: Sequence[str]) -> Task:
    repository = job.change.repository
    if sum(options[name] is not None for name in ("goal", "contract", "resume")) != 1:
        raise UsageError(
            f'Give one of a TASK, --contract FILE or --resume ID, as in: githarness {command} "add retries".'
        )
    resumed = saved.load(repository.state_dir, options["resume"]) if options["resume"] else None
    if resumed:
        contract = resumed.contract
    elif options["contract"]:
        contract = read_contract(options["contract"])
    else:
        contract = plain_contract(options["goal"], job.settings, job.policy)
    personas = load_personas(job.read_override)
    left_out = {persona_named(name, personas).name for name in _split(skip)}
    earlier = resumed.stages if resumed else []
    if options["agent"]:
        agents = [options["agent"]]
    elif command == "pipeline":
        done = set() if options["feedback"] else {stage.agent for stage in earlier if not stage.reason}
        agents = [name for name in PIPELINE if name not in left_out | done]
        if not agents:
            raise UsageError(
                "No stage is left to run. Name one with --agent, and say what to change with --feedback."
            )
    else:
        agents = [stage.agent for stage in earlier if stage.agent != "supervisor"][-1:]
    here = Path.cwd().resolve()
    files = [(here / name).resolve() for name in _split(options["files"])]
    if outside := [each for each in files if not each.is_relative_to(repository.root)]:
        raise UsageError(f"{outside[0]} is outside the repository. Pass outside documents with --docs.")
    return Task(
        contract=contract,
        agents=agents,
        asks_router=not (options["agent"] or (resumed and agents)),
        files=[each.relative_to(repository.root).as_posix() for each in files],
        docs=options["docs"],
        resumed=resumed,
        feedback=options["feedback"],
        dry_run=options["dry_run"],
    )


def _split(values: Sequence[str]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",") if name.strip()]
