"""The state hidden in comments, which anyone can write."""

import json
import zlib
from base64 import b64decode, b64encode
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from githarness.hosts.decisions import read_decisions
from githarness.hosts.github.api import GitHubApi
from githarness.hosts.github.host import GitHubHost
from githarness.hosts.passages import Passages
from githarness.hosts.state import (
    LONGEST_MARKER,
    Discussion,
    FindingRecord,
    PullRequestState,
    ReadCode,
    StoredModelReview,
    mark,
    read_marker,
)
from githarness.report.model import FileResult
from tests.support.credentials import HEX, random_text
from tests.support.github import BOT

RELEASED_SUMMARY = Path(__file__).parent / "fixtures" / "released_summary.md"


def record(id="3fa9c1d2", severity="critical", text="Wrong"):
    return FindingRecord(id=id, rule="model", severity=severity, path=text, line=1, title=text, quote=text)


@given(st.text() | st.sampled_from(["-->", "<!-- githarness:finding AAAA -->"]), st.text())
def test_a_marker_carries_any_text_and_stays_one_hidden_line(text, after):
    marker = mark("finding", record(text=text))
    assert (marker.count("-->"), marker.count("\n")) == (1, 0)
    assert read_marker("finding", marker + after, FindingRecord) == record(text=text)
    assert read_marker("summary", marker, PullRequestState) is None


@given(st.text(min_size=1))
def test_a_quoted_marker_is_no_marker(before):
    assert read_marker("finding", before + mark("finding", record()), FindingRecord) is None


@given(st.binary(), st.booleans())
def test_a_damaged_marker_reads_as_none(data, compressed):
    content = b64encode(zlib.compress(data) if compressed else data).decode()
    assert read_marker("finding", f"<!-- githarness:finding {content} -->", FindingRecord) is None


def test_a_huge_state_fits_and_keeps_what_is_critical():
    records = [record(f"{n:08x}", "minor", random_text(80, n)) for n in range(1000)] + [record()]
    keys = [random_text(32, n, HEX) for n in range(3000)]
    state = PullRequestState(
        records={each.id: each for each in records}, reviewed=keys[:], asked_approval={"head": keys}
    )
    marker = state.marker()
    assert len(marker) <= LONGEST_MARKER
    assert "3fa9c1d2" in read_marker("summary", marker, PullRequestState).records


def test_a_summary_that_the_first_release_wrote_is_read_whole(github):
    body = RELEASED_SUMMARY.read_text(encoding="utf-8")
    pull = github.open_pull({"pay.py": "x = 1\n"})
    pull.comment(BOT, body)
    pull.comment("writer", "/githarness dismiss d87a8235")["id"] = 5_000_000_007
    pull.comment("writer", "/githarness approve")["id"] = 5_000_000_008
    discussion = Discussion(
        GitHubHost(GitHubApi(github.api_url, github.token(), github.full_name), pull.number)
    )

    state = discussion.state()

    stored = json.loads(zlib.decompress(b64decode(body.split()[2])))
    stored["gates"] = [gate | {"failed_tests": [], "failed_on_base": None} for gate in stored["gates"]]
    assert state.model_dump(mode="json", exclude_unset=True) == stored
    assert {id: (found.path, bool(found.fixed_in)) for id, found in state.records.items()} == {
        "81ca8648": ("deploy/prod.ini", False),
        "b26c9dd3": ("tax.py", True),
        "d87a8235": ("pay.py", False),
    }
    assert state.reviewed == ["b458678e0dd8cc80", "b74536744e9465d4", "d4d08e31d03a01b8"]
    decisions = read_decisions(discussion, state)
    assert (decisions.dismissed, decisions.dismissed_by) == ({"d87a8235": "critical"}, {"d87a8235": "writer"})
    assert decisions.approved_by == {"38e4f07a54795138734006ea9d460467": "writer"}


def test_no_review_outlasts_the_record_of_what_it_read():
    keys = [random_text(16, n, HEX) for n in range(2000)]
    read = [ReadCode(keys=[key], passages={"a.py": random_text(60, n, HEX)}) for n, key in enumerate(keys)]
    marker = PullRequestState(reviewed=keys, read=read).marker()
    kept = read_marker("summary", marker, PullRequestState)
    assert len(marker) <= LONGEST_MARKER and kept.reviewed
    assert sorted(key for code in kept.read for key in code.keys) == kept.reviewed


@given(st.lists(st.sampled_from(["a", "b", "  c", ""]), min_size=1, max_size=8), st.integers(1, 8))
def test_a_passage_is_found_where_it_moved_and_not_once_it_changed(lines, start):
    if fingerprint := Passages(lines).fingerprint(range(start, len(lines) + 1)):
        assert Passages(["new", "", *lines, "after"]).holds(fingerprint)
        assert not Passages([line and f"{line};" for line in lines]).holds(fingerprint)


def test_a_cut_list_of_failures_from_the_first_release_leaves_no_file_reviewed():
    stored = StoredModelReview(failed=[FileResult(str(number), "failed", "Down.") for number in range(20)])
    assert stored.unlisted("other", 20).state == "failed"
