import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from githarness.git.change import Change
from githarness.review.batches import chunks_of, cut

LINES = ["a", "b", "", "@@ -1 +1 @@", "index a..b", "\\ No newline", "+", "-", "c\r", "\x0c", "w " * 900]
file_text = st.builds(
    lambda lines, end: "\n".join(lines) + end,
    st.lists(st.sampled_from(LINES), max_size=25),
    st.sampled_from(["", "\n"]),
)


@pytest.fixture
def file_change(project):
    repository = project.repository

    def tree(text):
        blob = repository.run("hash-object", "-w", "--stdin", stdin=text.encode()).strip()
        return repository.run("mktree", stdin=b"100644 blob " + blob + b"\tf\n").decode().strip()

    return lambda old, new: Change(repository, tree(old), tree(new), "commit", None).files


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(old=file_text, new=file_text, room=st.integers(400, 1500))
def test_edits_rebuild_the_file_and_pieces_hold_every_changed_line(file_change, old, new, room):
    for file in file_change(old, new):
        rebuilt = list(file.old.lines)
        for edit in reversed(file.edits):
            rebuilt[edit.old.start - 1 : edit.old.stop - 1] = file.new.lines[
                edit.new.start - 1 : edit.new.stop - 1
            ]
        assert rebuilt == file.new.lines
        pieces = [part for piece in chunks_of(file) for part in cut(piece, room)]
        rows = [row for piece in pieces for row in piece.rows]
        assert {row.line for row in rows if row.mark == "+"} == file.added_lines
        assert {row.old_line for row in rows if row.mark == "-"} == {
            n for edit in file.edits for n in edit.old
        }
        assert all(piece.tokens <= room * 1.05 for piece in pieces)
