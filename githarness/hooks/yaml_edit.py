"""Adding a marked block to a YAML file and taking it out again, leaving every other byte alone."""

import re
import textwrap
from pathlib import Path
from typing import Any

import yaml

from githarness.errors import UsageError


def load(file: Path) -> dict[str, Any]:
    try:
        data = yaml.safe_load(file.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise UsageError(f"{file.name} is not valid YAML. Correct it first: {error}") from None
    if not isinstance(data, dict):
        raise UsageError(f"{file.name} should hold keys and values. Correct it first.")
    return data


def add(file: Path, addition: dict[str, Any], label: str) -> None:
    """Merge `addition`, a chain of single keys that ends in the new entry, into the file."""
    expected = _merged(load(file), addition)
    text = _read(file)
    edited = _inserted(text, addition, label)
    try:
        correct = yaml.safe_load(edited) == expected
    except yaml.YAMLError:
        correct = False
    if not correct:
        raise cannot_edit(file, addition)
    file.write_bytes(edited.encode(errors="surrogateescape"))


def remove(file: Path, label: str) -> bool:
    block = rf"^ *# {label}: begin\r?\n.*?^ *# {label}: end\r?\n"
    edited, found = re.subn(block, "", _read(file), flags=re.MULTILINE | re.DOTALL)
    if found:
        file.write_bytes(edited.encode(errors="surrogateescape"))
    return bool(found)


def cannot_edit(file: Path, addition: dict[str, Any]) -> UsageError:
    return UsageError(f"{file.name} cannot be edited safely. Add this to it yourself:\n{_dump(addition)}")


def _read(file: Path) -> str:
    return file.read_bytes().decode(errors="surrogateescape")


def _dump(value: Any) -> str:
    return yaml.safe_dump(value, sort_keys=False, width=1000)


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return old + new if isinstance(old, list) and isinstance(new, list) else new


def _inserted(text: str, addition: Any, label: str) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    text += "" if not text or text.endswith("\n") else newline
    node, column = yaml.compose(text), 0
    end = len(text)
    while isinstance(node, yaml.MappingNode) and isinstance(addition, dict):
        ((wanted, inner),) = addition.items()
        column, end = node.value[0][0].start_mark.column if node.value else 0, node.end_mark.index
        found = next(((key, value) for key, value in node.value if key.value == wanted), None)
        if found is None:
            break
        node, addition = found[1], inner
        if not node.value:  # `key:` or `key: []`
            start, stop = node.start_mark.index, node.end_mark.index
            text = text[:start].rstrip(" ") + text[stop:]
            column, end = column + 2, text.index("\n", found[0].end_mark.index) + 1
            break
        end = node.end_mark.index
        if isinstance(node, yaml.SequenceNode):
            first = node.value[0].start_mark.index
            dash = max(text.rfind("-", 0, first), 0)
            column = dash - text.rfind("\n", 0, dash) - 1
    block = textwrap.indent(f"# {label}: begin\n{_dump(addition)}# {label}: end\n", " " * column)
    line_start = text.rfind("\n", 0, end) + 1
    return text[:line_start] + block.replace("\n", newline) + text[line_start:]
