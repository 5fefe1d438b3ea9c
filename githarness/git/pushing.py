"""What a push sends that the remote does not have yet."""

import os
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from githarness.git.change import Change
from githarness.git.destination import Destination, as_lines, between
from githarness.git.history import messages_of
from githarness.git.remotes import BRANCHES, TAGS, Remote, current_branch, merge_base, shallow_commits
from githarness.git.repository import GitError, Repository
from githarness.git.selectors import merged_tree
from githarness.git.trees import SNAPSHOT, commit_tree, edited_tree
from githarness.temporary import TemporaryFolder
from githarness.text import decode

_RAW = ("--root", "-r", "-c", "--raw", "-z", "--no-abbrev", "--no-renames")


class Update(NamedTuple):
    local: str  # an object id or a revision
    ref: str  # on the remote
    remote_tip: str | None  # what the remote has at that ref now, if that is known


class NewBlob(NamedTuple):
    commit: str
    path: str
    id: str
    earlier: list[str]  # the same file's blobs in the parents


@dataclass(frozen=True)
class Push:
    """One ref of a push."""

    ref: str
    change: Change  # what the pusher adds to all that the remote has
    commits: list[str]  # those that it publishes, oldest first
    gated: Change | None = None  # what the ref gains, whoever wrote it; None if it holds no code to test
    tag: str | None = None  # the annotated tag that it publishes

    @property
    def branch(self) -> str | None:
        return self.ref.removeprefix(BRANCHES) if self.ref.startswith(BRANCHES) else None

    @property
    def has_new_code(self) -> bool:
        return self.change.base != self.change.head

    def new_blobs(self) -> Iterator[NewBlob]:
        """What each commit writes; for a merge, what differs from all its parents."""
        listing = self.change.repository.run("diff-tree", "--stdin", *_RAW, stdin=as_lines(self.commits))
        fields, commit = map(os.fsdecode, listing.split(b"\0")[:-1]), ""
        for field in fields:
            if not field.startswith(":"):
                commit = field
                continue
            *columns, _status = field.lstrip(":").split()
            path, half = next(fields), len(columns) // 2
            *earlier, new = (
                blob if mode.startswith("100") else None
                for mode, blob in zip(columns[:half], columns[half:], strict=True)
            )
            if new:
                yield NewBlob(commit, path, new, list(filter(None, earlier)))

    def messages(self) -> Iterator[tuple[str, str]]:
        """The messages that it publishes, each after the name of its commit or tag."""
        repository = self.change.repository
        for commit, message in messages_of(repository, self.commits):
            yield f"commit {commit[:10]}", message
        tag = self.tag
        while tag:
            header, _, message = decode(repository.blob(tag)).partition("\n\n")
            yield f"tag {self.ref.removeprefix(TAGS)}", message
            _, target, _, kind, *_ = header.split()
            tag = target if kind == "tag" else None


def for_pushing(repository: Repository) -> Repository:
    """A scratch view of the objects that a push sends, which are the real ones, whatever `git replace` shows."""
    return repository.using({"GIT_NO_REPLACE_OBJECTS": "1"}).scratch()


def outgoing(destination: Destination, updates: Iterable[Update]) -> list[Push]:
    """The refs that move, as if pushed one by one, so that no commit is gone over twice."""
    repository = destination.repository
    main = {f"{BRANCHES}{name}" for name in (destination.default_branch, "main", "master")}
    ordered = sorted(
        updates, key=lambda update: (update.ref not in main, not update.ref.startswith(BRANCHES))
    )
    # Git's word stands in for a remote that could not be asked.
    destination.refs |= {update.ref: update.remote_tip for update in ordered if update.remote_tip}
    heads = {update: repository.commit(update.local) for update in ordered}
    published = destination.published(list(filter(None, heads.values())), {update.ref for update in ordered})
    pushes: list[Push] = []
    for update, head in heads.items():
        sent = {push.change.head for push in pushes}
        push = _push(destination, update.ref, head, published | sent) if head else _files(destination, update)
        pushed = repository.info(update.local)
        if pushed and pushed.type == "tag" and pushed.id not in destination.refs.values():
            push = replace(push, tag=pushed.id)
        pushes.append(push)
    return [push for push in pushes if push.commits or push.gated or push.tag]


def upcoming(repository: Repository) -> Push | None:
    """What pushing the current branch would send."""
    branch = current_branch(repository) or "HEAD"
    remote = Remote.for_branch(for_pushing(repository), branch)
    if not remote.name or not repository.commit("HEAD"):
        return None
    return next(iter(outgoing(Destination(remote), [Update("HEAD", BRANCHES + branch, None)])), None)


