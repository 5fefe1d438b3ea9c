import os
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from githarness.agents import store
from githarness.agents.permissions import AgentPermissions, within
from githarness.agents.proposal import Proposal
from githarness.git import selectors
from githarness.pipeline.job import Job
from githarness.tools.reader import Refused, resolve
from githarness.tools.visibility import Visibility

shares_project = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
LINKS = {"src/up": "..", "src/out": "../..", "src/side": "../src-old", "loop": "loop", "in": "src"}
PARTS = [
    "..",
    ".",
    "",
    "src",
    "SRC",
    "src-old",
    "up",
    "out",
    "side",
    "loop",
    "in",
    "a",
    ".git",
    "project",
    "~",
]
LINES = st.sampled_from([b"a\n", b"b\r\n", b"\n", b"c", b"\r", b"\xe9\n", b"\xef\xbb\xbf", b"\0", b"\x0c"])
FILES = st.dictionaries(
    st.sampled_from(["a.txt", "b.py", "d/c d.txt"]),
    st.none() | st.tuples(st.sampled_from(["100644", "100755"]), st.lists(LINES, max_size=12).map(b"".join)),
)


def test_a_writable_path_really_lies_inside_the_allowed_folder(project):
    project.commit({"src/a": "a\n", "src-old/a": "a\n"})
    for name, target in LINKS.items():
        (project.root / name).symlink_to(target)
    job, root = Job.of(selectors.worktree(project.repository)), project.root
    files, writable = Proposal(job.change).files, set()
    permissions = AgentPermissions(
        root, Visibility(job.settings, job.policy), lambda path: within(["src"], path, root)
    )

    @settings(max_examples=600)
    @given(
        st.sampled_from(["", "src/", "/", f"{root}/"]),
        st.lists(st.sampled_from(PARTS), max_size=5),
        st.sampled_from("/\\"),
    )
    def check(start, parts, separator):
        with suppress(Refused):
            path = resolve(start + separator.join(parts), files, root)
            if not permissions.why_unwritable(path):
                writable.add(path)
                assert os.path.realpath(root / path) == str(root / path)
                assert path.split("/")[0] == "src" and ".git" not in path.split("/")

    check()
    assert len(writable) > 10


@settings(shares_project, max_examples=25)
@given(FILES, st.lists(FILES, min_size=1, max_size=3))
def test_a_saved_proposal_replays_to_the_same_tree(project, start, parts):
    proposal = Proposal(selectors.worktree(project.repository))
    proposal.write("user", start)
    original, copy = proposal.fork(), proposal.fork()
    for number, contents in enumerate(parts):
        original.write(f"agent{number}", contents)
    record = store.StoredProposal(id="run")
    record.record(original)
    record.save(project.repository.state_dir)
    for _ in range(2):  # the second time finds nothing left to do
        store.load(project.repository.state_dir, "run").replay(copy)
        assert copy.tree == original.tree
