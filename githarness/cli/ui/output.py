"""Results go to stdout, progress to stderr."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from threading import Event, Thread

import click

from githarness.pipeline.events import Listener, RunEvent, activity_after
from githarness.report.model import Report
from githarness.report.wording import next_step

RENDERERS = {
    "text": "terminal",
    "json": "data",
    "markdown": "markdown",
    "sarif": "sarif",
    "github": "annotations",
}
_QUIET_SECONDS = 1.0
_LOG_EVERY_SECONDS = 15.0


def show(report: Report, output: str = "text") -> None:
    click.echo(import_module(f"githarness.report.{RENDERERS[output]}").render(report))


def show_review(report: Report, output: str = "text") -> None:
    """As `show`, and tells a person what to do about the findings."""
    if output == "text" and not report.next_step:
        report = replace(report, next_step=next_step(report.findings))
    show(report, output)


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """Yields a function that sets what is being waited for. Short runs show nothing."""
    # pre-commit holds all output until the end, even when it provides a terminal.
    silent = "PRE_COMMIT" in os.environ
    live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    started, finished, activity = time.monotonic(), Event(), ["checking"]

    def tick() -> None:
        width = 0
        while not finished.wait((0.25 if width else _QUIET_SECONDS) if live else _LOG_EVERY_SECONDS):
            line = f"githarness: {activity[-1]} · {time.monotonic() - started:.0f} s"
            click.echo(f"\r{line:{width}}" if live else line, err=True, nl=not live)
            width = len(line)
        if live and width:
            click.echo(f"\r{'':{width}}\r", err=True, nl=False)

    ticker = Thread(target=(lambda: None) if silent else tick, daemon=True)
    ticker.start()
    try:
        yield activity.append
    finally:
        finished.set()
        ticker.join()


@contextmanager
def progress_listener() -> Iterator[Listener]:
    """Yields a listener that shows a run's events on the progress line."""
    with progress_line() as show_activity:

        def listen(event: RunEvent) -> None:
            if activity := activity_after(event):
                show_activity(activity)

        yield listen
