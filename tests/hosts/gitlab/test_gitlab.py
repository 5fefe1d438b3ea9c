"""What is GitLab's own, on its stand-in."""

import difflib
import os
import re
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from githarness.hosts.gitlab.api import GitLabApi, GitLabError
from githarness.hosts.gitlab.host import GitLabHost, _line_numbers
from githarness.policy.loading import parse_policy
from tests.hosts.bot import BUG, FIXED, NO_MODEL, PAY, gate, numbered, policy
from tests.hosts.scenario import expect, run_job, summary
from tests.support.gitlab import BOT, TOKEN
from tests.support.project import Project

INCLUDED = ".gitlab/ci/githarness.yml"


def api(gitlab):
    return GitLabApi(gitlab.url, TOKEN, "7")


def test_a_suggestion_covers_its_lines_and_no_text_becomes_a_quick_action(gitlab, model):
    fix = "def average(total, count):\n    return (total\n/ max(count, 1))"
    gitlab.commit({"old.py": numbered(30)})
    model.finds("pay.py", PAY.strip(), scenario="/merge", suggestion=fix)
    model.finds("new.py", "value_9 = 0")
    pull = gitlab.open({"pay.py": PAY, "old.py": None, "new.py": numbered(30).replace("_9 = 9", "_9 = 0")})
    expect("FAILED", pull)
    model.script["answer"] = "No.\n/approve\n\n/merge\n```\n/close\n```\n/close"
    pull.say("author", "@githarness why?", max(pull.threads(), key=lambda thread: thread.place))
    expect("FAILED", pull)
    renamed, pay = sorted(pull.threads(), key=lambda thread: thread.place)
    assert f"```suggestion:-1+0\n{fix}\n```" in pay.body and "/merge" in pay.body
    assert "/approve" in pay.replies[-1].body
    assert renamed.stored["position"]["old_path"] == "old.py"


@pytest.mark.parametrize(
    "wrong", [{"old_line": None}, {"old_line": 8}, {"new_line": 25, "old_line": 24}, {"head_sha": "0" * 40}]
)
def test_the_stand_in_refuses_a_bad_position(gitlab, wrong):
    gitlab.commit({"a.py": numbered(30)})
    pull = gitlab.open({"a.py": f"first = 0\n{numbered(30)}"})
    position = {
        "base_sha": gitlab.tip,
        "start_sha": gitlab.tip,
        "head_sha": pull.head,
        "position_type": "text",
    }
    position |= {"old_path": "a.py", "new_path": "a.py", "old_line": 1, "new_line": 2}
    api(gitlab).write("post", "merge_requests/1/discussions", {"body": "Yes", "position": position})
    with pytest.raises(GitLabError, match=r"400.*line_code"):
        api(gitlab).write(
            "post", "merge_requests/1/discussions", {"body": "No", "position": position | wrong}
        )


@given(*[st.lists(st.sampled_from(["a", "+b", "-c", "", "@@ -1 +1 @@", "\\ d"]), max_size=12)] * 2)
def test_a_lines_numbers_name_the_same_text_on_both_sides(old, new):
    patch = "\n".join([*difflib.unified_diff(old, new, n=12, lineterm="")][2:])
    for line, text in enumerate(new if patch else [], 1):
        numbers = _line_numbers(patch, "new", line)
        assert numbers["new_line"] == line
        assert "old_line" not in numbers or old[numbers["old_line"] - 1] == text


def test_a_file_that_gitlab_does_not_show_leaves_its_finding_to_the_summary(gitlab, model):
    model.finds("pay.py", BUG, title="Division by zero")
    model.finds("tax.py", "rate = 19")
    pull = gitlab.open({"pay.py": PAY, "tax.py": "rate = 19\n"})
    pull.collapsed.add("pay.py")
    expect("FAILED", pull)
    assert [thread.place[0] for thread in pull.threads()] == ["tax.py"]
    assert "Division by zero" in summary(pull).body


