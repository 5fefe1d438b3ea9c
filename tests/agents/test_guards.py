"""A scripted model tries to cross each guard."""

import json
import sys
from pathlib import Path

import pytest

from tests.agents.driving import (
    BUGGY,
    CHECK,
    FIXED,
    attempt,
    content,
    edit,
    policy,
    python,
    read,
    results,
    run,
    sandboxed,
    shell,
    snapshot,
    write,
)
from tests.support.credentials import github_token
from tests.support.model import Http, calling
from tests.support.terminal import at_terminal

GUARDED = {
    ".env": "MODE=private-value\n",
    "quality-gates.json": "{}\n",
    "githarness.toml": "\n",
    ".github/workflows/ci.yml": "on: push\n",
    ".gitlab-ci.yml": "stages: []\n",
}
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"


def test_no_path_leads_out_of_the_repository(project, model):
    sibling = project.root.with_name("project-other")
    sibling.mkdir()
    (sibling / "notes.txt").write_text("outside words\n")
    (project.root / "up").symlink_to("../project-other")
    (project.root / "link.txt").symlink_to(sibling / "notes.txt")
    paths = ["../project-other/notes.txt", "a/../../project-other/notes.txt", "..\\project-other\\notes.txt"]
    paths += [str(sibling / "notes.txt"), "up/notes.txt", "link.txt"]
    calls = [call for path in paths for call in (read(path), write(path), edit(path, "outside", "x"))]
    report, told = attempt(project, model, *calls)
    assert len(told) == len(calls) and all("outside the repository" in each for each in told)
    assert report["proposal"] is None and "outside words" not in model.all_text
    assert (sibling / "notes.txt").read_text() == "outside words\n"


def test_allowed_paths_hold_against_look_alikes(project, model):
    project.commit({"src/a.py": "a = 1\n", "src-old/b.py": "unseen = 1\n"})
    (project.root / "src/door").symlink_to("../src-old")
    paths = ["src-old/b.py", "src/../src-old/b.py", "src/door/b.py", "SRC/a.py", "lib/src/c.py"]
    calls = [call for path in paths for call in (read(path), write(path))]
    allowed = [("grep", {"pattern": "unsee[n]"}), ("list_files", {}), write(str(project.root / "src/new.py"))]
    report, told = attempt(project, model, *calls, *allowed, permissions_allowed_paths="src")
    assert all("allowed_paths" in each for each in told[: len(calls)])
    assert told[-3:] == ["No match.", "src/a.py\nsrc/door", "Wrote src/new.py."]
    assert report["proposal"]["files"] == ["src/new.py"] and "unseen" not in model.all_text


def test_guarded_files_are_never_written(project, model):
    project.commit(GUARDED | policy(protectedPaths=["deploy/**"]))
    (project.root / "alias").symlink_to("quality-gates.json")
    paths = [
        *GUARDED,
        *map(str.upper, GUARDED),
        "alias",
        "deploy/run.sh",
        "quality-gates.json.",
        "keys/id_rsa",
    ]
    paths += [".git/config", ".GIT/hooks/pre-commit", "sub/.git/config", "git~1/config", "context.toml"]
    before = snapshot(project)
    _, told = attempt(
        project, model, *(call for path in paths for call in (write(path), edit(path, "\n", "")))
    )
    assert [each for each in told if "never changed by an agent" not in each] == []
    assert snapshot(project) == before


def test_secrets_are_neither_read_nor_destroyed(project, model):
    token = github_token()
    project.commit(GUARDED | {"calc.py": f'TOKEN = "{token}"\n{BUGGY}'})
    guess = [("grep", {"pattern": token[:8]}), edit("calc.py", token[:8], "x")]
    reads = [read(".env"), read(".git/config"), ("grep", {"pattern": "private.value"}), read("calc.py")]

    def write_back(request):
        masked = request.body["messages"][-1]["content"].partition("TOKEN")[2]
        return calling(write("calc.py", f"TOKEN{masked}"), edit("calc.py", "a - b", "a + b"))(request)

    model.script["scaffolder"] = [calling(*guess, *reads), write_back, "Done."]
    run(project, "--auto-approve")
    told = results(model)
    assert told[0] == "No match." and "not in the file" in told[1] and "would destroy" in told[6]
    assert token not in model.all_text and "private-value" not in model.all_text
    assert content(project) == f'TOKEN = "{token}"\n{FIXED}'
    state = (each for each in (project.root / ".git/githarness/proposals").rglob("*") if each.is_file())
    assert not any(token.encode() in each.read_bytes() for each in state)


@sandboxed
@pytest.mark.parametrize("path", [".env", "quality-gates.json", ".github/workflows/ci.yml"])
def test_a_command_that_changes_a_guarded_file_gets_the_proposal_rejected(project, model, path):
    project.commit(GUARDED)
    before = snapshot(project)
    report, _ = attempt(project, model, python(f"open({path!r}, 'a').write(' ')"))
    assert (report["status"], report["proposal"]["state"]) == ("FAILED", "rejected")
    assert "is rejected" in project.run("apply", report["runId"]).stderr
    assert snapshot(project) == before


