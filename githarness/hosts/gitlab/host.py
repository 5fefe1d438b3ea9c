"""A GitLab merge request as a `CodeHost`."""

import logging
import re
from collections.abc import Sequence
from datetime import datetime

from githarness.git.change import Change, FileChange, parse_hunk_header
from githarness.hosts.base import (
    Approval,
    CodeHost,
    Comment,
    DiffMismatch,
    Editor,
    InlineComment,
    Json,
    Permission,
    PullRequest,
    Side,
    Thread,
    if_offered,
    patch_hunks,
    place,
)
from githarness.hosts.gitlab.api import GitLabApi, GitLabError

_EDITOR = "query($id: NoteID!) { note(id: $id) { lastEditedBy { username } } }"
_DEVELOPER, _OWNER = 30, 50
_LONGEST_SUGGESTION = 100  # lines above the comment's own
_BOT = re.compile(r"(project|group)_\d+_bot|service_account_")
_GHOST = re.compile(r"ghost\d*")  # the editor that GitLab can name where it has no record of one

log = logging.getLogger(__name__)


class GitLabHost(CodeHost):
    write_permission = "api"
    comment_hint = "A comment starts no job on GitLab: run a new pipeline to have it read."

    def __init__(self, api: GitLabApi, number: int, change: Change) -> None:
        self.api, self._path, self._change = api, f"merge_requests/{number}", change
        self._user_ids: dict[str, int] = {}  # of the people in the discussions, by username

    def pull_request(self) -> PullRequest:
        merge_request = self.api.get(self._path)
        version = self._version(merge_request["sha"])
        project_url = merge_request.get("web_url", "").rpartition("/merge_requests/")[0]
        return PullRequest(
            author=_username(merge_request),
            head=merge_request["sha"],
            is_closed=merge_request["state"] in ("closed", "merged"),
            # A fork's own pipeline has no token, so it never gets this far.
            is_outsider=False,
            pushed_at=_created(version) if version else None,
            files_url=f"{project_url}/blob" if project_url else None,
            branch=merge_request.get("source_branch"),
            title=merge_request.get("title") or "",
            body=merge_request.get("description") or "",
        )

    def comments(self) -> list[Comment]:
        comments = [
            self._comment(discussion, note)
            for discussion in self._discussions()
            for note in discussion["notes"]
            # An answer to an internal note could show its words to people who may not read it.
            if not (note.get("system") or note.get("internal"))
        ]
        return sorted(comments, key=lambda comment: (comment.is_inline, comment.id))

    def threads(self) -> list[Thread]:
        threads = []
        for discussion in self._discussions():
            if (first := discussion["notes"][0]).get("resolvable"):
                comment, resolver = self._comment(discussion, first), _username(first, "resolved_by")
                editor = self.last_editor(comment) if first.get("resolved") else "nobody"
                if editor == "unknown" and resolver == self.api.login:
                    editor = "bot"  # which resolves a thread only after marking its finding as fixed
                threads.append(
                    Thread(
                        id=discussion["id"],
                        first_comment=comment.handle,
                        is_edited=editor in ("bot", "other"),
                        is_resolved=bool(first.get("resolved")),
                        resolved_by=resolver,
                    )
                )
        return threads

    def approvals(self) -> list[Approval]:
        """An approval names no commit, and can outlast a push. Its system note tells which head it was for."""
        given = if_offered(lambda: self.api.get(f"{self._path}/approvals")) or {}
        if not (approvers := {_username(approval, "user") for approval in given.get("approved_by", ())}):
            return []
        notes = sorted((note for thread in self._discussions() for note in thread["notes"]), key=_created)
        latest = {
            _username(note): note
            for note in notes
            if note.get("system")
            and note["body"] == "approved this merge request"
            and _username(note) in approvers
        }
        versions = self._versions()
        return [
            Approval(note["id"], author, seen[0]["head_commit_sha"])
            for author, note in latest.items()
            if (seen := [version for version in versions if _created(version) < _created(note)])
        ]

    def permission(self, login: str) -> Permission:
        if not login or _BOT.match(login):
            return "none"
        member = self._member(login) or {}
        level = member.get("access_level", 0) if member.get("state", "active") == "active" else 0
        return "admin" if level >= _OWNER else "write" if level >= _DEVELOPER else "none"

    def last_editor(self, comment: Comment) -> Editor:
        if not comment.is_updated:
            return "nobody"
        # Resolving a thread also updates its notes, and only GraphQL names an editor.
        try:
            note = self.api.graphql(_EDITOR, id=f"gid://gitlab/Note/{comment.id}").get("note")
        except GitLabError as error:
            if error.may_have_landed:  # an outage, rather than a refusal
                raise
            return "unknown"
        if not note or _GHOST.fullmatch(editor := _username(note, "lastEditedBy")):
            return "unknown"
        return "nobody" if not editor else "bot" if editor == self.api.login else "other"

    def write_comment(self, body: str, replacing: Comment | None = None) -> None:
        if replacing:
            path = f"discussions/{replacing.handle}" if replacing.is_inline else f"notes/{replacing.id}"
            self._write("put", path, body)
        else:
            self._write("post", "notes", body)

    def reply(self, to: Comment, body: str) -> None:
        self._write("post", f"discussions/{to.handle.rpartition('/')[0]}", body)

    def suggestion_tag(self, lines: range) -> str:
        above = len(lines) - 1
        return f"suggestion:-{above}+0" if above <= _LONGEST_SUGGESTION else ""

    def post_review(self, head: str, body: str, comments: Sequence[InlineComment]) -> None:
        """Start a thread for each comment, on its last line. GitLab needs no review to hold them."""
        commits = self._diff_commits(head)
        if not commits:
            raise DiffMismatch({})
        # GitLab's own diff comes first, since it can pair renamed files differently and leaves out large ones.
        diffs = if_offered(lambda: self.api.pages(f"{self._path}/diffs")) or [
            _local_diff(self._change.by_path[path]) for path in {comment.path for comment in comments}
        ]
        files = {file["new_path"]: file for file in diffs}
        lines = [
            _line_numbers(files.get(comment.path, {}).get("diff", ""), comment.side, comment.lines[-1])
            for comment in comments
        ]
        if not all(lines):
            raise DiffMismatch({path: patch_hunks(file["diff"]) for path, file in files.items()})
        for comment, numbers in zip(comments, lines, strict=True):
            paths = {"old_path": files[comment.path]["old_path"], "new_path": comment.path}
            position = {"position_type": "text", **commits, **paths, **numbers}
            try:
                self._write("post", "discussions", comment.body, position=position)
            except GitLabError as error:
                if error.status != 400:
                    raise
                log.debug("a comment was refused, and is in the summary only: %s", error)

    def resolve(self, thread: Thread) -> None:
        self.api.write("put", f"{self._path}/discussions/{thread.id}", {"resolved": True})

    def _write(self, method: str, path: str, body: str, **more: Json) -> None:
        self.api.write(method, f"{self._path}/{path}", {"body": body, **more})

    def _discussions(self) -> list[Json]:
        discussions = self.api.pages(f"{self._path}/discussions")
        notes = (note for discussion in discussions for note in discussion["notes"])
        people = (note.get(role) or {} for note in notes for role in ("author", "resolved_by"))
        self._user_ids |= {person["username"]: person["id"] for person in people if "id" in person}
        return discussions

    def _member(self, login: str) -> Json | None:
        """Someone's membership, direct or inherited. The list is searched for any part of a name."""
        listed = if_offered(lambda: self.api.pages("members/all", query=login))
        if listed is None and (user_id := self._user_ids.get(login)):
            return if_offered(lambda: self.api.get(f"members/all/{user_id}"))
        return next((member for member in listed or () if member["username"] == login), None)

    def _versions(self) -> list[Json]:
        """One for each push, newest first. Without them, no approval can be tied to a head."""
        return if_offered(lambda: self.api.pages(f"{self._path}/versions")) or []

    def _version(self, head: str) -> Json | None:
        return next((version for version in self._versions() if version["head_commit_sha"] == head), None)

    def _diff_commits(self, head: str) -> Json | None:
        """The three commits by which a position names the diff of this head."""
        if version := self._version(head):
            return {f"{name}_sha": version[f"{name}_commit_sha"] for name in ("base", "start", "head")}
        latest: Json = self.api.get(self._path).get("diff_refs") or {}
        return latest if latest.get("head_sha") == head else None

    def _comment(self, discussion: Json, note: Json) -> Comment:
        first, author = discussion["notes"][0], _username(note)
        position = first.get("position") or {}
        return Comment(
            id=note["id"],
            handle=f"{discussion['id']}/notes/{note['id']}",
            author=author,
            body=note["body"],
            created_at=_created(note),
            is_updated=note.get("updated_at") not in (None, note["created_at"]),
            is_ours=author == self.api.login,
            is_inline=bool(position),
            reply_to=None if note is first else first["id"],
            is_bot=bool(_BOT.match(author)),
            place=place(position.get("new_path"), position.get("new_line")),
        )


