from githarness.git.trees import edited_tree, store_blob, tree_entries
from tests.review.test_changes import partial_clone


def test_editing_a_tree_downloads_nothing_in_a_partial_clone(project):
    project.commit({"far/a.py": "a = 0\n", "far/b.py": "b = 0\n", "folder/c.py": "c = 0\n", "file": "d\n"})
    clone = partial_clone(project, "--sparse")
    project.root.rename(project.root.with_name("away"))
    scratch = clone.repository.scratch()
    new = ("100644", store_blob(scratch, b"new\n"))
    edits = {"far/a.py": new, "folder/c.py": None, "folder": new, "file": None, "file/e.py": new}
    trace = clone.root.with_name("trace")
    tree = edited_tree(scratch.using({"GIT_TRACE": str(trace)}), scratch.tree("HEAD"), edits)
    entries = tree_entries(scratch, tree)
    assert {path for path in entries if entries[path] == new} == {"far/a.py", "folder", "file/e.py"}
    assert len(entries) == 5 and "git fetch" not in trace.read_text()


def test_editing_a_tree_keeps_folders_whose_mode_has_a_leading_zero(project):
    project.commit({"a/kept.py": "a = 0\n", "b/kept.py": "b = 0\n"})
    scratch = project.repository.scratch()
    padded = scratch.run("cat-file", "tree", "HEAD^{tree}").replace(b"40000 ", b"040000 ")
    start = scratch.run("hash-object", "-w", "-t", "tree", "--literally", "--stdin", stdin=padded)
    tree = edited_tree(
        scratch, start.decode().strip(), {"a/new.py": ("100644", store_blob(scratch, b"new\n"))}
    )
    assert set(tree_entries(scratch, tree)) == {"README.md", "a/kept.py", "a/new.py", "b/kept.py"}
