"""Leaving untouched tests unparsed. They are found by indentation, and any doubt means reading everything."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from githarness.context.syntax import MAX_PARSED_BYTES
from githarness.git.change import FileChange, FileVersion

_OPENING = rb"(?:async )?(?:def test|fn )|func Test(?!Main\b)|(?:it|test)\(|(?:public )?void "
_DECLARATION = (
    rb"(?m)^([ \t]*)(?=@|#\[|%b)(?P<marks>(?:[@#/].*\n(?:\1[ \t)\]}].*\n)*\1)*)"
    rb"(?:(?P<name>(?:%b)[^(,\n]*).*\n(?:(?:\1[ \t)].*|[ \t]*(?:#(?!\[)|//).*|[ \t\r]*)\n)*(?:\1\}.*\n)?)?"
) % (_OPENING, _OPENING)
_FOCUS = rb"\bonly\b|\bf(it|describe)\("


class _Test(NamedTuple):
    name: bytes
    text: bytes
    place: int  # how much other code precedes it, which fixes the suite that it is in


class _Layout(NamedTuple):
    tests: dict[tuple[int, int], _Test]  # by their bytes in the file
    other_code: list[bytes]


class Abridged(NamedTuple):
    texts: dict[FileVersion, bytes]  # with blank lines for untouched tests
    only_adds_tests: bool = False


def abridge(files: Sequence[FileChange]) -> Abridged:
    """Nothing is left out unless every edit stays inside a test: any other may affect tests anywhere."""
    texts: dict[FileVersion, bytes] = {}
    only_adds_tests = True
    for file in files:
        old, new = file.old, file.new
        if not old:
            only_adds_tests &= not file.path.endswith(".go") or "TestMain" not in file.latest.text
            continue
        if not new or old.path != new.path or max(old.size, new.size) > MAX_PARSED_BYTES:
            return Abridged({})
        before, after = _layout(old.data), _layout(new.data)
        had, has = set(before.tests.values()), set(after.tests.values())
        # The twin of a deleted test excuses it, and a focused test silences the others.
        is_shorter = len(after.tests) < len(before.tests)
        if (
            before.other_code != after.other_code
            or is_shorter
            or any(re.search(_FOCUS, test.text) for test in has - had if not file.path.endswith(".py"))
        ):
            return Abridged({})
        touched = {test.name for test in had ^ has}
        only_adds_tests &= touched.isdisjoint(test.name for test in had)
        texts |= {old: _keeping(touched, old.data, before), new: _keeping(touched, new.data, after)}
    return Abridged(texts, only_adds_tests)


def _layout(data: bytes) -> _Layout:
    layout, position = _Layout({}, []), 0
    for match in re.finditer(_DECLARATION, data):
        if _is_whole_test(match):
            layout.other_code.extend(_code_lines(data[position : match.start()]))
            name = match["name"].removeprefix(b"async ")
            layout.tests[match.span()] = _Test(name, match[0].rstrip(), len(layout.other_code))
            position = match.end()
    layout.other_code.extend(_code_lines(data[position:]))
    return layout


def _is_whole_test(match: re.Match[bytes]) -> bool:
    name, marks, count = match["name"], match["marks"], match[0].count
    if not name or b"fixture" in marks or b"@property" in marks:
        return False
    if (b"fn " in name or b"void " in name) and not (b"test]" in marks or b"@Test" in marks):
        return False
    is_balanced = count(b"{") == count(b"}") and count(b"/*") == count(b"*/")
    return is_balanced and not any(count(quote) % 2 for quote in (b'"""', b"'''", b"`"))


def _code_lines(data: bytes) -> list[bytes]:
    return [
        line for line in data.splitlines() if line.strip() and not line.startswith((b"import ", b"from "))
    ]


def _keeping(names: set[bytes], data: bytes, layout: _Layout) -> bytes:
    parts, position = [], 0
    for (start, end), test in layout.tests.items():
        if test.name not in names:
            parts += [data[position:start], b"\n" * data.count(b"\n", start, end)]
            position = end
    return b"".join([*parts, data[position:]])
