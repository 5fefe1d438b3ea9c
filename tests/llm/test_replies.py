import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.llm.replies import parse_reply, strict_schema
from tests.llm.asking import Reply

DECOY = '{"findings": []}'
WRAPPINGS = [
    "@",
    "\ufeff@\r\n",
    "```json\n@\n```",
    "```json\r\n@\r\n```\r\n",
    "```@```",
    "Here it is: @",
    'A "quote, a { and a {"broken thing.\n@\nHope that helps {',
    f"I could say {DECOY} but no.\n```json\n@\n```\nWere it clean, {DECOY} would do.",
    f"<think>\n{DECOY}\n</think>@",
    '<think>{"cut</think>@',
    f"[THINK]\n{DECOY}\n[/THINK]@",
    f"no opening tag\n{DECOY}\n</think>\n@",
    f"@\n<think>\n{DECOY}\n</think-never-closed",
    f"Draft:\n{DECOY}\nFinal:\n@",
]
AWKWARD = st.sampled_from(["```", "```json\n", "<think>", "</think>", '"', "\\", "{", "}", DECOY, "\n"])


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@given(st.lists(AWKWARD | st.text(max_size=5), max_size=8).map("".join), st.sampled_from([None, 2]))
def test_the_answer_is_found_whatever_surrounds_or_fills_it(wrapping, title, indent):
    answer = json.dumps({"findings": [{"title": title}]}, indent=indent, ensure_ascii=False)
    assert [item.title for item in parse_reply(wrapping.replace("@", answer), Reply).findings] == [title]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Looks good to me.",
        "{}",
        "[]",
        "null",
        '{"error": "overloaded"}',
        '{"other": {"findings": []}}',
        '{"findings": "none"}',
        f"I cannot review this. The format would be {DECOY}.",
        f"<think>\n{DECOY}\n</think>",
        f"<think>\n{DECOY}",
        f"[THINK]\n{DECOY}",
        f"<thought>\n{DECOY}\n</thought>",
        f"I cannot review this. The format would be {DECOY}",
        f"I cannot review this. The format is `{DECOY}`",
        f"If there is nothing I should say\n{DECOY}\nBut first let me read the change.",
        f"{DECOY} would be wrong: line 3 divides by zero.",
        DECOY + '\nWait, no:\n[{"title": "x"}]',
        DECOY + '\n{"findi',
        '[{"title": "x"}]\n' + DECOY,
        '{"findings": [{"title": "x"}]}\nWere it clean:\n```json\n' + DECOY + "\n```",
        '{"findings": [{"title": "x"}], "findings": []}',
        '{"findings": [], "issues": [{"title": "x"}]}',
        '{"findings": [], "error": "I could not read the change."}',
        DECOY + '\n{"findings": [{"title": "cut',
        f"```json\n{DECOY}\n```\n" + 'No, rather: {"findings": [{"title": "x"}]}',
    ],
)
def test_what_is_not_an_answer_never_passes_for_a_clean_one(text):
    with pytest.raises(ValueError):
        parse_reply(text, Reply)


@pytest.mark.parametrize(
    "wrapping",
    [
        "@",
        "Here it is: @",
        "Nothing is wrong. @",
        "## Result\n@",
        "I read it all.\n@\nHope that helps.",
        "@\nThe change is sound.",
        "My answer\n```json\n@\n```\nThe change is sound.",
        '<think>{"findings": [{"title": "x"}]} No</think>@',
        '{"findings": [{"title": "x"}]} No\n</think>\n@',
    ],
)
def test_a_clean_answer_is_read_where_it_stands_apart(wrapping):
    assert parse_reply(wrapping.replace("@", DECOY), Reply).findings == []


@pytest.mark.parametrize(
    "piece", ["{", '{"', '{"findings":', '{"a":[', "<think>", "{ ", '{"a"x', '"\\', "`", '[{"', '{"\n']
)
def test_a_long_degenerate_reply_is_rejected(piece):
    with pytest.raises(ValueError):
        parse_reply(piece * 50_000, Reply)


def test_the_strict_schema_requires_everything_and_keeps_a_field_named_title():
    assert strict_schema(Reply)["required"] == ["findings"]
    assert strict_schema(Reply)["properties"]["findings"]["items"] == {
        "type": "object",
        "properties": {
            "title": {"type": "string"},
            "line": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        },
        "required": ["title", "line"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ('{"findings": [{"title": "\tx\n\ty"}]}', ["\tx\n\ty"]),
        (r'{"findings": [{"title": "\d+ in C:\users\\"}]}', ["\\d+ in C:\\users\\"]),
        ('{"findings": [{"title": "a,]",},\n],}', ["a,]"]),
        ('Found:\n```json\n[{"title": "a"}, {"title": "b"}]\n```', ["a", "b"]),
        ('{"title": "a", "line": 2}', ["a"]),
    ],
)
def test_what_a_person_could_read_is_read(text, titles):
    assert [item.title for item in parse_reply(text, Reply).findings] == titles


@pytest.mark.parametrize(
    "text",
    [
        '[{"title": "a"}, {"title": "cut',
        '{"findings": [\n{"title": "a"}',
        '{"title": "a"}\n{"title": "b"}',
        '[{"title": "a"}]\n[{"title": "b"}]',
        '[{"error": "overloaded"}]',
    ],
)
def test_a_part_of_a_list_never_passes_for_the_whole(text):
    with pytest.raises(ValueError):
        parse_reply(text, Reply)


@given(st.text("ab \t\n{}[],:", max_size=12))
def test_raw_tabs_and_line_breaks_in_a_string_are_kept(title):
    assert parse_reply(f'{{"findings": [{{"title": "{title}"}}]}}', Reply).findings[0].title == title