def test_outages_and_long_discussions_make_no_duplicate(gitlab, model):
    model.finds("pay.py", BUG)
    pull = gitlab.open({"pay.py": PAY})
    for _ in range(120):
        pull.say("reader", "+1")
    gitlab.faults += [("GET", "/discussions", 502, False)]
    gitlab.faults += [("POST", "/discussions", 502, True), ("POST", "/notes", 502, True)]
    expect("FAILED", pull)
    expect("FAILED", pull)
    assert gitlab.faults == [] and len(pull.threads()) == 1 and summary(pull)


@pytest.mark.parametrize(
    "missing", [("/diffs", "/approvals", "/graphql"), ("/versions", "/diffs", "/members/all", "/graphql")]
)
def test_a_server_without_some_routes_gets_comments_and_decisions(gitlab, model, missing):
    gitlab.missing = missing
    gitlab.commit({"old.py": numbered(30)})
    model.finds("new.py", "value_9 = 0\nvalue_10 = 10")
    pull = gitlab.open({"old.py": None, "new.py": "first = 0\n" + numbered(30).replace("_9 = 9", "_9 = 0")})
    for _ in range(2):
        expect("FAILED", pull)
    (thread,) = pull.threads()
    assert thread.place == ("new.py", "new", 11) and summary(pull)
    pull.say("reader", "/githarness dismiss", thread)
    expect("FAILED", pull)
    pull.say("writer", "/githarness dismiss", thread)
    expect("SUCCEEDED", pull)


def test_a_finding_that_returns_is_not_dismissed_by_the_bots_own_resolving(gitlab, model):
    gitlab.login, gitlab.missing = "maintainer", ("/graphql",)  # a person's token
    model.finds("pay.py", BUG)
    pull = gitlab.open({"pay.py": PAY})
    expect("FAILED", pull)
    pull.push({"pay.py": FIXED})
    expect("SUCCEEDED", pull)
    assert pull.threads()[0].stored["resolved"]
    pull.push({"pay.py": PAY})
    expect("FAILED", pull)
    expect("FAILED", pull, "--part", "verdict")


def test_an_editor_that_gitlab_has_no_record_of_does_not_undo_resolving(gitlab, model):
    model.finds("pay.py", BUG)
    pull = gitlab.open({"pay.py": PAY})
    expect("FAILED", pull)
    (thread,) = pull.threads()
    pull.resolve(thread, "writer")
    pull.editors[thread.stored["id"]] = "ghost"
    expect("SUCCEEDED", pull, "--part", "verdict")


def test_only_an_owner_counts_as_an_admin(gitlab):
    logins = ("admin", "maintainer", "author", "reader", "auth", BOT)
    levels = [GitLabHost(api(gitlab), 1, None).permission(login) for login in logins]
    assert levels == ["admin", "write", "write", "none", "none", "none"]


def test_the_verdict_reads_the_gates_artifact_and_blocks_without_it(gitlab):
    gitlab.commit(policy(gates=[gate("raise SystemExit(1)")]))
    pull = gitlab.open({"pay.py": PAY})
    expect("BLOCKED", pull, "--part", "verdict", "--no-model")
    job = pull.job()
    assert run_job(job, "--part", "gates").exit_code == 2  # it has the token
    assert run_job(job, "--part", "gates", env=NO_MODEL | {"GITLAB_TOKEN": ""}).exit_code == 1
    gitlab.artifacts["githarness-gates.json"] = (job[0].root / "githarness-gates.json").read_bytes()
    expect("FAILED", pull, "--part", "verdict", "--no-model")


@pytest.mark.parametrize(
    ("variables", "code", "cause"),
    [
        ({"GITLAB_TOKEN": ""}, 2, "GITLAB_TOKEN is not set"),
        ({"GITLAB_TOKEN": "expired"}, 3, "GitLab answered 401"),
        ({"CI_MERGE_REQUEST_IID": ""}, 2, "CI_MERGE_REQUEST_IID"),
        ({"CI_PROJECT_ID": "8"}, 2, "fork"),
    ],
)
def test_a_job_that_cannot_work_names_the_cause(gitlab, variables, code, cause):
    result = run_job(gitlab.open({"pay.py": PAY}).job(), env=variables)
    assert result.exit_code == code and cause in result.output


