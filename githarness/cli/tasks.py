"""`run`, `pipeline` and `apply`."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

import click

from githarness.agents import store
from githarness.agents.personas import PIPELINE, REVIEWER, load_personas, persona_named
from githarness.agents.proposal import diff_of
from githarness.agents.runner import run_task
from githarness.agents.store import StoredProposal
from githarness.agents.task import Task, plain_contract, read_contract
from githarness.agents.user_interface import UserInterface
from githarness.cli.options import CommandFunction, format_option
from githarness.cli.search_model import offer_search_model
from githarness.cli.ui.output import show
from githarness.cli.ui.terminal import NonInteractiveUI, TerminalUI, has_terminal
from githarness.errors import UsageError
from githarness.git import selectors
from githarness.git.repository import Repository
from githarness.pipeline.job import Job
from githarness.processes import interruptible
from githarness.report.model import EXIT_CODES, Report
from githarness.report.terminal import diff_lines, styled
from githarness.report.wording import follow_ups, some_of
from githarness.settings import Mode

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


def watch(work: Callable[[UserInterface], Report]) -> Report:
    """Run `work` under a full-screen view. To quit is to press Ctrl-C in it."""
    if not find_spec("textual"):
        raise UsageError("--tui needs Textual. Install githarness with its `tui` extra, or leave --tui out.")
    if not has_terminal():
        raise UsageError("--tui needs a terminal. Leave it out to get a report on stdout.")
    from githarness.cli.ui.tui import TaskApp

    app = TaskApp(work)
    with suppress(KeyboardInterrupt):  # SIGTERM cancels the work as quitting does
        app.run()
    return app.result()


def task_options(command: CommandFunction) -> CommandFunction:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def start(command: str, options: dict[str, Any]) -> None:
    flags = {"review.mode": options["mode"], "permissions.auto_approve": options["auto_approve"] or None}
    job = Job.of(selectors.worktree(Repository.find()), flags)
    if not options["dry_run"]:
        offer_search_model(job.settings)
    work = partial(run_task, job, _task(job, command, options), command=command)
    ui = TerminalUI() if has_terminal() else NonInteractiveUI()
    with interruptible():
        report = watch(work) if options["tui"] else work(ui)
    if options["output"] != "text" or not sys.stdout.isatty() or not isinstance(ui, TerminalUI):
        show(report, options["output"])
    elif ui.has_read(report):
        click.echo("\n".join(map(styled, follow_ups(report))))
    else:
        show(ui.unread(report))
    sys.exit(EXIT_CODES[report.status])


def _task(job: Job, command: str, options: dict[str, Any]) -> Task:
    repository = job.change.repository
    if sum(options[name] is not None for name in ("goal", "contract", "resume")) != 1:
        raise UsageError(
            f'Give one of a TASK, --contract FILE or --resume ID, as in: githarness {command} "add retries".'
        )
    resumed = None if options["resume"] is None else store.load(repository.state_dir, options["resume"])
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


def _agents(job: Job, command: str, options: dict[str, Any], resumed: StoredProposal | None) -> list[str]:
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


def _plan(command: str, resumed: StoredProposal | None) -> list[str]:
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


@click.command()
@task_options
def run(**options: Any) -> None:
    """Have one agent do a task. It hands back a proposal; your files change only if you accept it."""
    start("run", options)


@click.command()
@task_options
@click.option("--skip", multiple=True, metavar="AGENT", help="Leave a stage out. Repeat it, or use commas.")
@click.option("--checkpoint", is_flag=True, help="Stop after each stage to look, go on or ask for changes.")
def pipeline(**options: Any) -> None:
    """Have all five agents do a task, in turn.

    They are the Scaffolder, Test Engineer, Documenter, Optimizer and Supervisor. Your files change only if
    you accept their proposal.
    """
    start("pipeline", options)


@click.command()
@click.argument("proposal_id", metavar="[ID]", required=False)
@click.option("--only", multiple=True, metavar="AGENT|PATH", help="Apply only this part. Repeatable.")
@click.option("--dry-run", is_flag=True, help="Show the diff, and change nothing.")
@click.option("--reject", is_flag=True, help="Turn the proposal down.")
def apply(proposal_id: str | None, only: tuple[str, ...], dry_run: bool, reject: bool) -> None:
    """Put an agent's saved proposal into the working tree.

    Without ID it takes the newest that is waiting. Nothing is staged or committed.
    """
    repository = Repository.find()
    chosen = store.load(repository.state_dir, proposal_id)
    if reject:
        if chosen.decision == "accepted":
            raise UsageError(
                f"Proposal {chosen.id} is already applied. To undo it, restore its files with git."
            )
        store.settle(repository, chosen, "rejected")
        click.echo(f"Rejected proposal {chosen.id}.")
        return
    proposal = store.rebuilt(repository, chosen, only)
    if not proposal.change.files:
        click.echo(f"Nothing to apply: your files already hold this work of proposal {chosen.id}.")
        if not (only or dry_run or chosen.decision):
            store.settle(repository, chosen, "accepted")
        return
    click.echo("\n".join(diff_lines(diff_of(proposal.change))))
    if chosen.status != "SUCCEEDED":
        doubt = " as a whole, so test this part" if only else ": the work may be incomplete or wrong"
        click.echo(styled(f"This proposal is {chosen.status}{doubt}.", fg="yellow"))
    if chosen.decision == "rejected":
        click.echo(styled("You rejected this proposal earlier.", fg="yellow"))
    if not dry_run:
        paths = store.accept(proposal, chosen, whole=not only)
        click.echo(styled(f"Applied proposal {chosen.id} to {some_of(paths)}. Nothing is staged."))
