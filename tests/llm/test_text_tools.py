import json

import pytest

from githarness.llm.text_tools import with_written_calls

CALL = '{"name": "grep", "arguments": {"pattern": "a"}}'


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (f'{{"tool_calls": [{CALL}]}}', 1),
        (f"Let me look.\n<tool_call>\n{CALL}\n</tool_call>\n<tool_call>{CALL}", 2),
        (f"<tool_call>[{CALL}, {CALL}]</tool_call>", 2),
        (f"```json\n{CALL}\n```", 1),
        (CALL.replace("arguments", "parameters"), 1),
        (f"The parser reads `<tool_call>{CALL}</tool_call>` wrongly.", 0),
        (json.dumps({"findings": [{"quote": f"\n<tool_call>{CALL}</tool_call>"}]}), 0),
        ('{"name": "a package", "version": "1"}', 0),
    ],
)
def test_calls_are_read_in_the_forms_that_small_models_write(text, count):
    calls = with_written_calls({"content": text}).get("tool_calls", [])
    assert [(call["function"]["name"], call["function"]["arguments"]) for call in calls] == count * [
        ("grep", {"pattern": "a"})
    ]
