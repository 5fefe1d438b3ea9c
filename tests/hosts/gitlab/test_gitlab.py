"""What is GitLab's own, on its stand-in."""

import difflib
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from githarness.hosts.gitlab.api import Api, ApiError
from githarness.hosts.gitlab.host import GitLabHost, _line_numbers
from githarness.policy.loading import parse_policy
from tests.hosts.bot import BUG, NO_MODEL, PAY, gate, numbered, policy
from tests.hosts.scenario import expect, run_job, summary
from tests.support.gitlab import BOT, TOKEN

INCLUDED = ".gitlab/ci/githarness.yml"


def api(gitlab):
    return Api(gitlab.url, TOKEN, "7")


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
    with pytest.raises(ApiError, match=r"400.*line_code"):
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


def test_only_an_owner_counts_as_an_admin(gitlab):
    logins = ("admin", "maintainer", "author", "reader", "auth", BOT)
    levels = [GitLabHost(api(gitlab), 1).permission(login) for login in logins]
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


def test_the_pipeline_keeps_secrets_and_the_changes_code_apart(project):
    project.write({"requirements.txt": ""})
    set_up(project, "--provider", "openai", "--action", "https://git.example.test/a/b/tool/action@v1")
    written = yaml.safe_load((project.root / ".gitlab-ci.yml").read_text())

    def resolved(job):
        return resolved(written[job["extends"]]) | job if "extends" in job else job

    review, gates, verdict = (resolved(written[f"githarness{part}"]) for part in (":review", ":gates", ""))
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
