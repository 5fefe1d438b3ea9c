"""Finding commands in comments, which anyone can write."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.hosts.commands import parse_commands

VERBS = st.sampled_from(["review", "approve", "dismiss", "waive"])
WORDS = st.text("abc 019.,@#", max_size=30)


@given(WORDS, VERBS, WORDS, st.sampled_from(["\n", "\r\n"]))
def test_a_command_is_found_on_any_line(prose, verb, argument, newline):
    assert parse_commands(newline.join([prose, f"/githarness {verb} {argument}", prose])) == [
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
    assert parse_commands(frame.format(f"/githarness {verb} {argument}")) == []


@given(VERBS, st.text("abc-_", min_size=1))
def test_a_longer_word_is_not_a_verb(verb, suffix):
    assert parse_commands(f"/githarness {verb}{suffix}") == [(verb + suffix.lower(), "")]
