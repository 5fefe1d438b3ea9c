import pytest

from githarness.git.remotes import Remote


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
