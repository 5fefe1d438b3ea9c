"""The same few actions on a pull request of each host, so that one scenario can run on all of them.

A repository has `commit(files)`, for its main branch, and `open(files)`. It has these people: "author" and "writer",
who may write, "admin", and "reader". Its pull request has:

- `head`, `push(files)`, and `threads()`: the inline threads, as `Seen`;
- `general()`: the general comments, and `say(login, text, thread=None)`, which returns what a job needs to know of it;
- `edit(comment, login, text)`, `resolve(thread, login)` and `approve(login)`;
- `job(comment=None)`: the checkout and variables of a job, started by a push or by that comment.
"""

from dataclasses import dataclass, field

from tests.support.github import BOT


@dataclass
class Seen:
    """A comment as people see it. The bot's have the author "bot"."""

    stored: dict = field(repr=False)
    author: str
    body: str
    place: tuple | None = None  # its path, side and line
    replies: list = field(default_factory=list)


class GitHubRepository:
    def __init__(self, hub, runner):
        self.hub, self.runner, self.commit = hub, runner, hub.commit

    def open(self, files):
        return _GitHubPull(self.hub.open_pull(files), self.runner)


class _GitHubPull:
    def __init__(self, pull, runner):
        self._pull, self._runner, self.push, self.approve = pull, runner, pull.push, pull.review

    def general(self):
        return [_seen(stored) for stored in self._pull.issue_comments]

    def threads(self):
        threads = {}
        for stored in self._pull.review_comments:
            if first := stored.get("in_reply_to_id"):
                threads[first].replies.append(_seen(stored))
            else:
                side = {"LEFT": "old", "RIGHT": "new"}[stored["side"]]
                threads[stored["id"]] = _seen(stored, (stored["path"], side, stored["line"]))
        return list(threads.values())

    def say(self, login, text, thread=None):
        return self._pull.reply(thread.stored, login, text) if thread else self._pull.comment(login, text)

    def edit(self, comment, login, text):
        self._pull.edit(comment.stored, login, text)

    def resolve(self, thread, login):
        self._pull.resolve(thread.stored, login)

    def job(self, comment=None):
        if comment:
            event = "pull_request_review_comment" if "path" in comment else "issue_comment"
            job = self._runner.job(self._pull, event, comment=comment)
        else:
            job = self._runner.job(self._pull)
        return job.checkout, job.env


def _seen(stored, place=None):
    login = stored["user"]["login"]
    return Seen(stored, "bot" if login == BOT else login, stored["body"], place)
