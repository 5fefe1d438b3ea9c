"""`--tui`. The view itself is in `dashboard`, which needs the `tui` extra."""

from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec

from githarness.agents.person import Person
from githarness.cli.asking import has_terminal
from githarness.errors import UsageError
from githarness.report.model import Report


def watch(conduct: Callable[[Person], Report]) -> Report:
    """Run `conduct` under a full-screen view. To quit is to press Ctrl-C in it."""
    if not find_spec("textual"):
        raise UsageError("--tui needs Textual. Install githarness with its `tui` extra, or leave --tui out.")
    if not has_terminal():
        raise UsageError("--tui needs a terminal. Leave it out to get a report on stdout.")
    from githarness.cli.dashboard import Dashboard

    dashboard = Dashboard(conduct)
    with suppress(KeyboardInterrupt):  # SIGTERM cancels the work as quitting does
        dashboard.run()
    return dashboard.result()
