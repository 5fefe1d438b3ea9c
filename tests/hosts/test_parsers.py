"""Markers and commands, which anyone can write."""

import zlib
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.hosts.decisions import commands_in
from githarness.hosts.state import LONGEST_MARKER, Record, State, mark, read_marker
from tests.support.credentials import HEX, random_text

VERBS = st.sampled_from(["review", "approve", "dismiss", "waive"])
WORDS = st.text("abc 019.,@#", max_size=30)


def record(id="3fa9c1d2", severity="critical", text="Wrong"):
    return Record(id=id, rule="model", severity=severity, path=text, line=1, title=text, quote=text)


def parsed(body):
    return [(command.verb, command.argument) for command in commands_in({"body": body})]


@given(st.text() | st.sampled_from(["-->", "<!-- githarness:finding AAAA -->"]), st.text())
def test_a_marker_carries_any_text_and_stays_one_hidden_line(text, after):
    marker = mark("finding", record(text=text))
    assert (marker.count("-->"), marker.count("\n")) == (1, 0)
    assert read_marker("finding", marker + after, Record) == record(text=text)
    assert read_marker("summary", marker, State) is None


@given(st.text(min_size=1))
def test_a_quoted_marker_is_no_marker(before):
    assert read_marker("finding", before + mark("finding", record()), Record) is None


@given(st.binary(), st.booleans())
def test_a_damaged_marker_reads_as_none(data, compressed):
    content = b64encode(zlib.compress(data) if compressed else data).decode()
    assert read_marker("finding", f"<!-- githarness:finding {content} -->", Record) is None


def test_a_huge_state_fits_and_keeps_what_is_critical():
    records = [record(f"{n:08x}", "minor", random_text(80, n)) for n in range(1000)] + [record()]
    keys = [random_text(32, n, HEX) for n in range(3000)]
    state = State(
        records={each.id: each for each in records}, reviewed=keys[:], asked_approval={"head": keys}
    )
    marker = state.marker()
    assert len(marker) <= LONGEST_MARKER
    assert "3fa9c1d2" in read_marker("summary", marker, State).records


@given(WORDS, VERBS, WORDS, st.sampled_from(["\n", "\r\n"]))
def test_a_command_is_found_on_any_line(prose, verb, argument, newline):
    assert parsed(newline.join([prose, f"/githarness {verb} {argument}", prose])) == [
        (verb, argument.strip())
    ]


@pytest.mark.parametrize(
    "frame",
    [
        "> {}",
        "Try {}",
        "`{}`",
        "    {}",
        "```\n{}\n```",
        "~~~sh\n{}",
        "````\n```\n{}\n```\n````",
        "<!--\n{}\n-->",
    ],
)
@given(VERBS, WORDS)
def test_a_command_that_is_only_shown_is_not_given(frame, verb, argument):
    assert parsed(frame.format(f"/githarness {verb} {argument}")) == []


@given(VERBS, st.text("abc-_", min_size=1))
def test_a_longer_word_is_not_a_verb(verb, suffix):
    assert parsed(f"/githarness {verb}{suffix}") == []
