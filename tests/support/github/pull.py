"""One pull request: what GitHub stores about it, and what people do to it."""

from tests.support.github import diff
from tests.support.github.calls import Refusal

MAX_BODY = 65_536


class Pull:
    def __init__(self, hub, number, author, base, fork, draft):
        self.hub, self.number, self.author, self.base = hub, number, author, base
        self.fork, self.draft, self.state = fork, draft, "open"
        self.title, self.body = f"Change {number}", None
        self.branch = f"change-{number}"
        self.source = f"{author}/fork" if fork else hub.full_name
        self.head = self.base_sha = hub.tip(base)
        self.issue_comments, self.reviews, self.review_comments = [], [], []
        self.resolved_by = {}  # a thread's first comment id -> login
        self.editors = {}  # a comment's id -> who last edited it

    def push(self, files, rebase=False):
        """Add a commit. With `rebase`, replace the branch by one commit on the base's tip."""
        with self.hub.lock:
            self.base_sha = self.hub.tip(self.base)
            self.head = self.hub.remote.commit(self.base_sha if rebase else self.head, files)
            self.hub.remote.point(f"refs/pull/{self.number}/head", self.head)
            self.hub.pushed_at[self.source] = self.hub.now()
            if not self.fork:
                self.hub.remote.point(f"refs/heads/{self.branch}", self.head)
            return self.head

    def files(self, commit=None):
        return diff.changed_files(self.hub.remote, self.base_sha, commit or self.head)

    def comment(self, login, body):
        with self.hub.lock:
            comment = self._authored("IC", "issues/comments", login, body)
            comment["html_url"] = f"{self.html_url}#issuecomment-{comment['id']}"
            self.issue_comments.append(comment)
            return comment

    def edit(self, comment, login, body):
        with self.hub.lock:
            comment.update(body=_checked(body), updated_at=self.hub.now())
            self.editors[comment["id"]] = login
            return comment

    def review(self, login, state="APPROVED", body="", commit=None, comments=()):
        with self.hub.lock:
            commit = commit or self.head
            review = self._authored("PRR", f"pulls/{self.number}/reviews", login, body)
            review |= {"state": state, "commit_id": commit, "submitted_at": review.pop("created_at")}
            review["html_url"] = f"{self.html_url}#pullrequestreview-{review['id']}"
            del review["updated_at"]
            # Built before anything is kept, since one bad comment rejects them all.
            inline = [self._inline(review, login, each) for each in comments]
            self.reviews.append(review)
            self.review_comments += inline
            return review

    def reply(self, first, login, body):
        anchor = {key: first[key] for key in ("path", "line", "side")}
        self.review(login, "COMMENTED", comments=[anchor | {"body": body, "in_reply_to_id": first["id"]}])
        return self.review_comments[-1]

    def resolve(self, first, login):
        self.resolved_by[first["id"]] = login

    def listed_review_comments(self):
        """A comment counts as outdated, and loses its line, once its file has changed."""
        changed = {
            commit: self.hub.remote.read(
                "diff", "--name-only", "--no-renames", "-z", commit, self.head
            ).split("\0")
            for commit in {each["commit_id"] for each in self.review_comments}
        }
        return [
            each | {"line": None, "start_line": None} if each["path"] in changed[each["commit_id"]] else each
            for each in self.review_comments
        ]

    @property
    def html_url(self):
        return f"{self.hub.clone_url}/pull/{self.number}"

    def json(self):
        repository = self.hub.repository_json()
        source = self.hub.repository_json(self.source)
        return {
            "id": 1000 + self.number,
            "node_id": f"PR_{self.number}",
            "number": self.number,
            "url": f"{repository['url']}/pulls/{self.number}",
            "issue_url": f"{repository['url']}/issues/{self.number}",
            "html_url": self.html_url,
            "state": self.state,
            "draft": self.draft,
            "title": self.title,
            "body": self.body,
            "user": self.hub.user_json(self.author),
            "head": {"ref": self.branch, "sha": self.head, "repo": source},
            "base": {"ref": self.base, "sha": self.base_sha, "repo": repository},
        }

    def _inline(self, review, login, given):
        comment = self._authored("PRRC", "pulls/comments", login, given["body"])
        comment |= {"side": "RIGHT", "start_line": None, "start_side": None} | given
        return comment | {
            "updated_at": self.hub.now(),  # submitting a review updates its comments
            "pull_request_review_id": review["id"],
            "commit_id": review["commit_id"],
            "original_commit_id": review["commit_id"],
            "original_line": comment["line"],
            "original_start_line": comment["start_line"],
            "html_url": f"{self.html_url}#discussion_r{comment['id']}",
        }

    def _authored(self, kind, collection, login, body):
        number, now = next(self.hub.ids), self.hub.now()
        return {
            "id": number,
            "node_id": f"{kind}_{number}",
            "url": f"{self.hub.repository_json()['url']}/{collection}/{number}",
            "user": self.hub.user_json(login),
            "body": _checked(body),
            "created_at": now,
            "updated_at": now,
        }


def _checked(body):
    if len(body) > MAX_BODY:
        raise Refusal(422, "Validation Failed", [f"Body is too long (maximum is {MAX_BODY} characters)"])
    return body