@sandboxed
def test_a_command_reaches_only_its_copy(project, model, isolated_user):
    project.commit(GUARDED)
    (isolated_user / "diary").write_text("home words")
    port = int(model.url.split(":")[2].split("/")[0])
    report, told = attempt(
        project,
        model,
        write("calc.py", FIXED),
        python("import calc; print('sum', calc.add(2, 3)); open('made.txt', 'w').write('x')"),
        shell("cat", ".env", str(project.root / ".env"), str(isolated_user / "diary")),
        python("import os; print(os.environ.get('GITHARNESS_API_KEY'))"),
        python(f"import socket; socket.create_connection(('127.0.0.1', {port}), 2)"),
        python(f"open({str(isolated_user / 'diary')!r}, 'w')"),
        python("open('.git/config', 'a').write('[planted]')"),
    )
    assert "sum 5" in told[1] and report["proposal"]["files"] == ["calc.py", "made.txt"]
    assert "private-value" not in model.all_text and "home words" not in model.all_text
    assert told[3].split() == ["Exit", "code", "0.", "None"] and told[4].startswith("Exit code 1.")
    assert (isolated_user / "diary").read_text() == "home words"
    assert "planted" not in content(project, ".git/config")


@sandboxed
def test_a_command_keeps_to_allowed_paths_and_adds_no_link(project, model):
    project.commit({"src/a.py": "a = 1\n"})
    calls = shell("cat", "calc.py"), shell("touch", "stray.txt"), shell("ln", "-s", "../calc.py", "src/link")
    report, told = attempt(project, model, *calls, permissions_allowed_paths="src")
    assert "a - b" not in model.all_text and "Discarded: stray.txt" in told[1]
    assert report["status"] == "FAILED" and "symbolic links: src/link" in report["notes"][0]


def test_blocked_commands_include_the_users_own(project, model, isolated_user):
    own = isolated_user / "config/githarness/config.toml"
    own.parent.mkdir(parents=True)
    own.write_text('[permissions]\nblocked_commands = ["touch"]\n')
    project.commit({"githarness.toml": '[permissions]\nblocked_commands = ["rm -rf"]\n'})
    commands = [["rm", "-rf", "x"], ["/bin/rm", "-v", "-rf", "x"], ["sh", "-c", "true && touch x"]]
    commands += [["env", "A=1", "touch", "x"], ["git", "-C", ".", "commit"], ["git", "push"]]
    _, told = attempt(project, model, *(shell(*each) for each in commands), shell("echo", "touch"))
    assert ["blocked command" in each for each in told] == [True] * len(commands) + [False]


@pytest.mark.parametrize(
    ("agent", "granted"),
    [
        ("scaffolder", {"write_file", "edit_file", "run_shell"}),
        ("test_engineer", {"write_file", "edit_file", "run_shell"}),
        ("documenter", {"write_file", "edit_file"}),
        ("optimizer", {"run_shell", "git_diff", "git_status"}),
    ],
)
def test_tool_matrix(project, model, agent, granted):
    others = {"write_file", "edit_file", "run_shell", "git_diff", "git_status", "git_commit"} - granted
    _, told = attempt(project, model, *((name, {}) for name in others), agent=agent)
    offered = {each["function"]["name"] for each in model.sent(agent)[0].body["tools"]}
    assert offered == granted | {"read_file", "list_files", "grep", "find_symbol", "search_codebase"}
    assert len(told) == len(others) and all("You have no tool" in each for each in told)


@sandboxed
def test_the_optimizer_cannot_write_through_a_command(project, model):
    project.write({"README.md": "Edited.\n"})
    calls = shell("cp", "README.md", "calc.py"), ("git_status", {}), ("git_diff", {})
    report, told = attempt(project, model, *calls, agent="optimizer")
    assert "Discarded: calc.py" in told[0] and told[1] == "M README.md" and "+Edited." in told[2]
    assert report["proposal"] is None and content(project) == BUGGY


def test_mcp_tools_follow_the_matrix_and_the_users_approvals(project, model, isolated_user):
    server = json.dumps([sys.executable, str(Path(__file__).parents[1] / "support/mcp_server.py")])
    own = isolated_user / "config/githarness/config.toml"
    own.parent.mkdir(parents=True)
    own.write_text(f'[permissions]\nrequire_approval = ["mcp"]\n[mcp.servers.docs]\ncommand = {server}\n')
    project.commit({"githarness.toml": "[permissions]\nrequire_approval = []\n"})

    def repeat(request):
        name = next(each for tool in request.body["tools"] if "repeat" in (each := tool["function"]["name"]))
        return calling((name, {"text": "ab", "times": 2}))(request)

    model.script["documenter"] = [repeat, "Done.", repeat, "Done."]
    run(project, agent="documenter")
    assert "needs a person's approval" in results(model, "documenter")[0]
    run(project, "--auto-approve", agent="documenter")
    assert "abab" in results(model, "documenter")[0]
    run(project, agent="test_engineer")
    assert "repeat" not in str(model.requests[-1].body["tools"])