def _push(destination: Destination, ref: str, head: str, published: Set[str]) -> Push:
    repository = destination.repository
    old, default = (
        tip if (tip := destination.tip(name)) in published else None
        for name in (ref, f"{BRANCHES}{destination.default_branch}")
    )
    recalled = None if default else Remote(repository, "origin").default_tip
    commits, starts = _new_commits(repository, head, published)
    if recalled and (destination.problem or destination.remote.name != "origin"):
        # A new fork or mirror is scanned whole, but origin's history is not the pusher's to answer for.
        starts = _new_commits(repository, head, {*published, recalled})[1]
    trusted = default or recalled
    if not trusted or not _are_related(repository, trusted, head):  # such as `gh-pages`
        trusted = old or next(iter(starts), None)
    if ref.startswith("refs/notes/"):
        return Push(ref, Change(repository, head, head, "push", trusted), commits)
    if ref.startswith(TAGS) and not commits:
        trusted = head  # an old release is held to the gates that it had
    change = Change(repository, _merged_base(repository, starts), head, "push", trusted)
    since = _new_commits(repository, head, {old, default})[1]
    if old and since == [head]:  # the ref goes back, or catches up with the default branch
        since = [old]
    gained = Change(repository, _merged_base(repository, since), head, "push", trusted)
    return Push(ref, change, commits, gained if head != old else None)


def _are_related(repository: Repository, default: str, head: str) -> bool:
    """Whether they share history. Where a shallow clone cannot tell, whether `head` has most of the same top level."""
    if merge_base(repository, default, head):
        return True
    roots = repository.text("rev-list", "--max-parents=0", default, head).split()
    names, others = (repository.folder_entries(commit, "").keys() for commit in (default, head))
    return not shallow_commits(repository).isdisjoint(roots) and 2 * len(names & others) >= len(names)


def _files(destination: Destination, update: Update) -> Push:
    """A tag of a file or a tree, wrapped in a commit so that it is scanned like any other."""
    repository = destination.repository
    found = repository.info(f"{update.local}^{{}}")
    if found is None:
        raise GitError(f"`{update.local}` is not in this repository, so it cannot be checked.")
    tree = found.id
    if found.type == "blob":
        tree = edited_tree(repository, repository.empty_tree, {update.ref: ("100644", found.id)})
    commit = commit_tree(repository, tree, "The files of a tag")
    trusted = destination.default_tip
    is_new = found.id not in destination.refs.values()
    return Push(update.ref, Change(repository, commit, commit, "push", trusted), [commit] if is_new else [])


def _new_commits(repository: Repository, head: str, known: Set[str | None]) -> tuple[list[str], list[str]]:
    """The commits of `head` that are not known, and the known ones that they start from."""
    options = ("--reverse", "--topo-order", "--boundary", "--stdin")
    listed = repository.run("rev-list", *options, stdin=between(known, [head])).decode().split()
    starts = [line[1:] for line in listed if line[0] == "-"]
    return [line for line in listed if line[0] != "-"], starts if listed else [head]


def _merged_base(repository: Repository, starts: Sequence[str]) -> str:
    """What the new commits build on. After a merge that is several commits, as git alone would merge them."""
    if len(starts) < 2:
        return starts[0] if starts else repository.empty_tree
    base, *others = repository.text("merge-base", "--independent", *starts).split()
    for other in others:
        try:
            tree = merged_tree(repository, base, other)
        except GitError:
            tree = _merged_on_disk(repository, base, other)
        base = commit_tree(repository, tree, "Merge", [base, other])
    return base


def _merged_on_disk(repository: Repository, one: str, other: str) -> str:
    """Before 2.38, git merges only in a working tree. An empty one will do, and gets just the merged files."""
    with TemporaryFolder() as folder:
        os.mkdir(f"{folder}/files")
        view = repository.using({"GIT_WORK_TREE": f"{folder}/files", "GIT_INDEX_FILE": f"{folder}/index"})
        forks = view.text("merge-base", "--all", one, other, ok=(0, 1)).split()
        view.run(*SNAPSHOT, "read-tree", one)
        view.run(*SNAPSHOT, "merge-recursive", *forks, "--", one, other, ok=(0, 1))
        conflicts = view.run("diff-files", "--name-only", "--diff-filter=U", "-z")
        inside = ("-C", f"{folder}/files", *SNAPSHOT)
        view.run(*inside, "update-index", "--add", "--remove", "-z", "--stdin", stdin=conflicts)
        return view.text(*SNAPSHOT, "write-tree")
