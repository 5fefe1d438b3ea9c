"""Nothing reaches the working tree but by a decision, and then exactly what was shown."""

import os
import signal
import subprocess
import sys

import pytest

from tests.agents.driving import (
    BUGGY,
    CHECK,
    FIX,
    FIXED,
    attempt,
    content,
    edit,
    policy,
    run,
    sandboxed,
    shell,
    snapshot,
    write,
)
from tests.support.model import calling
from tests.support.terminal import at_terminal


def pipeline(project, *arguments):
    return project.report(*arguments, command="pipeline")


def stages(model):
    return list(dict.fromkeys(each.stage for each in model.requests))


def test_with_no_terminal_the_proposal_waits_for_apply(project, model):
    project.stage({"README.md": "Staged.\n"})
    project.write({"README.md": "Unstaged.\n", "draft.txt": "Untracked.\n"})
    (project.root / "calc.py").chmod(0o600)
    before = snapshot(project)
    result = project.run("run", "Fix add")
    assert (
        result.returncode == 0
        and "+    return a + b" in result.stdout
        and "githarness apply" in result.stdout
    )
    assert "+    return a + b" in project.run("apply", "--dry-run").stdout and snapshot(project) == before
    assert project.run("apply").returncode == 0
    assert snapshot(project) == (before[0] | {project.root / "calc.py": FIXED.encode()}, before[1])
    assert (project.root / "calc.py").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("key", "left", "waits"), [("a", FIXED, False), ("r", BUGGY, False), ("", BUGGY, True)]
)
def test_deciding_at_a_terminal(project, model, key, left, waits):
    exit_code, screen = at_terminal(project, "run", "Fix add", typed=f"{key}\n")
    assert (exit_code, content(project), screen.count("return a + b")) == (0, left, 1)
    assert (project.run("apply").returncode == 0) == waits


def test_asking_for_changes(project, model):
    model.script["scaffolder"] = [FIX, "Done.", calling(edit("calc.py", "a + b", "b + a")), "Done \x1b[2J."]
    exit_code, screen = at_terminal(project, "run", "Fix add", typed="c\nSwap them\na\n")
    assert exit_code == 0 and "Swap them" in model.requests[-1].text and "b + a" in content(project)
    assert "\x1b[2J" not in screen


@pytest.mark.parametrize("flag", [None, "--assume-unchanged", "--skip-worktree"])
def test_apply_refuses_whole_when_a_file_moved_on(project, model, flag):
    model.script["scaffolder"] = [calling(write("a.txt"), write("calc.py", FIXED)), "Done."]
    run(project)
    if flag:
        project.git("update-index", flag, "calc.py")
    project.write({"calc.py": f"# Mine\n{BUGGY}"})
    before, result = snapshot(project), project.run("apply")
    assert result.returncode == 2 and "calc.py" in result.stderr and snapshot(project) == before


def test_an_edit_made_during_the_run_is_not_overwritten(project, model):
    model.script["scaffolder"] = [FIX, lambda _: project.write({"calc.py": "mine = 1\n"}) or "Done."]
    report = run(project, "--auto-approve")
    assert (report["exit"], report["reasons"], content(project)) == (3, ["not-applied"], "mine = 1\n")


def test_apply_in_part_and_then_the_rest(project, model):
    model.script["documenter"] = [
        calling(edit("calc.py", "def", "# Sums.\ndef"), write("docs/a.md")),
        "Done.",
    ]
    pipeline(project, "Fix add")
    assert project.run("apply", "--only", "nobody").returncode == 2
    project.run("apply", "--only", "scaffolder")
    assert content(project) == FIXED and not (project.root / "docs").exists()
    project.run("apply", "--only", "docs")
    assert content(project) == FIXED and content(project, "docs/a.md") == "text\n"
    project.run("apply")
    assert content(project) == f"# Sums.\n{FIXED}"


@pytest.mark.parametrize("autocrlf", ["false", "true"])
def test_files_keep_their_bytes(project, model, autocrlf):
    project.git("config", "core.autocrlf", autocrlf)
    project.commit(
        {
            "edited.txt": b"one\r\ntwo\r\nthree\r\n",
            "written.txt": b"\xef\xbb\xbfone\r\n",
            "latin.txt": b"caf\xe9\r\none\r\n",
        }
    )
    calls = [
        edit("edited.txt", "one\ntwo", "1\n2"),
        write("written.txt", "1\n2\n"),
        edit("latin.txt", "one", "1"),
    ]
    _, told = attempt(project, model, *calls, write("latin.txt", "caf\ufffd\n"), edit("edited.txt", "e", "E"))
    assert "not UTF-8" in told[3] and "more than once" in told[4]
    assert content(project, "edited.txt") == "1\r\n2\r\nthree\r\n"
    assert content(project, "written.txt") == "\ufeff1\r\n2\r\n"
    assert (project.root / "latin.txt").read_bytes() == b"caf\xe9\r\n1\r\n"


def test_an_edit_keeps_the_encoding_and_a_notebook_stays_json(project, model):
    def saved(word):
        return {
            "wide.txt": f"上\r\n{word}\r\n".encode("utf-16"),
            "latin.txt": f"café\n{word}\n".encode("cp1252"),
            "a.ipynb": f'{{"cells": [{{"cell_type": "code", "source": ["f(\\"{word}\\")"]}}]}}'.encode(),
        }

    project.commit(saved("one"))
    calls = [edit(path, "one", "thé") for path in ("wide.txt", "latin.txt")]
    attempt(project, model, *calls, edit("a.ipynb", '"one"', '"thé"'), write("a.ipynb", "f()"))
    assert {path: (project.root / path).read_bytes() for path in saved("")} == saved("thé")


