from githarness.git.pushing import Update, outgoing
from githarness.git.remotes import Remote


def test_a_merge_of_published_branches_brings_only_the_new_files(project):
    start = project.git("rev-parse", "HEAD")
    for name in ("main", "topic"):
        project.git("checkout", "-q", "--detach", start)
        project.git("update-ref", f"refs/remotes/origin/{name}", project.commit({name: name}))
    project.git("merge", "-q", "--no-edit", "origin/main")
    project.commit({"new": "new"})
    remote = Remote(project.repository.scratch(), "origin")
    (push,) = outgoing(remote, [Update("HEAD", "refs/heads/topic", None)])
    assert [file.path for file in push.change.files] == ["new"]
