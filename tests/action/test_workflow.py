"""`init --github`, and the linters' view of what it writes."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from githarness.policy.loading import parse_policy
from githarness.setup.starter_policy import with_protected
from githarness.setup.workflow_file import PLACEHOLDER, WORKFLOW_FILE, find_action

ACTION = Path(__file__).parents[2] / "action"
PINNED = "acme/githarness/action@" + "0123456789" * 4
PYPROJECT = '[project]\nname = "x"\noptional-dependencies = {test = []}\n[dependency-groups]\ndev = []\n'
PROJECTS = {
    "bare": ({}, []),
    "pip": (
        {"pyproject.toml": PYPROJECT, "requirements.txt": "", "test_x.py": ""},
        ["python -m pip install -r requirements.txt -e '.[test]' --group dev pytest"],
    ),
    "pnpm": (
        dict.fromkeys(["package.json", "pnpm-lock.yaml"], ""),
        ["npm install --global --force corepack && corepack enable && pnpm install --frozen-lockfile"],
    ),
    "several": (
        dict.fromkeys(["uv.lock", "package.json", "package-lock.json", "go.mod", "Cargo.toml"], ""),
        ["uv sync --locked --all-extras", "npm ci", "cargo fetch"],
    ),
}


def set_up(project, *options):
    result = project.run("init", "--yes", "--github", *options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def jobs(project):
    return yaml.safe_load((project.root / WORKFLOW_FILE).read_text())["jobs"]


def lint(project, program, *arguments):
    found = shutil.which(program, path=Path(sys.executable).parent) or shutil.which(program)
    if not found:
        pytest.skip(f"{program} is not installed")
    result = project.execute(found, *arguments)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_example_is_what_init_writes(project, monkeypatch, tmp_path):
    installed_from(monkeypatch, tmp_path, {"url": "file:///somewhere"})
    assert "It cannot run yet" in set_up(project)
    assert (project.root / WORKFLOW_FILE).read_text() == (ACTION / "example-workflow.yml").read_text()


@pytest.mark.parametrize("kind", PROJECTS)
def test_set_up_steps_follow_the_project(project, kind):
    files, commands = PROJECTS[kind]
    project.write(files)
    set_up(project, "--action", PINNED)
    assert [step["run"] for step in jobs(project)["gates"]["steps"] if "run" in step] == commands


@pytest.mark.parametrize("kind", PROJECTS)
def test_actionlint_passes(project, kind):
    project.write(PROJECTS[kind][0])
    set_up(project, "--action", PINNED, "--provider", "openai")
    # As a local action, so that its metadata and the inputs and outputs in use are checked too.
    shutil.copytree(ACTION, project.root / "action")
    project.write({WORKFLOW_FILE: (project.root / WORKFLOW_FILE).read_text().replace(PINNED, "./action")})
    lint(project, "actionlint")


@pytest.mark.parametrize("kind", PROJECTS)
def test_zizmor_passes(project, kind):
    project.write(PROJECTS[kind][0])
    set_up(project, "--action", PINNED)
    lint(project, "zizmor", "--offline", "--strict-collection", WORKFLOW_FILE, str(ACTION / "action.yml"))


def test_only_the_job_that_runs_nothing_has_secrets(project):
    project.write(PROJECTS["several"][0])
    set_up(project, "--provider", "compatible", "--model", "m", "--base-url", "http://u:pw@127.0.0.1:9/v1")
    written = jobs(project)
    assert [name for name, job in written.items() if "secrets." in str(job)] == ["review"]
    assert [name for name, job in written.items() if any("run" in step for step in job["steps"])] == ["gates"]
    assert written["gates"]["permissions"] == {"contents": "read"}
    assert written["review"]["steps"][-1]["with"] == {
        "part": "review",
        "api-key": "${{ secrets.GITHARNESS_API_KEY }}",
        "provider": "compatible",
        "model": "m",
        "base-url": "${{ secrets.GITHARNESS_BASE_URL }}",
    }


def test_the_check_has_its_name_exactly_when_its_steps_run(project):
    set_up(project)
    check = jobs(project)["githarness"]
    (condition,) = {step["if"] for step in check["steps"]}
    assert check["name"] == f"${{{{ ({condition}) && 'githarness' || 'no verdict' }}}}"
    # GitHub does not evaluate a skipped job's name, so only a run that no pull request shows may skip it.
    assert (
        check["if"]
        == "always() && (github.event_name != 'issue_comment' || needs.review.result != 'skipped')"
    )


def test_a_first_set_up_protects_the_workflow_and_can_be_committed(project):
    said = set_up(project)
    assert "approve" not in said and WORKFLOW_FILE in said.partition("git add")[2]
    assert parse_policy((project.root / "quality-gates.json").read_bytes()).protected_paths == [WORKFLOW_FILE]
    project.git("add", "-A")
    project.git("commit", "-m", "Set up")


def test_existing_files_keep_their_content(project):
    policy = b'\xef\xbb\xbf{\r\n\t"protectedPaths": [\r\n\t\t"a]"\r\n\t],\r\n\t"ignore":["x"]\r\n}'
    project.commit({"quality-gates.json": policy, WORKFLOW_FILE: "mine\n"})
    assert "githarness approve" in set_up(project)
    assert "githarness approve" in set_up(project)  # the edit is made once, and still awaits approval
    assert (project.root / WORKFLOW_FILE).read_text() == "mine\n"
    added = f'"a]",\r\n\t\t"{WORKFLOW_FILE}"'.encode()
    assert (project.root / "quality-gates.json").read_bytes() == policy.replace(b'"a]"', added)


def test_writing_the_workflow_again_asks_for_the_approval_that_its_commit_needs(project):
    project.commit(
        {"quality-gates.json": f'{{"protectedPaths": ["{WORKFLOW_FILE}"]}}', WORKFLOW_FILE: "old\n"}
    )
    project.commit({"githarness.toml": ""})
    project.write({WORKFLOW_FILE: None})
    assert "githarness approve" in set_up(project).partition("Next:")[2]
    project.git("add", "-A")
    assert "protected-path" in [finding["rule"] for finding in project.report("--no-model")["findings"]]


def test_a_broken_policy_is_left_alone(project):
    project.write({"quality-gates.json": "{,"})
    assert "yourself" in set_up(project)
    assert (project.root / "quality-gates.json").read_text() == "{,"


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "ignore": st.just(['"protectedPaths": [x]']),
            "protectedPaths": st.lists(st.sampled_from(["a", 'b"c', "[x]", "!*.yml", "d,e"])),
        },
    ),
    st.sampled_from([None, 0, 2]),
)
def test_protecting_changes_nothing_else(policy, indent):
    after = json.loads(with_protected(json.dumps(policy, indent=indent).encode(), "w.yml"))
    assert after == policy | {"protectedPaths": [*policy.get("protectedPaths", []), "w.yml"]}


@pytest.mark.parametrize("options", [["--github", "--action", "a/b@c\nrun: x"], ["--action", PINNED]])
def test_a_wrong_action_is_refused_before_anything_is_written(project, options):
    result = project.run("init", "--yes", *options)
    assert result.returncode == 2 and "--action" in result.stderr
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("present", "folder"), [(".a", ".gitea"), (".forgejo", ".forgejo"), (".github", ".github")]
)
def test_giteas_workflow_goes_where_it_hides_no_others(project, present, folder):
    project.write({f"{present}/workflows/tests.yml": "on: push\n"})
    assert project.run("init", "--yes", "--gitea").returncode == 0
    assert "GITHARNESS_TOKEN" in (project.root / folder / "workflows/githarness.yml").read_text()


def installed_from(monkeypatch, tmp_path, record):
    folder = tmp_path / "site" / "githarness-1.dist-info"
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text("Name: githarness\nVersion: 1\n")
    (folder / "direct_url.json").write_text(json.dumps(record))
    monkeypatch.syspath_prepend(folder.parent)
    monkeypatch.setenv("PYTHONPATH", str(folder.parent))


@pytest.mark.parametrize(
    ("url", "commit", "action"),
    [
        ("https://github.com/acme/tool.git", "abc", "acme/tool/action@abc"),
        ("ssh://git@github.com/acme/tool", "abc", "acme/tool/action@abc"),
        ("https://github.com/acme/tool/archive/refs/tags/v1.2.tar.gz", None, "acme/tool/action@v1.2"),
        ("https://github.com.example.test/acme/tool", "abc", PLACEHOLDER),
        ("file:///acme/tool", None, PLACEHOLDER),
    ],
)
def test_the_action_comes_from_where_githarness_did(monkeypatch, tmp_path, url, commit, action):
    installed_from(
        monkeypatch, tmp_path, {"url": url} | ({"vcs_info": {"commit_id": commit}} if commit else {})
    )
    assert find_action(None) == action


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("--github", WORKFLOW_FILE),
        ("--gitlab", ".gitlab-ci.yml"),
        ("--gitea", ".gitea/workflows/githarness.yml"),
    ],
)
def test_a_second_init_fills_in_where_githarness_is_and_keeps_edits(project, host, name):
    file, action = project.root / name, ["--action", "acme/tool/action@abc"]
    project.run("init", host, *action)
    expected = file.read_text() + "# Mine.\n"
    file.unlink()
    project.run("init", host)
    file.write_text(file.read_text() + "# Mine.\n")
    assert "cannot run yet" in project.run("init", host).stdout
    assert "cannot run yet" in project.run("doctor", "--offline").stdout
    assert "cannot run yet" not in project.run("init", host, *action).stdout
    assert file.read_text() == expected
