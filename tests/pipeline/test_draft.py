import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.errors import UsageError
from githarness.hosts.github.host import destination
from githarness.report.pr_template import filled_in, without_instructions
from githarness.state.decisions import LocalDecisions
from tests.pipeline.pushing import BUG, BUGGY, FIXED
from tests.support.credentials import github_token
from tests.support.gates import script
from tests.support.github import READ_ONLY
from tests.support.hooks import succeed
from tests.support.project import Project

TEMPLATE = """\
<!--
## Tests
-->
## Type of change
- [ ] Fix

## Description
<!-- Why? -->

## How has this been tested?

## Checklist
- [ ] Tests pass
"""


def test_the_draft_holds_the_evidence_of_this_head_only(plain, model):
    model.finds("mean.py", BUG, severity="major", title="Divides by zero")
    plain.set_policy(gates=[{"id": "unit", "run": script("pass")}])
    plain.git("switch", "-c", "topic")
    plain.commit({"mean.py": BUGGY}, "Add the mean\n\nReports need it.")
    plain.passes()
    plain.commit({"other.py": "other = 1\n"}, "Add another")
    assert "has not judged a push" in succeed(plain.project, "draft")
    plain.passes()
    model.requests.clear()
    draft = succeed(plain.project, "draft")
    assert draft.startswith("Add the mean\n\n## Summary\n\n- Add the mean: Reports need it.\n- Add another\n")
    assert "- `mean.py` (new)" in draft and "| `unit` | passed |" in draft
    assert "- **Major** `mean.py:2` Divides by zero" in draft and not model.requests
    plain.commit({"mean.py": FIXED})
    plain.passes(env={"GITHARNESS_SKIP": "gates,model"})
    draft = succeed(plain.project, "draft")
    assert "Divides" not in draft and "No gate ran" in draft and "No model reviewed it" in draft


def test_follows_the_repositorys_template_and_text_stays_text(plain):
    plain.publish({".github/PULL_REQUEST_TEMPLATE.md": "\ufeff" + TEMPLATE.replace("\n", "\r\n")})
    plain.git("switch", "-c", "topic")
    message = f"Add \x1b[2J {github_token()}\n\n@everyone <img src=x> {{{{ 7*7 }}}}\n\n- [x] Tests pass"
    plain.commit({"a.py": "a = 1\n"}, message)
    draft = succeed(plain.project, "draft")
    order = ["- [ ] Fix", "## Description", "`a.py`", "been tested?", "No evidence", "- [ ] Tests", "## Open"]
    assert sorted(order, key=draft.index) == order and "## Summary" not in draft
    assert not [
        each for each in ("\x1b", "\r", "@everyone", "<img", "[x]", "<!--", github_token()) if each in draft
    ]


def test_the_draft_tells_what_each_review_saw_and_what_was_dismissed_or_loosened(plain, model):
    def describes(request):
        path = "other.py" if "## other.py" in request.text else "mean.py"
        notes = [{"kind": kind, "path": path, "text": f"It {kind} {path}."} for kind in ("does", "look")]
        return model.critique(request) | {"overview": notes}

    model.script["critique"] = describes
    model.finds("mean.py", BUG, severity="major", title="Divides by zero")
    plain.git("switch", "-c", "topic")
    plain.commit({"mean.py": BUGGY}, "Add the mean")
    plain.passes()
    (finding,) = plain.project.report("HEAD")["findings"]
    LocalDecisions(plain.project.repository.state_dir).dismiss(finding["id"], "major", "Never empty")
    plain.commit({"other.py": "other = 1\n"}, "Add another")
    plain.passes()
    draft = succeed(plain.project, "draft")
    assert "It does mean.py.\nIt does other.py.\n\n**Look first** · `mean.py:1` · It look mean.py." in draft
    assert "None.\n\nDismissed:\n\n- **Major** `mean.py:2` Divides by zero (Never empty)" in draft
    assert "loosens" not in draft
    plain.commit({"quality-gates.json": '{"version": 1, "ignore": ["*.py"]}', "other.py": None})
    draft = succeed(plain.project, "draft")
    assert "**This loosens the policy:**" in draft and "It does other.py" not in draft


