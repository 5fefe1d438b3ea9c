import os
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from tests.pipeline.conftest import loop, plain  # noqa: F401  (fixtures)
from tests.pipeline.looping import BUGGY, eventually

pytestmark = pytest.mark.fresh
pty = pytest.importorskip("pty")
TAKE_TERMINAL = "import os; os.login_tty(0); os.execvp('bash', ['bash', '--norc', '--noprofile', '-i'])"


class Shell:
    """An interactive bash at a pseudo-terminal."""

    def __init__(self, folder):
        self._screen, terminal = pty.openpty()
        env = os.environ | {"GITHARNESS_HOOKS_WAIT": "0", "TERM": "xterm", "HISTFILE": os.devnull}
        self.process = subprocess.Popen(
            [sys.executable, "-c", TAKE_TERMINAL], cwd=folder, env=env, stdin=terminal
        )
        os.close(terminal)
        self.shown = ""
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with suppress(OSError):
            while chunk := os.read(self._screen, 4096):
                self.shown += chunk.decode(errors="replace")

    def type(self, line):
        os.write(self._screen, f"{line}\n".encode())


@pytest.fixture
def shell(loop):  # noqa: F811
    loop.project.stage({"shop.py": BUGGY})
    loop.released.clear()
    created = Shell(loop.project.root)
    yield created
    created.process.kill()
    created.process.wait()


def test_an_idle_shell_is_told_once_the_commits_editor_has_closed(loop, shell):  # noqa: F811
    shell.type("GIT_EDITOR='read -r line </dev/tty; echo $line >' git commit")
    eventually(lambda: loop.model.requests)
    (worker,) = loop.workers()
    loop.released.set()
    eventually(lambda: not loop.workers())
    assert "Division by zero" not in shell.shown
    shell.type("A message")
    worker.wait(120)
    eventually(lambda: "githarness fix" in shell.shown)
    assert "the review of your commit found 1 Critical" in shell.shown and "Division by zero" in shell.shown


def test_nothing_is_written_over_another_program(loop, shell):  # noqa: F811
    shell.type("git commit -m Change; cat")
    eventually(lambda: loop.model.requests)
    (worker,) = loop.workers()
    loop.released.set()
    worker.wait(120)
    shell.type("the end")
    eventually(lambda: "the end" in shell.shown)
    assert "Division by zero" not in shell.shown and loop.open() == [("shop.py", 5)]


def finish_review(loop, shell):  # noqa: F811
    """Let the review end, and wait until the terminal holds all that it wrote."""
    (worker,) = loop.workers()
    loop.released.set()
    worker.wait(120)
    shell.type("echo the $((1 + 1))nd")
    eventually(lambda: "the 2nd" in shell.shown)


def test_a_commit_that_is_aborted_and_tried_again_is_told_of_once(loop, shell):  # noqa: F811
    shell.type("GIT_EDITOR=true git commit; git commit -m Change")
    eventually(lambda: "1 file changed" in shell.shown)
    finish_review(loop, shell)
    assert shell.shown.count("Division by zero") == 1 and len(loop.model.sent("critique")) == 1


def test_a_result_that_finds_the_shell_busy_is_told_with_the_next(loop, shell):  # noqa: F811
    loop.project.write({"other.py": "x = 1\n"})
    editor = "GIT_EDITOR='read -r line </dev/tty; echo $line >'"
    shell.type(f"git commit -m Change; git add other.py; {editor} git commit")
    eventually(lambda: shell.shown.count("goes on in the background") == 2)
    (worker,) = loop.workers()
    loop.released.set()
    eventually(lambda: not loop.workers())
    shell.type("A message")
    worker.wait(120)
    eventually(lambda: "the review of your commits found 1 Critical" in shell.shown)


def shown_after(loop, shell, commands):  # noqa: F811
    """What the terminal holds once the review of a commit has ended, with these commands run meanwhile."""
    shell.type(f"git commit -m Change; {commands}; echo the $((0 + 1))st")
    eventually(lambda: "the 1st" in shell.shown)
    finish_review(loop, shell)
    return shell.shown


@pytest.mark.parametrize("fix", ["git checkout main shop.py", "git checkout main shop.py; git commit -m Fix"])
def test_a_finding_that_is_already_fixed_is_not_told(loop, shell, fix):  # noqa: F811
    assert "Division by zero" not in shown_after(loop, shell, fix)
    assert loop.model.sent("reflection")


def test_a_finding_on_a_branch_that_was_left_names_the_branch(loop, shell):  # noqa: F811
    shown = shown_after(loop, shell, "git switch main")
    assert "your commit on feature found 1 Critical" in shown and "Details on feature:" in shown