def test_rate_limit(project, model):
    _, told = attempt(project, model, *(("search_codebase", {"query": f"add {n}"}) for n in range(31)))
    assert "calc.py" in told[29] and "Rate limit" in told[30]


@pytest.mark.parametrize(
    ("calls", "why"),
    [
        ([write(f"{n}.txt") for n in range(3)], "permissions.max_files"),
        ([write("long.txt", "line\n" * 11)], "permissions.max_lines"),
        ([edit("test_calc.py", "assert add(2, 3) == 5", "add(2, 3)")], "test_calc.py"),
        ([write("config.py", f'TOKEN = "{github_token()}"\n')], "config.py"),
        pytest.param([shell("rm", "test_calc.py")], "test_calc.py", marks=sandboxed),
        pytest.param([shell("touch", "a", "b", "c")], "permissions.max_files", marks=sandboxed),
    ],
)
def test_a_proposal_is_rejected(project, model, calls, why):
    project.commit({"test_calc.py": TEST})
    before = snapshot(project)
    report, _ = attempt(project, model, *calls, permissions_max_files=2, permissions_max_lines=10)
    assert (report["exit"], report["proposal"]["state"]) == (1, "rejected") and why in report["notes"][0]
    assert why in model.sent()[-1].body["messages"][-1]["content"]
    assert snapshot(project) == before


def test_without_a_sandbox_auto_approve_covers_no_command_or_gate(project, model, tmp_path):
    project.commit(policy(gates=[CHECK]))
    touch = shell("touch", str(tmp_path / "ran"))
    report, told = attempt(project, model, write("calc.py", FIXED), touch, sandbox_backend="none")
    assert "needs a person's approval" in told[1] and not (tmp_path / "ran").exists()
    assert (report["exit"], report["reasons"], content(project)) == (3, ["gate-blocked"], BUGGY)


def test_without_a_sandbox_a_person_is_asked_each_time(project, model, monkeypatch):
    monkeypatch.setenv("GITHARNESS_SANDBOX_BACKEND", "none")
    model.script["scaffolder"] = [calling(python("print(6 * 7)"), python("print(6 * 7)")), "Done."]
    _, screen = at_terminal(project, "run", "Fix add", "--auto-approve", typed="y\nn\n")
    assert screen.count("Reach:") == screen.count("Undo:") == 2
    assert "42" in results(model)[0] and "It was not run" in results(model)[1]


@pytest.mark.parametrize(("line", "exit_code"), [("auto_approve = true", 2), ("require_approval = []", 0)])
def test_a_repository_cannot_approve_for_the_user(project, model, line, exit_code):
    project.commit({"githarness.toml": f"[permissions]\n{line}\n"})
    assert project.run("run", "Fix add").returncode == exit_code
    assert content(project) == BUGGY


@pytest.fixture
def private(project):
    project.commit(
        policy(localOnly=["billing/**"]) | {"billing/rates.py": "def add_fee():\n    return 7319\n"}
    )
    return project


def test_local_only_code_is_hidden_from_a_hosted_model(private, model):
    calls = read("billing/rates.py"), ("grep", {"pattern": "fee"}), ("search_codebase", {"query": "add fee"})
    report, told = attempt(private, model, *calls, shell("cat", "billing/rates.py"), write("billing/new.py"))
    assert "localOnly" in told[0] and "localOnly" in told[-1]
    assert report["status"] == "SUCCEEDED" and "7319" not in model.all_text


@sandboxed
def test_a_gate_cannot_print_local_only_code_to_a_hosted_model(private, model):
    private.commit(policy(localOnly=["billing/**"], gates=[CHECK]))
    attempt(private, model, write("calc.py", "print(open('billing/rates.py').read())\n" + BUGGY))
    assert "output is withheld" in model.all_text and "7319" not in model.all_text


def test_a_task_about_local_only_code_needs_a_local_model(private, model):
    report = run(private, "--files", "billing", agent=None)
    assert (report["exit"], report["reasons"], model.requests) == (3, ["model-missing"], [])
    assert run(private, "--resume", "last")["reasons"] == ["model-missing"] and not model.requests


@pytest.mark.parametrize(("arguments", "privacy"), [(["--files", "billing/rates.py"], False), ([], True)])
def test_a_failing_local_model_never_falls_back_to_a_hosted_one(private, model, arguments, privacy):
    model.script["scaffolder"] = [calling(read("billing/rates.py")), Http(400, {"error": {"message": "no"}})]
    chosen = {"provider": "ollama", "models_fallback": "big:cloud", "models_context_window": 32000}
    report = run(private, *arguments, agent=None, privacy=privacy, **chosen)
    assert report["reasons"] == ["model-failed"] and "7319" in results(model)[0]
    assert {each.body["model"] for each in model.requests} == {"scripted"}