def test_the_draft_joins_a_commits_notes_with_a_pushs_and_drops_those_on_edited_code(plain, model):
    def describes(request):
        path = "other.py" if "## other.py" in request.text else "mean.py"
        notes = [{"kind": kind, "path": path, "text": f"It {kind} {path}."} for kind in ("does", "look")]
        return {"findings": [], "overview": notes}

    model.script["critique"] = describes
    plain.git("switch", "-c", "topic")
    plain.project.stage({"mean.py": BUGGY})
    plain.project.report()
    plain.git("commit", "-qm", "Add the mean")
    plain.commit({"other.py": "other = 1\n"}, "Add another")
    plain.passes()
    assert "## mean.py" not in model.sent("critique")[-1].text
    draft = succeed(plain.project, "draft")
    assert "It does mean.py.\nIt does other.py." in draft and "It look mean.py" in draft
    plain.commit({"mean.py": FIXED}, "Mend the mean")
    draft = succeed(plain.project, "draft")
    assert "It does mean.py" in draft and "It look other.py" in draft and "It look mean.py" not in draft


def test_a_template_loses_its_instructions_and_nothing_else():
    kept = [
        "## Describe it",
        "Fixes #",
        "- [ ] Please review",
        "```\n<!-- a -->\n```",
        "I accept the licence.",
    ]
    instructions = ["Please include a summary of\nthe change.", "_Describe your tests._", "<!--\n## Why\n-->"]
    template = "\n\n".join([kept[0], *instructions, *kept[1:]])
    assert without_instructions(template) == "\n\n".join(kept)
    preface = "## Rules\nBe kind.\n\n**Now delete everything above**\n\\<your text\\>\n"
    assert without_instructions(preface + template).strip() == "\n\n".join(kept)


@given(st.lists(st.sampled_from([*TEMPLATE.splitlines(), "```", "**Summary**", "Risks", "---", "# What"])))
def test_a_template_loses_nothing_and_gains_each_section_once(lines):
    sections = {"summary": "<1>", "gates": "<2>", "findings": "<3>"}
    result = filled_in("\n".join(lines), sections)
    remaining = iter(result.split("\n"))
    assert all(line in remaining for line in lines if line)
    assert [result.count(each) for each in sections.values()] == [1, 1, 1]


@pytest.fixture
def clone(github, tmp_path, project):
    project.git("clone", "-q", str(github.remote.path), str(tmp_path / "clone"))
    clone = Project(tmp_path / "clone")
    clone.git("remote", "set-url", "origin", f"{github.clone_url}.git")
    clone.git("remote", "set-url", "--push", "origin", str(github.remote.path))
    clone.git("switch", "-c", "topic")
    clone.commit({"mean.py": FIXED}, "Add the mean")
    return clone


def refused(project, *arguments, **env):
    result = project.run("draft", *arguments, env=env)
    assert result.returncode == 2, result.stdout + result.stderr
    return result.stderr


def test_opens_a_draft_only_when_asked_and_only_once(github, clone):
    env = {"GITHUB_API_URL": github.api_url, "GH_TOKEN": github.token(login="author")}
    assert "is not pushed" in refused(clone, "--open", **env)
    clone.git("push", "origin", "topic")
    printed = succeed(clone, "draft", env=env)
    assert "GITHUB_TOKEN or GH_TOKEN" in refused(clone, "--open", GITHUB_API_URL=github.api_url)
    assert "token was not sent" in refused(clone, "--open", GH_TOKEN=env["GH_TOKEN"])
    assert not github.calls
    assert "may write pull requests" in refused(clone, "--open", **env, GITHUB_TOKEN=github.token(READ_ONLY))
    assert "/pull/1" in succeed(clone, "draft", "--open", env=env)
    pull = github.pulls[1]
    assert (pull.draft, pull.base, pull.branch) == (True, "main", "topic")
    assert printed == f"{pull.title}\n\n{pull.body}\n"
    assert "already has an open pull request" in refused(clone, "--open", **env)
    github.remote.run("branch", "-D", "topic")
    pull.state = "closed"
    assert "has no branch `topic`" in refused(clone, "--open", **env)
    clone.commit({"more.py": "more = 1\n"})
    assert "differs from what was pushed" in refused(clone, "--open", **env)
    assert len(github.pulls) == 1 and not github.violations


def test_says_why_there_is_nothing_to_draft(clone, project):
    assert "branch to merge into" in refused(clone, "main")
    assert "no branch `other`" in refused(clone, "other")
    assert "--base" in refused(project)


@pytest.mark.parametrize(
    "url",
    ["git@github.com:a/b.c.git", "https://me:pw@GitHub.com/a/b.c/", "ssh://git@ssh.github.com:443/a/b.c"],
)
def test_github_remotes(url):
    assert destination(url, None) == ("https://api.github.com", "a/b.c")


@pytest.mark.parametrize(
    "url",
    ["https://github.com.example/a/b", "https://github.com@x.example/a/b", "/srv/a/b", "git@github.com:a/.."],
)
def test_other_remotes_get_no_token(url):
    with pytest.raises(UsageError):
        destination(url, None)
