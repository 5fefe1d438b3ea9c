"""Adding a dismissal to the policy file, and changing no other byte of it."""

import json
import re
from pathlib import Path

from githarness.errors import UsageError
from githarness.policy.loading import parse_policy
from githarness.policy.model import POLICY_FILE

_SEPARATORS = re.compile(r"[\s,:]*")


def policy_with(path: Path, entry: dict[str, str]) -> bytes:
    """The content of the policy file, which need not exist, with this dismissal in it."""
    if path.is_symlink():
        raise UsageError(
            f"{POLICY_FILE} is a symbolic link. Add this to its `dismissed` yourself: {json.dumps(entry)}"
        )
    content = path.read_bytes() if path.exists() else b'{\n  "version": 1\n}\n'
    if any(
        (known.id, known.severity) == (entry["id"], entry["severity"])
        for known in parse_policy(content).dismissed
    ):
        return content
    encoding = json.detect_encoding(content)
    return with_dismissal(content.decode(encoding), entry).encode(encoding)


def with_dismissal(text: str, entry: dict[str, str]) -> str:
    """`text` is a valid policy."""
    newline = "\r\n" if "\r\n" in text else "\n"
    indent = found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "
    item = f"{newline}{indent * 2}{json.dumps(entry, ensure_ascii=False)}"
    decoder, position = json.JSONDecoder(), text.index("{") + 1
    while text[position := _skip(text, position)] != "}":
        key, position = decoder.raw_decode(text, position)
        position = decoder.raw_decode(text, _skip(text, position))[1]
        if key == "dismissed":
            return _appended(text, position - 1, item, newline + indent)
    return _appended(text, position, f'{newline}{indent}"dismissed": [{item}{newline}{indent}]', newline)


def _skip(text: str, position: int) -> int:
    separators = _SEPARATORS.match(text, position)
    return separators.end() if separators else position


def _appended(text: str, closing: int, member: str, before_closing: str) -> str:
    """Add a last member to the list or object whose closing bracket is at `closing`."""
    start = text[:closing].rstrip()
    return f"{start}{'' if start[-1] in '[{' else ','}{member}{before_closing}{text[closing:]}"
