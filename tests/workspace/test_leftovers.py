"""What a command leaves in the copy is reported, and harms neither our own code nor the next command."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from githarness.gates.sandboxed import run_gate_in_sandbox
from githarness.policy.model import Gate
from githarness.workspace.create import create_workspace
from githarness.workspace.untrusted_checkout import MOST_CHANGES
from tests.support.hooks import snapshot
from tests.support.project import Project

LIST = "find . -path ./.git -prune -o -print | sort; cat src/a"
CLEAN = ".\n./README.md\n./src\n./src/a\none"


def test_reports_changes_as_git_would_store_them(project, run):
    files = dict.fromkeys(["edited", "gone", "tool", "touched", "kept.log", "src/target/a"], "old\n")
    project.stage(files | {".gitignore": "*.log\nout/\n", ".gitattributes": "*.bat text eol=crlf\n"})
    ran = run(
        "echo new > edited; rm gone; chmod +x tool; touch touched; echo new > kept.log; ln -s /nowhere link;"
        "mkdir out target __pycache__; touch out/a target/a __pycache__/a .coverage a.log ':(x)' src/target/b;"
        "printf 'a\\r\\n' > a.bat; echo '*' > .gitignore"
    )
    assert not ran.overflow and ran.changes == {
        "edited": ("100644", b"new\n"),
        "kept.log": ("100644", b"new\n"),
        "gone": None,
        "tool": ("100755", b"old\n"),
        "link": ("120000", b"/nowhere"),
        "a.bat": ("100644", b"a\n"),
        ":(x)": ("100644", b""),
        "src/target/b": ("100644", b""),
        ".gitignore": ("100644", b"*\n"),
    }
    assert run("true").changes == {}


def test_bounds_the_changes(project, run):
    project.commit({"small": "b\n"})
    ran = run("truncate -s 500G huge README.md; echo a > small")
    assert ran.overflow and list(ran.changes) == ["small"]
    ran = run(f"touch $(seq {MOST_CHANGES + 1})")
    assert ran.overflow and len(ran.changes) == MOST_CHANGES


@pytest.mark.parametrize(
    ("command", "changed"),
    [
        ("cp -p src/a /tmp/a; printf two > src/a; touch -r /tmp/a src/a", {"src/a"}),
        ("rm -r src; ln -s {outside} src", {"src", "src/a"}),
        ("rm src/a; mkdir src/a; touch src/a/b", {"src/a", "src/a/b"}),
        ("rm -rf .git; ln -s {outside} .git; rm -rf $HOME; ln -s {outside} $HOME", set()),
        ("rm src/a; mkfifo src/a .gitignore .gitattributes $HOME/../refusals; touch b", {"src/a", "b"}),
        ("ln -s {outside}/a $HOME/../refusals", set()),
        ("mkdir d; touch d/a; chmod 0 d/a d src/a src .", {"d/a"}),
        ("python -c \"import os\nfor _ in range(3000): os.mkdir('dd'); os.chdir('dd')\"", set()),
        (
            "git init -q src; for d in . src; do for key in core.fsmonitor filter.x.clean filter.x.smudge; do "
            "git -C $d config $key 'touch {outside}/ran'; done; done; echo '* filter=x' > .gitattributes;"
            "mkdir .git/hooks; cd .git/hooks; printf '#!/bin/sh\ntouch {outside}/ran' > post-index-change;"
            "chmod +x *; echo two > ../../src/a",
            {".gitattributes", "src/a"},
        ),
    ],
)
def test_the_next_command_starts_from_the_tree(project, run, tmp_path, command, changed):
    outside = tmp_path / "outside"
    project.commit({"src/a": "one"})
    project.write({outside / "a": "private"})
    before = snapshot(outside)
    ran = run(command.format(outside=outside))
    assert ran.exit_code == 0 and set(ran.changes) == changed and "private" not in repr(ran)
    assert run(LIST).output == CLEAN and snapshot(outside) == before


def test_the_tree_cannot_call_the_users_filters(project, run, tmp_path):
    project.commit({".gitattributes": "* filter=x"})
    for scope in ("--local", "--global"):
        project.git("config", scope, "filter.x.smudge", f"touch {tmp_path}/ran; cat")
    assert run("true").exit_code == 0 and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "command",
    ["ln -s {real}/junit.xml $0", "ln -s {real} $0", "rmdir ${{0%/*}}; ln -s {real} ${{0%/*}}", "mkfifo $0"],
)
def test_only_a_plain_file_is_a_report(project, sandbox, tmp_path, command):
    project.write({tmp_path / "real/junit.xml": "<testsuite><testcase/></testsuite>"})
    gate = Gate(id="a", run=["sh", "-c", command.format(real=tmp_path / "real"), "{junit}"], retries=1)
    result = run_gate_in_sandbox(project.repository, "HEAD", gate, sandbox=sandbox)
    assert (result.exit_code, result.attempts) == (0, 2) and "wrote no report" in result.reason


def test_shares_no_copy_with_unsandboxed_runs(project, run):
    with create_workspace(project.repository, "HEAD") as workspace:
        gates = f"{workspace.root.stat().st_ino} .\n"
    where = ["ls", "-id", "."]  # a command's output has no path of the copy
    assert len({gates, run(where).output.lstrip(), run(where, None).output.lstrip()}) == 3


def test_runs_beside_others(run):
    with ThreadPoolExecutor() as pool:
        runs = pool.map(run, [f"touch {name}; sleep 0.3" for name in "abc"])
    assert [list(ran.changes) for ran in runs] == [["a"], ["b"], ["c"]]


def test_submodules_come_with_their_tracked_files_and_keep_no_edits(project, run, tmp_path):
    library = Project(tmp_path / "library")
    library.commit({"code": "pinned", ".env": "tracked"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "sub")
    project.write({"sub/.env.local": "private"})
    ran = run("ls -A sub; echo x > sub/code")
    assert (ran.output, ran.changes) == (".env\ncode\n", {})
