"""Which commits a push publishes, against real remotes that change behind the clone's back."""

import subprocess

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from githarness.git import pushing
from githarness.git.destination import Destination
from githarness.git.pushing import Update, for_pushing, outgoing
from githarness.git.remotes import Remote
from githarness.git.repository import GitError
from tests.support.hooks import snapshot
from tests.support.project import Project

REFS = ["refs/heads/main", "refs/heads/develop", "refs/heads/topic", "refs/tags/v1"]
CLONES = {
    "full": [],
    "single": ["--single-branch", "--no-tags"],
    "blobless": ["--filter=blob:none"],
    "moved": [],
}


def git(folder, *arguments, stdin=""):
    done = subprocess.run(["git", *arguments], cwd=folder, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def bare(folder):
    git(folder.parent, "init", "-q", "--bare", folder.name)
    git(folder, "config", "uploadpack.allowFilter", "true")
    return folder


def write_history(folder, parents):
    """Commit N adds the file N, and keeps those of all its ancestors. Returns the commits' ids."""
    stream, files = "", []
    for number, chosen in enumerate(parents):
        earlier = sorted({choice % number for choice in chosen}) if number else []
        files.append({number}.union(*(files[parent] for parent in earlier)))
        stream += f"commit refs/all/{number:02}\ncommitter T <t@example.com> {1_000_000_000 + number} +0000\ndata 0\n"
        stream += "".join(
            f"{'merge' if index else 'from'} refs/all/{parent:02}\n" for index, parent in enumerate(earlier)
        )
        stream += "".join(f"M 100644 inline {name}\ndata <<END\nfile {name}\nEND\n" for name in files[-1])
    git(folder, "fast-import", "--quiet", stdin=stream)
    return git(folder, "for-each-ref", "--format=%(objectname)", "refs/all")


def judged(project, *updates):
    return outgoing(Destination(Remote.named(for_pushing(project.repository), "origin")), updates)


numbers = st.integers(0, 8)
refs = st.dictionaries(st.sampled_from(REFS), numbers, max_size=4)


@settings(
    max_examples=40,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    parents=st.lists(st.lists(numbers, max_size=2), min_size=3, max_size=9),
    when_cloned=refs,
    now=refs,
    updates=refs.filter(bool),
    kind=st.sampled_from(sorted(CLONES)),
)
@example([[], [0], [1], [1]], {REFS[0]: 0}, {REFS[0]: 0, REFS[1]: 3}, {REFS[2]: 2}, "single")
@example([[], [0], [1]], {REFS[0]: 0, REFS[2]: 1}, {REFS[0]: 0}, {REFS[2]: 2}, "full")
def test_exactly_the_newly_reachable_commits_are_the_pushers(
    tmp_path_factory, parents, when_cloned, now, updates, kind
):
    top = tmp_path_factory.mktemp("world")
    world, remote = bare(top / "world"), bare(top / "remote")
    commits = write_history(world, parents)

    def commit(number):
        return commits[number % len(commits)]

    def set_refs(tips):
        git(remote, "update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in REFS))
        if tips:
            git(world, "push", "-q", remote, *(f"{commit(number)}:{ref}" for ref, number in tips.items()))

    set_refs(when_cloned)
    git(top, "clone", "-q", "--no-checkout", *CLONES[kind], remote.as_uri(), "clone")
    clone = Project(top / "clone")
    clone.git(
        "fetch",
        "-q",
        "--no-tags",
        str(world),
        *(f"+{commit(n)}:refs/mine/{n}" for n in set(updates.values())),
    )
    if kind == "moved":
        remote = bare(top / "other")
        clone.git("remote", "set-url", "origin", str(remote))
    set_refs(now)
    had = set(git(remote, "rev-list", "--all"))
    before = snapshot(clone.root / ".git")

    pushes = judged(clone, *(Update(commit(number), ref, None) for ref, number in updates.items()))

    assert snapshot(clone.root / ".git") == before or kind == "blobless"
    clone.git("push", "-q", "-f", "origin", *(f"{commit(number)}:{ref}" for ref, number in updates.items()))
    gained = set(git(remote, "rev-list", "--all")) - had
    assert sorted(scanned for push in pushes for scanned in push.commits) == sorted(gained)
    written = sorted(str(commits.index(new)) for new in gained)
    assert sorted(blob.path for push in pushes for blob in push.new_blobs()) == written
    assert sorted(path for push in pushes for path in push.change.by_path) == written
    moved_to = {
        commit(number)
        for ref, number in updates.items()
        if ref not in now or commit(now[ref]) != commit(number)
    }
    assert {push.gated.head for push in pushes if push.gated} == moved_to


@pytest.fixture
def remote(project, tmp_path):
    folder = bare(tmp_path / "remote")
    project.git("remote", "add", "origin", folder.as_uri())
    project.git("push", "-q", "origin", "main")
    return folder


@pytest.mark.parametrize("has_merge_tree", [True, False])
def test_a_merge_of_published_branches_brings_only_the_new_files(
    project, remote, monkeypatch, has_merge_tree
):
    def refuse(*_):
        raise GitError("usage: git merge-tree")

    if not has_merge_tree:
        monkeypatch.setattr(pushing, "merged_tree", refuse)
    start = project.commit({"both": "a\nb\nc\nd\ne\n", "clash": "0\n"})
    for name, both in (("main", "A\nb\nc\nd\ne\n"), ("topic", "a\nb\nc\nd\nE\n")):
        project.git("checkout", "-q", "--detach", start)
        project.commit({name: name, "both": both, "clash": name})
        project.git("push", "-q", "origin", f"HEAD:refs/heads/{name}")
    project.execute("git", "merge", "-q", "origin/main")
    project.commit({"new": "new", "clash": "resolved"})
    before = snapshot(project.root)
    (push,) = judged(project, Update("HEAD", "refs/heads/topic", None))
    assert list(push.change.by_path) == ["clash", "new"] and snapshot(project.root) == before


def test_a_shallow_clone_whose_history_no_longer_reaches_the_remotes_tip(project, remote, tmp_path):
    def advance(times):
        for _ in range(times):
            project.commit({"theirs": project.git("rev-parse", "HEAD")})
        project.git("push", "-q", "origin", "main")

    advance(4)
    git(tmp_path, "clone", "-q", "--depth=3", remote.as_uri(), "shallow")
    clone = Project(tmp_path / "shallow")
    mine = clone.commit({"mine": "mine"})
    advance(3)
    clone.git("fetch", "-q", "--depth=1")
    (push,) = judged(clone, Update("HEAD", "refs/heads/topic", None))
    assert (push.commits, list(push.change.by_path)) == ([mine], ["mine"])


def test_a_branch_that_cannot_hold_a_pushed_commit_is_not_fetched(project, remote, tmp_path):
    git(tmp_path, "clone", "-q", remote.as_uri(), "clone")
    theirs = project.commit({"large": "large"})
    project.git("push", "-q", "origin", "HEAD:refs/heads/other")
    clone = Project(tmp_path / "clone")
    mine = clone.commit({"mine": "mine"})
    (push,) = judged(clone, Update("HEAD", "refs/heads/topic", None))
    assert push.commits == [mine] and not push.change.repository.commit(theirs)


def test_a_replaced_commit_is_judged_as_it_is_sent(project, remote):
    real = project.commit({"real": "real"})
    project.git("checkout", "-q", "--detach", "HEAD^")
    project.git("replace", real, project.commit({"shown": "shown"}))
    (push,) = judged(project, Update(real, "refs/heads/main", None))
    assert list(push.change.by_path) == ["real"]


def test_without_its_url_only_what_every_push_url_has_counts(project, remote, tmp_path):
    for url in (remote, bare(tmp_path / "empty")):
        project.git("remote", "set-url", "--add", "--push", "origin", str(url))
    (push,) = judged(project, Update("HEAD", "refs/heads/main", None))
    assert push.commits == [project.git("rev-parse", "HEAD")]
