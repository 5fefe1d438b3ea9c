import asyncio
import sys
import time
from contextlib import suppress
from functools import partial
from threading import Event

import pytest

from githarness.agents.runner import run_task
from githarness.agents.task import Task
from githarness.cli.tasks import watch
from githarness.errors import UsageError
from githarness.git import selectors
from githarness.pipeline.job import Job
from tests.agents.driving import FIX, content, edit, python, sandboxed, snapshot
from tests.support.model import calling

TaskApp = pytest.importorskip("githarness.cli.ui.tui").TaskApp
MARKUP = "[bold]x[/red] [@click=app.quit]"


def drive(project, *steps):
    """Each step is text to wait for on the screen, and then the keys to press."""
    contract = {"id": "t", "goal": "Fix add", "spec": "", "allowedPaths": ["."], "requiredChecks": []}
    task = Task(contract | {"maxAttempts": 1, "timeoutMs": 600_000})
    view = TaskApp(partial(run_task, Job.of(selectors.worktree(project.repository)), task))

    def screen():
        shown = (each for each in view.query("Static") if each.display and each.parent.display)
        calls = (line.text for line in view.query_one("#calls").lines)
        return "\n".join([*(str(each.render()) for each in shown), *calls])

    async def act():
        async with view.run_test(size=(200, 40)) as pilot:
            for text, keys in steps:
                give_up = time.monotonic() + 60
                while text not in screen():
                    assert time.monotonic() < give_up, screen()
                    await asyncio.sleep(0.02)
                await pilot.press(*keys)
            while view.is_running and view.return_code is None:
                assert time.monotonic() < give_up, screen()
                await asyncio.sleep(0.02)

    asyncio.run(act())
    return view.result()


def test_questions_approvals_changes_and_acceptance(project, model, monkeypatch):
    monkeypatch.setenv("GITHARNESS_SANDBOX_BACKEND", "none")
    model.script["route"] = {"agent": "scaffolder", "questions": [f"Which {MARKUP}?"]}
    commands = calling(python("print(6 * 7)"), python(f"# {MARKUP}"))
    revised = calling(edit("calc.py", "a + b", f"a + b  # {MARKUP}"))
    model.script["scaffolder"] = [FIX, commands, "Done.", revised, "Revised."]
    report = drive(
        project,
        (f"Which {MARKUP}?", [*"sum", "enter"]),
        ("+    return a + b", []),
        ("scaffolder write_file calc.py", []),
        ("-c 'print(6 * 7)'", "y"),
        (f"-c '# {MARKUP}'", "n"),
        ("ask for changes", "c"),
        ("What should change?", [*"a remark", "enter"]),
        (f"+    return a + b  # {MARKUP}", []),
        ("Revised.", "a"),
    )
    assert report.proposal.state == "applied" and MARKUP in content(project)
    assert "Answer: sum" in model.requests[-1].text and "a remark" in model.requests[-1].text
    allowed, refused = [each["content"] for each in model.requests[3].body["messages"][-2:]]
    assert "42" in allowed and "It was not run" in refused


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        ("Done.", "ask for changes"),
        (lambda _: time.sleep(100), "+    return a + b"),
        pytest.param(calling(python("import time; time.sleep(100)")), "run_shell", marks=sandboxed),
    ],
)
def test_quitting_cancels_and_keeps_the_proposal(project, model, reply, shown):
    model.script["scaffolder"] = [FIX, reply]
    before, report = snapshot(project), drive(project, (shown, ["ctrl+c"]))
    assert (report.status, report.proposal.state) == ("CANCELED", "saved") and "--resume" in report.next_step
    assert snapshot(project) == before


def pause():
    for _ in range(3000):
        time.sleep(0.01)


def quit_once(ready, work):
    async def act():
        async with view.run_test() as pilot:
            assert await asyncio.to_thread(ready.wait, 30)
            await pilot.press("ctrl+c")

    view = TaskApp(work)
    asyncio.run(act())
    return view.result()


def test_quitting_cancels_work_that_is_inside_a_finalizer():
    inside = Event()

    class Garbage:
        def __del__(self):
            inside.set()
            pause()

    def work(_ui):
        Garbage()
        try:
            pause()
        except KeyboardInterrupt:
            return "canceled"

    assert quit_once(inside, work) == "canceled"


@pytest.mark.parametrize("step", [lambda ui: ui.tell("scaffolder", "grep"), lambda ui: ui.answers(["Why?"])])
def test_work_that_loses_its_interrupt_stops_at_its_next_step(step):
    started = Event()

    def work(ui):
        with suppress(KeyboardInterrupt):
            started.set()
            pause()
        try:
            step(ui)
        except KeyboardInterrupt:
            return "canceled"

    assert quit_once(started, work) == "canceled"


def test_it_needs_a_terminal(project, model):
    result = project.run("run", "Fix add", "--tui")
    assert result.returncode == 2 and "needs a terminal" in result.stderr and not model.requests


def test_it_names_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "textual", None)
    with pytest.raises(UsageError, match="`tui` extra"):
        watch(print)
