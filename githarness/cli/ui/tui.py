"""The full-screen view. Outside text only ever becomes a `Text`, so none of it is read as markup."""

import ctypes
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from functools import partial

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Footer, Input, RichLog, Static

from githarness.agents.user_interface import Action, ProposalChoice, UserInterface
from githarness.cli.ui.terminal import ACCEPTING, choice_for, choices, undecided
from githarness.report.model import Report
from githarness.report.terminal import diff_lines, styled
from githarness.threads import in_background


@dataclass
class _KeyChoice:
    lines: Sequence[str]  # already styled
    keys: Mapping[str, str]  # none: the answer is typed
    answer: Future[str] = field(default_factory=Future)


class TaskApp(App[None]):
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [
        Binding("ctrl+c", "quit", "Cancel the run", priority=True),
        Binding("tab", "focus_next", "Next pane"),
    ]
    CSS = """
    #agent { background: $primary; text-style: bold; padding: 0 1; }
    #panes { height: 1fr; }
    #calls, #changes, #asking { border: round $panel-lighten-3; background: $background; padding: 0 1; }
    #calls:focus, #changes:focus { border: round $primary; }
    #calls { width: 2fr; overflow: hidden auto; }
    #changes { width: 3fr; }
    #asking { height: auto; max-height: 45%; border: round $warning; display: none; }
    #keys { height: auto; padding: 0 1; display: none; }
    #answer { display: none; }
    """

    def __init__(self, work: Callable[[UserInterface], Report]) -> None:
        super().__init__()
        self._run_task = work
        self._work: Future[Report] | None = None
        self._worker_id: int | None = None
        self._ending = threading.Lock()
        self._was_interrupted = False
        self._question: _KeyChoice | None = None

    def compose(self) -> ComposeResult:
        yield Static("starting", id="agent")
        with Horizontal(id="panes"):
            yield RichLog(id="calls", wrap=True, min_width=10, max_lines=2000)
            yield VerticalScroll(Static(id="diff"), id="changes")
        yield VerticalScroll(Static(id="question"), id="asking")
        yield Static(id="keys")
        yield Input(id="answer", placeholder="Type, then press Enter")
        yield Footer()

    def on_mount(self) -> None:
        self.query_one("#calls").border_title = "Tool calls"
        self.query_one("#changes").border_title = "Proposal"
        self.query_one("#changes").focus()
        self._work = in_background(self._do_work)
        self._work.add_done_callback(lambda _: self.call_later(self.exit))

    def result(self) -> Report:
        """The report, once the view has closed. Work that is still going on is interrupted, and left to clean up."""
        if self._work is None:
            raise KeyboardInterrupt
        # Python drops an exception that arrives during a finalizer, as one does after each call to git.
        dropped: list[sys.UnraisableHookArgs] = []
        report_dropped, sys.unraisablehook = sys.unraisablehook, dropped.append
        try:
            is_sent = self._interrupt()
            while not wait([self._work], 0.05).done:
                while dropped:
                    if (error := dropped.pop()).exc_type is KeyboardInterrupt:
                        is_sent = False
                    else:
                        report_dropped(error)
                is_sent = is_sent or self._interrupt()
        finally:
            sys.unraisablehook = report_dropped
        return self._work.result()

    def _interrupt(self) -> bool:
        """Raise KeyboardInterrupt in the working thread. Say whether that was at work."""
        with self._ending:
            if self._worker_id:
                # Only the main thread gets signals, and Textual needs that one.
                thread, error = ctypes.c_ulong(self._worker_id), ctypes.py_object(KeyboardInterrupt)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)
                self._was_interrupted = True
            return bool(self._worker_id)

    def stop_if_interrupted(self) -> None:
        """Stop work that went on after its interrupt, which `shutil.rmtree` for one can turn into an OSError."""
        with self._ending:
            if self._was_interrupted:
                self._worker_id = None  # A further interrupt would break off the clean-up.
                raise KeyboardInterrupt

    def _do_work(self) -> Report:
        self._worker_id = threading.get_ident()
        try:
            return self._run_task(TextualUI(self))
        finally:
            with self._ending:
                self._worker_id = None

    def show_activity(self, agent: str, activity: str) -> None:
        self.query_one("#agent", Static).update(_text([styled(agent.replace("_", " ").title())]))
        self.query_one("#calls", RichLog).write(_text([f"{styled(agent, dim=True)} {styled(activity)}"]))

    def show_diff(self, diff: str) -> None:
        self.query_one("#diff", Static).update(_text(diff_lines(diff)))

    def show_question(self, question: _KeyChoice | None) -> None:
        self._question = question
        keys, is_typed = question.keys if question else {}, bool(question and not question.keys)
        labels = (f"{styled(key, bold=True, fg='yellow')} {label}" for key, label in keys.items())
        self.query_one("#question", Static).update(_text(question.lines if question else []))
        self.query_one("#keys", Static).update(_text(["   ".join(labels)]))
        for name, is_shown in (("#asking", bool(question)), ("#keys", bool(keys)), ("#answer", is_typed)):
            self.query_one(name).display = is_shown
        self.query_one(Input).clear()
        self.query_one("#asking").scroll_home(animate=False)
        self.query_one("#answer" if is_typed else "#changes").focus()

    def on_key(self, event: events.Key) -> None:
        if self._question and event.key in self._question.keys:
            self._reply(event.key)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._reply(event.value.strip())

    def _reply(self, answer: str) -> None:
        if question := self._question:
            self.show_question(None)
            question.answer.set_result(answer)


class TextualUI(UserInterface):
    """Passes the working thread's progress and questions to the full-screen view."""

    def __init__(self, view: TaskApp) -> None:
        self._view = view

    def tell(self, agent: str, activity: str) -> None:
        self._view.stop_if_interrupted()
        self._view.call_later(self._view.show_activity, agent, activity)

    def show_diff(self, diff: str) -> None:
        self._view.call_later(self._view.show_diff, diff)

    def allows(self, action: Action) -> bool:
        lines = [
            styled(action.what, bold=True),
            styled(f"Reach: {action.reach}"),
            styled(f"Undo: {action.undo}"),
        ]
        return self._ask(lines, {"y": "allow it, this once", "n": "refuse"}) == "y"

    def answers(self, questions: Sequence[str]) -> str | None:
        lines = [styled(line, bold=True) for question in questions for line in question.split("\n")]
        return self._ask([*lines, styled("An empty answer stops the run.", dim=True)], {}) or None

    def decides(self, report: Report, *, checkpoint: bool) -> ProposalChoice:
        if report.proposal:
            self.show_diff(report.proposal.diff)
            report = replace(report, proposal=replace(report.proposal, diff=""))
        *details, verdict = undecided(report)
        lines = [verdict, *([] if checkpoint else [ACCEPTING]), "", *details]
        key = self._ask(lines, choices(checkpoint))
        return choice_for(key, partial(self._ask, ["What should change?"], {}))

    def _ask(self, lines: Sequence[str], keys: Mapping[str, str]) -> str:
        question = _KeyChoice(lines, keys)
        self._view.call_later(self._view.show_question, question)
        while not wait([question.answer], 0.05).done:  # A wait without end could not be interrupted.
            self._view.stop_if_interrupted()
        return question.answer.result()


def _text(lines: Sequence[str]) -> Text:
    return Text.from_ansi("\n".join(lines))