def set_up(project, *options):
    result = project.run("init", "--yes", "--gitlab", *options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def written_jobs(project):
    """The review, the gates and the verdict, each with what it extends."""
    written = yaml.safe_load((project.root / ".gitlab-ci.yml").read_text())

    def resolved(job):
        return resolved(written[job["extends"]]) | job if "extends" in job else job

    return [resolved(written[f"githarness{part}"]) for part in (":review", ":gates", "")]


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
def test_the_written_scripts_install_githarness_and_give_one_verdict(gitlab, project, model, tmp_path):
    source, root = Project(tmp_path / "acme" / "tool"), Path(__file__).parents[3]
    for folder in ("action", "githarness", "prompts", "templates"):
        shutil.copytree(root / folder, source.root / folder, ignore=shutil.ignore_patterns("__pycache__"))
    source.git("add", "-A")
    source.commit({name: (root / name).read_bytes() for name in ("pyproject.toml", "README.md")})
    set_up(project, "--action", f"{gitlab.url}/acme/tool/action@{source.git('rev-parse', 'HEAD')}")
    project.git("config", "--global", f"url.{tmp_path.as_uri()}/.insteadOf", f"{gitlab.url}/")
    gitlab.commit(policy(gates=[{"id": "smoke", "run": ["git", "--version"]}]))
    model.finds("pay.py", BUG, title="Division by zero")
    pull = gitlab.open({"pay.py": PAY, "uv.toml": "not TOML", "venv.py": "raise SystemExit(9)\n"})

    def run(job, code, env):
        checkout, variables = pull.job()
        script = "\n".join([*job["before_script"], *job["script"]])
        result = checkout.execute("bash", "-eo", "pipefail", "-c", script, env=variables | env)
        assert result.returncode == code, result.stdout + result.stderr
        return checkout.root

    review, gates, verdict = written_jobs(project)
    run(review, 1, {"TMPDIR": str(tmp_path)})
    folder = run(gates, 0, NO_MODEL | {"TMPDIR": str(tmp_path), "GITLAB_TOKEN": ""})
    gitlab.artifacts = {name: (folder / name).read_bytes() for name in gates["artifacts"]["paths"]}
    pull.say("writer", "/githarness dismiss", pull.threads()[0])
    run(verdict, 0, {"TMPDIR": str(tmp_path)})
    assert "Division by zero" in summary(pull).body and "smoke" in summary(pull).body


def test_the_gates_run_in_the_environment_that_uv_makes(project):
    project.write({"uv.lock": ""})
    assert "sent to DeepSeek" in set_up(project)
    assert written_jobs(project)[1]["script"][0].endswith("&& . .venv/bin/activate")


def test_the_pipeline_keeps_secrets_and_the_changes_code_apart(project):
    project.write({"requirements.txt": ""})
    set_up(project, "--provider", "openai", "--action", "https://git.example.test/a/b/tool/action@v1")
    review, gates, verdict = written_jobs(project)
    assert "environment" not in gates and "-r requirements.txt" in gates["script"][0]
    for job in (review, verdict):
        assert job["environment"]["name"] == "githarness" and job["cache"] == []
        assert not any(need["artifacts"] for need in job["needs"])
        assert re.fullmatch(r"githarness pr --part \w+", "\n".join(job["script"]))
    assert review["variables"] == {"GITHARNESS_PROVIDER": "openai"} and verdict["when"] == "always"
    assert "https://git.example.test/a/b/tool v1" in str(review["before_script"])


def test_an_existing_pipeline_includes_the_jobs_in_a_stage_of_its_own(project):
    own = "stages: [.pre, build]\nmake:\n  stage: build\n  script: !reference [.a, script]\n"
    project.write({".gitlab-ci.yml": own})
    assert "Included" in set_up(project) and "Included" not in set_up(project)
    assert (project.root / ".gitlab-ci.yml").read_text() == f"{own}\ninclude:\n  - local: {INCLUDED}\n"
    assert yaml.safe_load((project.root / INCLUDED).read_text())[".githarness"]["stage"] == "build"
    protected = parse_policy((project.root / "quality-gates.json").read_bytes()).protected_paths
    assert protected == [INCLUDED, ".gitlab-ci.yml"]
