"""A review needs nothing from its host but the `CodeHost` protocol."""

from dataclasses import replace
from datetime import UTC, datetime

from githarness.git import selectors
from githarness.hosts.base import Approval, CodeHost, Comment, PullRequest
from githarness.hosts.review import Trigger, run_pull_request_review
from githarness.pipeline.job import Job
from tests.hosts.bot import PROTECTING, policy
from tests.support.credentials import github_token
from tests.support.model import Http


class MemoryHost(CodeHost):
    def __init__(self, project):
        self.project, self.base = project, project.git("rev-parse", "HEAD")
        self.written, self.inline, self.approved = [], [], []

    def review(self):
        job = Job.of(selectors.branch(self.project.repository, self.base, self.pull_request().head))
        return run_pull_request_review(job, self, Trigger(model_opted_out=True, gates=[]))

    def pull_request(self):
        head = self.project.git("rev-parse", "HEAD")
        return PullRequest(
            author="author", head=head, is_closed=False, is_outsider=False, pushed_at=None, files_url=None
        )

    def comments(self):
        return list(self.written)

    def threads(self):
        return []

    def approvals(self):
        return self.approved

    def permission(self, login):
        return "write"

    def last_editor(self, comment):
        return "bot"

    def write_comment(self, body, replacing=None, is_inline=False):
        if replacing:
            self.written[replacing.id] = replace(replacing, body=body)
            return
        fields = {"handle": "", "author": "bot", "is_ours": True, "is_updated": False, "reply_to": None}
        self.written.append(
            Comment(
                id=len(self.written), body=body, created_at=datetime.now(UTC), is_inline=is_inline, **fields
            )
        )

    def post_review(self, head, body, comments):
        self.inline += comments
        for comment in comments:
            self.write_comment(comment.body, is_inline=True)


def test_another_host_gets_comments_once_and_its_approval_counts(project):
    project.commit(policy(**PROTECTING))
    host = MemoryHost(project)
    head = project.commit({"deploy/prod.ini": "replicas = 3\n"})
    assert host.review().report.status == "BLOCKED"
    host.approved.append(Approval(100, "writer", head))
    assert host.review().report.status == "SUCCEEDED"
    assert [(comment.path, comment.side) for comment in host.inline] == [("deploy/prod.ini", "new")]
    assert [comment.is_inline for comment in host.written] == [True, False]
    assert "writer approved" in host.written[1].body


def test_a_finding_is_not_fixed_by_a_crash_of_its_check(project, monkeypatch):
    def crash(*_):
        raise RuntimeError("A bug in the check.")

    host = MemoryHost(project)
    project.commit({"keys.py": f"token = '{github_token()}'\n"})
    assert host.review().report.status == "FAILED"
    project.commit({"other.py": "x = 1\n"})
    monkeypatch.setattr("githarness.pipeline.checks.check_secrets", crash)
    result = host.review()
    assert result.report.reasons == ["check-crashed"]
    assert [record.fixed_in for record in result.summary.state.records.values()] == [None]


def test_every_failed_file_stays_failed_when_the_state_is_cut(project, model, monkeypatch):
    monkeypatch.setattr("githarness.hosts.state.LONGEST_MARKER", 100)
    model.script["critique"] = Http(400, {"error": {"message": "No."}})
    host = MemoryHost(project)
    project.commit({f"part{number}.py": f"x = {number}\n" for number in range(30)})
    job = Job.of(selectors.branch(project.repository, host.base))
    run_pull_request_review(job, host, Trigger(gates=[]))
    result = run_pull_request_review(job, host, Trigger(asks_model=False, gates=[]))
    assert len(result.summary.state.model.failed) == 20
    assert [file.state for file in result.report.files] == ["failed"] * 30