def test_mixed_line_endings_stay_mixed(project, model):
    project.commit({"mixed.txt": b"one\r\ntwo\nthree\r\n"})
    attempt(project, model, edit("mixed.txt", "one", "1"))
    assert content(project, "mixed.txt") == "1\r\ntwo\nthree\r\n"


@sandboxed
def test_a_commands_renames_modes_and_odd_names_are_applied(project, model):
    odd = shell("sh", "-c", r"""printf '\0\1' > "$(printf 'caf\351')" """)
    report, _ = attempt(
        project, model, shell("mv", "README.md", "NOTES.md"), shell("chmod", "+x", "calc.py"), odd
    )
    assert report["proposal"]["state"] == "applied" and content(project, os.fsdecode(b"caf\xe9")) == "\0\1"
    assert content(project, "NOTES.md") == "A project.\n" and not (project.root / "README.md").exists()
    assert os.access(project.root / "calc.py", os.X_OK)


def test_each_stage_sees_earlier_output(project, model):
    assert pipeline(project, "Fix add", "--auto-approve")["exit"] == 0 and content(project) == FIXED
    assert stages(model) == ["route", "scaffolder", "test_engineer", "documenter", "optimizer", "critique"]
    assert all(each in model.sent("optimizer")[0].text for each in ("Tests suffice.", "+    return a + b"))


def test_the_supervisor_alone_reviews_what_is_uncommitted(project, model):
    project.write({"calc.py": BUGGY.replace("-", "*")})
    model.finds("calc.py", "return a * b")
    report = run(project, agent="supervisor")
    assert (report["exit"], report["proposal"], stages(model)) == (1, None, ["critique", "reflection"])


def test_checkpoints_without_a_terminal_resume_with_the_same_skips(project, model):
    first = pipeline(
        project, "Fix add", "--checkpoint", "--skip", "test-engineer,optimizer", "--auto-approve"
    )
    assert (first["exit"], first["reasons"], content(project)) == (3, ["checkpoint"], BUGGY)
    assert "pipeline --resume" in first["nextStep"]
    model.requests.clear()
    assert pipeline(project, "--resume", "last")["exit"] == 0 and stages(model) == ["documenter", "critique"]


def test_a_checkpoint_reruns_its_stage_with_feedback(project, model):
    arguments = "pipeline", "Fix add", "--checkpoint", "--skip", "test_engineer,optimizer"
    exit_code, _ = at_terminal(project, *arguments, typed="g\nc\nMention floats\ng\na\n")
    assert ["Mention floats" in each.text for each in model.sent("documenter")] == [False, True]
    assert (exit_code, content(project)) == (0, FIXED)


def test_running_one_stage_again_does_not_hide_an_unfinished_one(project, model):
    model.script["scaffolder"] = [FIX, calling(("list_files", {}))]
    assert pipeline(project, "Fix add")["reasons"] == ["repeated-call"]
    report = pipeline(project, "--resume", "last", "--agent", "documenter", "--auto-approve")
    assert (report["exit"], report["reasons"], content(project)) == (3, ["unfinished"], BUGGY)
    model.script["scaffolder"] = "Done."
    assert pipeline(project, "--resume", "last", "--auto-approve")["exit"] == 0 and content(project) == FIXED


def test_a_critical_finding_stands_until_a_rerun_mends_it(project, model):
    model.finds("calc.py", "return a + b")
    assert pipeline(project, "Fix add", "--auto-approve")["reasons"] == ["critical-finding"]
    again = "--resume", "last", "--auto-approve", "--feedback", "Swap them", "--agent"
    assert pipeline(project, *again, "documenter")["exit"] == 1 and content(project) == BUGGY
    model.requests.clear()
    model.defects.clear()
    model.script["scaffolder"] = [calling(edit("calc.py", "a + b", "b + a")), "Done."]
    assert pipeline(project, *again, "scaffolder")["exit"] == 0 and "b + a" in content(project)
    assert stages(model) == ["scaffolder", "critique"]
    assert "Swap them" in model.requests[0].text and "Defect in calc.py" in model.requests[0].text


@sandboxed
@pytest.mark.parametrize("number", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
@pytest.mark.parametrize("step", ["briefing:", "write_file", "run_shell", "gate unit", "supervisor:"])
def test_an_interruption_at_any_step_leaves_the_files_alone(project, model, step, number):
    project.commit(policy(gates=[CHECK]))
    project.stage({"README.md": "Staged.\n"})
    project.write({"README.md": "Unstaged.\n"})
    model.script["scaffolder"] = [FIX, calling(shell("touch", "made.txt")), "Done."]
    before = snapshot(project)
    command = [sys.executable, "-m", "githarness", "pipeline", "Fix add", "--auto-approve"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=project.root, text=True, start_new_session=True, **pipes) as process:
        next(line for line in process.stderr if step in line)
        os.killpg(process.pid, number)  # as a terminal does: git's processes get it too
        output, errors = process.communicate(timeout=60)
    assert process.returncode == (130 if number == signal.SIGINT else -number), errors
    assert snapshot(project) == before
    assert number != signal.SIGINT or "pipeline --resume" in output
    if step == "run_shell":
        assert (
            pipeline(project, "--resume", "last", "--auto-approve")["exit"] == 0 and content(project) == FIXED
        )
