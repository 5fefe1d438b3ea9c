import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.errors import UsageError
from githarness.policy.writing import policy_with, with_dismissal

ENTRY = {"id": "0123abcd", "severity": "major", "reason": 'Née "so" ]}'}
policies = st.fixed_dictionaries(
    {},
    optional={
        "ignore": st.lists(st.sampled_from(['"dismissed": [', "}"])),
        "dismissed": st.lists(st.just({"id": "ffffffff", "reason": "]"}), max_size=2),
        "review": st.just({"rules": []}),
    },
)


@given(policies, st.sampled_from([None, 2, 4, "\t"]))
def test_only_the_entry_is_added(policy, indent):
    edited = with_dismissal(json.dumps(policy, indent=indent), ENTRY)
    assert json.loads(edited) == policy | {"dismissed": [*policy.get("dismissed", []), ENTRY]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_encoding_and_line_ends_stay_and_a_repeat_adds_nothing(tmp_path, encoding):
    path = tmp_path / "quality-gates.json"
    path.write_bytes('{\r\n    "ignore": ["a"]\r\n}\r\n'.encode(encoding))
    for _ in range(2):
        path.write_bytes(policy_with(path, ENTRY))
    entry = json.dumps(ENTRY, ensure_ascii=False)
    expected = f'{{\r\n    "ignore": ["a"],\r\n    "dismissed": [\r\n        {entry}\r\n    ]\r\n}}\r\n'
    assert path.read_bytes() == expected.encode(encoding)


def test_a_broken_policy_is_refused(tmp_path):
    (tmp_path / "quality-gates.json").write_text("{,}")
    with pytest.raises(UsageError, match="not valid JSON"):
        policy_with(tmp_path / "quality-gates.json", ENTRY)
