"""The ways to name a change."""

from contextlib import suppress

from githarness.errors import UsageError
from githarness.git.change import Change, ReviewPoint
from githarness.git.remotes import BRANCHES, Remote, current_branch, merge_base
from githarness.git.repository import GitError, Repository
from githarness.git.trees import SNAPSHOT, commit_tree

# With these, the same edits always make the same commit.
_FIXED_DATES = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "@0 +0000")


def staged(repository: Repository) -> Change:
    return _uncommitted(repository.scratch())


def worktree(repository: Repository) -> Change:
    """Everything not committed yet, new files included."""
    scratch = repository.scratch()
    scratch.run(*SNAPSHOT, "add", "--all")
    return _uncommitted(scratch)


def revision(repository: Repository, name: str) -> Change:
    """One commit against its first parent."""
    commit = resolve(repository, name)
    parent = repository.commit(f"{commit}^")
    if parent is None and b"\nparent " in repository.blob(commit).partition(b"\n\n")[0]:
        raise UsageError(f"The parent of {name} is not in this shallow clone. Run `git fetch --deepen=1`.")
    return Change(repository, parent or repository.empty_tree, commit, "commit", parent)


def branch(repository: Repository, target: str, head: str = "HEAD", stage: ReviewPoint = "pr") -> Change:
    """What `head` adds since it left `target`, under the policy at `target`'s tip."""
    tip, commit = resolve(repository, target), resolve(repository, head)
    if fork := repository.text("merge-base", tip, commit, ok=(0, 1)):
        return Change(repository, fork, commit, stage, tip)
    raise UsageError(
        f"{target} and {head} share no history here. In a shallow clone, run `git fetch --unshallow`."
    )


def branch_with_edits(edits: Change, target: str) -> Change:
    """What HEAD would add to `target` if these uncommitted edits were committed."""
    scratch = edits.repository
    committed = branch(scratch, target)
    merged = _merge_heads(scratch)
    if not (edits.files or merged):
        return committed
    commit = commit_tree(
        scratch.using(_FIXED_DATES), edits.head, "Uncommitted edits", [committed.head, *merged]
    )
    return branch(scratch, target, commit)


def usual_target(repository: Repository, since: str | None = None) -> str | None:
    """The commit that the current branch is compared with when nobody names one. None before the first commit.

    That is the remote's default branch, or else the local one. On the local one itself, it is `since` or HEAD.
    """
    if not (head := repository.commit("HEAD")):
        return None
    name = current_branch(repository) or "HEAD"
    local = next((local for local in ("main", "master") if repository.commit(BRANCHES + local)), name)
    targets = [
        Remote(repository, "origin").default_tip or Remote.for_branch(repository, name).default_tip,
        None if local == name else BRANCHES + local,
        since,
    ]
    commits = filter(None, (target and repository.commit(target) for target in targets))
    return next((commit for commit in commits if merge_base(repository, commit, head)), head)


def fingerprint(repository: Repository) -> tuple[str, ...]:
    """A value that changes whenever a ref, the index or the working tree does."""
    scratch = repository.scratch()
    index = scratch.text("ls-files", "--stage")
    scratch.run(*SNAPSHOT, "add", "--all", "--ignore-errors", ok=(0, 1))
    return scratch.text("show-ref", "--head", ok=(0, 1)), index, scratch.text("ls-files", "--stage")


def named(repository: Repository, name: str) -> Change:
    """`REV`, `A..B` or `A...B`."""
    target, dots, head = name.replace("...", "..").partition("..")
    return branch(repository, target or "HEAD", head or "HEAD") if dots else revision(repository, name)


def resolve(repository: Repository, name: str) -> str:
    if commit := repository.commit(name):
        return commit
    raise UsageError(f"`{name}` is not a commit in this repository. Check its spelling, or fetch it first.")


def merged_tree(repository: Repository, *commits: str) -> str:
    """What git alone makes of merging these, conflict markers included. It needs git 2.38."""
    command = ("merge-tree", "--write-tree", "--allow-unrelated-histories", *commits)
    return repository.text(*command, ok=(0, 1)).partition("\n")[0]


def _uncommitted(scratch: Repository) -> Change:
    try:
        tree = scratch.text(*SNAPSHOT, "write-tree", "--missing-ok")
    except GitError:
        if scratch.run("ls-files", "--unmerged"):
            raise UsageError(
                "Some files still have conflicts. Resolve them and `git add` them first."
            ) from None
        raise
    head = scratch.commit("HEAD")
    base = _automatic_merge(scratch) or head or scratch.empty_tree
    return Change(scratch, base, tree, "commit", head)


def _automatic_merge(scratch: Repository) -> str | None:
    """While a merge is concluded: what git made of it alone. The rest is the author's resolution."""
    if merged := _merge_heads(scratch):
        # Octopus merges and git before 2.38 fail here, and the whole merge is reviewed instead.
        with suppress(GitError):
            return merged_tree(scratch, "HEAD", *merged)
    return None


def _merge_heads(repository: Repository) -> list[str]:
    file = repository.git_dir / "MERGE_HEAD"
    return file.read_text().split() if file.exists() else []
