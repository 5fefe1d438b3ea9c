import pytest

from githarness.errors import UsageError
from githarness.git.remotes import Fetcher, Remote


@pytest.mark.parametrize(
    ("branches", "stated", "expected"),
    [
        (["main", "trunk"], "trunk", "trunk"),
        (["master", "main"], None, "main"),
        (["master", "other"], "deleted", "master"),
        (["other"], None, None),
    ],
)
def test_the_default_branch_is_the_stated_one_then_main_then_master(project, branches, stated, expected):
    tips = {name: project.commit({name: name}) for name in branches}
    for name, commit in tips.items():
        project.git("update-ref", f"refs/remotes/origin/{name}", commit)
    if stated:
        project.git("symbolic-ref", "refs/remotes/origin/HEAD", f"refs/remotes/origin/{stated}")
    remote = Remote(project.repository, "origin")
    assert (remote.default_branch, remote.default_tip) == (expected, tips.get(expected))


def test_a_tag_named_like_a_remote_branch_is_not_the_default_branch(project):
    project.git("tag", "refs/remotes/origin/main")
    assert Remote(project.repository, "origin").default_tip is None


def test_an_origin_that_cannot_be_read_is_not_said_to_lack_the_branch(project, tmp_path):
    project.commit({"a": "a"})
    project.git("remote", "add", "origin", str(project.root))
    origin = Fetcher(project.repository, "http://127.0.0.1", None)
    with pytest.raises(UsageError, match="no branch `topic`"):
        origin.branch_tip("topic")
    project.git("remote", "set-url", "origin", str(tmp_path / "moved"))
    with pytest.raises(UsageError, match="moved"):
        origin.branch_tip("topic")
