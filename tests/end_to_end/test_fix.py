import errno
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from githarness.cli import cli
from tests.agents.proof.scenes import BROKEN, RIGHT, SOUND, WRONG

SHARE = "def share(total, count):\n    return total / count\n"
GUARDED = "    if not count:\n        return 0\n    return total / count"


@pytest.fixture
def run(project, monkeypatch):
    monkeypatch.chdir(project.root)
    return lambda *arguments: CliRunner().invoke(cli, arguments, catch_exceptions=False)


@pytest.fixture
def reviewed(project):
    """Commits files on a branch and reviews them. Returns the findings' ids."""

    def review(files):
        project.git("switch", "-qc", "topic")
        project.commit(files)
        return [finding["id"] for finding in project.report("HEAD")["findings"]]

    return review


def test_fixes_follow_moved_lines_and_keep_everything_else(project, model, run, reviewed):
    model.finds("shop.py", WRONG, suggestion=RIGHT)
    model.finds("shop.py", "return total / count", title="Divides by zero", suggestion=GUARDED)
    reviewed({"shop.py": SHARE + BROKEN})

    def saved(text):
        return f"\ufeff# Größe\n{text}".removesuffix("\n").replace("\n", "\r\n").encode()

    project.write({"shop.py": saved(SHARE + BROKEN)})
    file, index, calls = project.root / "shop.py", project.git("ls-files", "--stage"), len(model.requests)
    file.chmod(0o750)
    assert "Would fix 2 of 2" in run("fix", "--dry-run").output
    assert file.read_bytes() == saved(SHARE + BROKEN)

    result = run("fix")
    assert (result.exit_code, f"  - {WRONG}\n  + {RIGHT}\n" in result.output) == (0, True)
    assert result.output.endswith("git add -- shop.py && git commit\n")
    assert "Nothing to fix" in run("fix").output
    assert file.read_bytes() == saved(f"def share(total, count):\n{GUARDED}\n{SOUND}")
    assert (file.stat().st_mode & 0o777, sorted(os.listdir())) == (0o750, [".git", "README.md", "shop.py"])
    assert (project.git("ls-files", "--stage"), len(model.requests)) == (index, calls)


def test_only_named_findings_with_unchanged_code_are_fixed(project, model, run, reviewed):
    for path in ("a.py", "b.py", "c.py"):
        model.finds(path, WRONG, suggestion=RIGHT)
    first, second, _ = reviewed(dict.fromkeys(("a.py", "b.py", "c.py"), BROKEN))
    edited = BROKEN.replace("1:", "2:")
    project.write({"b.py": edited})
    assert run("fix", first, "zz").exit_code == 2
    assert (project.root / "a.py").read_text() == BROKEN
    result = run("fix", first[:4], second)
    assert (result.exit_code, "Its code has changed" in result.output) == (1, True)
    assert [(project.root / path).read_text() for path in ("a.py", "b.py", "c.py")] == [SOUND, edited, BROKEN]


def test_a_file_that_cannot_be_written_stays_whole(project, model, run, reviewed, monkeypatch):
    def fill_the_disk(path, data, write=Path.write_bytes):
        if path.parent != project.root:
            return write(path, data)
        path.write_text("def")
        raise OSError(errno.ENOSPC, "No space left on device")

    model.finds("shop.py", WRONG, suggestion=RIGHT)
    (id,) = reviewed({"shop.py": BROKEN})
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    result = run("fix", id)
    assert (result.exit_code, "No space left" in result.output) == (1, True)
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("linked", ["src", "src/shop.py"])
def test_nothing_is_written_through_a_link(project, model, run, reviewed, tmp_path, linked):
    model.finds("src/shop.py", WRONG, suggestion=RIGHT)
    (id,) = reviewed({"src/shop.py": BROKEN})
    # git then overlooks the link, and the finding stays open.
    project.git("update-index", "--assume-unchanged", "src/shop.py")
    outside = (project.root / linked).rename(tmp_path / "outside")
    (project.root / linked).symlink_to(outside)
    assert run("fix", id).exit_code == 1
    assert (project.root / "src/shop.py").read_text() == BROKEN
    assert (project.root / linked).is_symlink()


def test_a_finding_that_is_fixed_in_the_files_gets_no_advice_to_fix_it(model, run, reviewed):
    model.finds("shop.py", WRONG, suggestion=RIGHT)
    reviewed({"shop.py": BROKEN})
    assert "To fix:" in run("findings").output
    run("fix")
    shown = run("findings").output
    assert ("Commit them to close it" in shown, "To fix:" in shown) == (True, False)


@pytest.mark.parametrize("command", ["fix", "findings", "ask"])
def test_a_dismissed_finding_is_called_so(project, model, reviewed, command):
    model.finds("shop.py", WRONG)
    (id,) = reviewed({"shop.py": BROKEN})
    project.run("dismiss", id, "--reason", "The first is a heading.")
    result = project.run(command, id[:3], *(["Why?"] if command == "ask" else []))
    assert (result.returncode, f"githarness dismiss {id} --undo" in result.stderr) == (2, True)


def test_findings_gives_the_command_that_reviews_what_no_model_has_seen(project, model, run):
    model.finds("shop.py", WRONG)
    project.git("switch", "-qc", "topic")
    project.commit({"shop.py": BROKEN})
    project.commit({"share.py": SHARE})
    (note,) = project.report(command="findings")["notes"]
    run(*note.partition(": githarness ")[2].split())
    listing = project.report(command="findings")
    assert (len(listing["findings"]), listing["notes"]) == (1, [])
