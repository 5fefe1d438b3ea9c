from hypothesis import given, settings
from hypothesis import strategies as st

from githarness.git.change import parse_hunk_header


@settings(derandomize=True)
@given(st.integers(1, 10**6), st.integers(1, 999), st.integers(0, 10**6))
def test_a_hunk_header_gives_its_lines_and_content_gives_none(start, length, before):
    header = f"@@ -{start},{length} +{before},0 @@ def f():".encode()
    old, new = parse_hunk_header(header)
    assert old == range(start, start + length) and (new.start, len(new)) == (before + 1, 0)
    assert parse_hunk_header(b"+" + header) is None