def _local_diff(file: FileChange) -> Json:
    """One file's diff from the clone, in the form that GitLab lists."""
    change, old_path = file.change, (file.old or file.latest).path
    command = ("--literal-pathspecs", "diff-tree", "-p", "-M", "-U3", change.base, change.head, "--")
    patch = change.repository.run(*command, old_path, file.path).decode(errors="replace")
    return {"old_path": old_path, "new_path": file.path, "diff": patch}


def _line_numbers(patch: str, side: Side, line: int) -> dict[str, int]:
    """How GitLab names a line: an unchanged one takes both of its numbers. Empty if the patch lacks it."""
    at: dict[str, int] = {}
    for row in patch.encode(errors="replace").split(b"\n"):
        if hunk := parse_hunk_header(row):
            at = {"old_line": hunk.old.start, "new_line": hunk.new.start}
        elif at:
            keys = {b" ": list(at), b"-": ["old_line"], b"+": ["new_line"]}.get(row[:1], [])
            numbers = {key: at[key] for key in keys}
            if numbers.get(f"{side}_line") == line:
                return numbers
            at |= {key: number + 1 for key, number in numbers.items()}
    return {}


def _username(item: Json, field: str = "author") -> str:
    return str((item.get(field) or {}).get("username", ""))


def _created(item: Json) -> datetime:
    return datetime.fromisoformat(item["created_at"])
