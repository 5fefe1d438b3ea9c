"""The definitions that a change removes, or whose parameters it changes."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from githarness.context.outline import Definition
from githarness.context.resolve import CONSTRUCTORS
from githarness.context.sources import Snapshot
from githarness.context.syntax import family_of
from githarness.file_kinds import is_test_or_example, is_vendored_or_built
from githarness.git.change import FileChange

_STATEMENT = rb"(?!\s*(?:if|for|while|switch|return|else|catch|new|throw|await|case)\b)"
_HEADERS = {
    "python": rb"\s*(?:async +)?(?:def|class) |\w+ *(?::.*)?=",
    "javascript": rb".*\b(?:function|class|export|exports|interface|enum|prototype)\b|(?:const|let|var|type) |"
    + _STATEMENT
    + rb"\s*(?:\w+ +)*[*#]?[\w$]+\??(?:<.*>)?(?: *= *(?:async *)?)?\((?:.*[{,]|.*\):.*|.*=>.*|.*\})?\s*$",
    "go": rb"(?:func|type|var|const) |\t\w+(?:\(.*\) *[\w(*\[]| +=)|\t[A-Z]\w*\(",
    "rust": rb".*\b(?:fn|struct|enum|trait|type|const|static|impl) ",
    "java": _STATEMENT
    + rb"\s*(?:[\w<>\[\],.?@]+ +)+\w+ *\(|.*\b(?:class|interface|enum|record|static) |\s*[A-Z]\w*\(",
    "c": _STATEMENT
    + rb"\s*(?:[\w<>:,*&]+ +)+[*&]*[\w:]+ *\(|[\w:]+\(|\s*(?:class|struct|typedef|# *define) ",
}
_LONGEST_SIGNATURE = 40
_LINE_START_BYTES = 200


class Broken(NamedTuple):
    """A definition that can no longer be used as it was."""

    path: str  # before the change
    old: Definition
    new: Definition | None
    file: FileChange

    @property
    def name(self) -> str:
        return called_as(self.old)


def called_as(definition: Definition) -> str:
    return definition.owner if definition.name in CONSTRUCTORS and definition.owner else definition.name


def is_distinctive(name: str) -> bool:
    """Made of several words, so that a namesake is unlikely."""
    return len(name) > 6 and bool(re.search(r"[a-z0-9](_[a-zA-Z]|[A-Z])", name))


def broken_in(file: FileChange, base: Snapshot, head: Snapshot) -> Iterator[Broken]:
    if not file.old or not family_of(file.old.path) or is_vendored_or_built(file.old.path):
        return
    stays = file.new is not None and file.new.path == file.old.path
    before, after = base.source(file.old.path), head.source(file.old.path)
    if not before or not before.data or (after and after.version.size and not after.data):
        return
    if stays and not _may_touch_a_signature(file):
        return
    # Macros can make the grammar lose a definition that is still written there.
    is_misread = after and after.family == "c" and after.root and after.root.has_error
    kept = set(map(bytes.strip, after.data.split(b"\n"))) if after and is_misread else set()
    lines = before.data.split(b"\n")
    for old in before.outline.definitions:
        if old.name.startswith("<") or (old.kind == "value" and old.owner and before.family != "java"):
            continue
        if is_test_or_example(before.path) and old.name.lower().startswith("test"):
            continue
        now = after.outline.named(old.name, old.owner) if after else []
        if not now and lines[old.line - 1].strip() in kept:
            continue
        if not now:
            # A removed class is reported by its own name; searching for its `get` or `run` adds only time.
            holder_went = before.outline.named(old.owner) and not (after and after.outline.named(old.owner))
            if not holder_went or (old.kind == "function" and is_distinctive(old.name)):
                yield Broken(before.path, old, None, file)
        elif old.kind == "function" and all(each.parameters != old.parameters for each in now):
            yield Broken(before.path, old, now[0], file)


def _may_touch_a_signature(file: FileChange) -> bool:
    """Most changes stay inside bodies, which shows without parsing."""
    assert file.old
    header = re.compile(_HEADERS[family_of(file.path)])
    lines = file.old.data.removeprefix(b"\xef\xbb\xbf").split(b"\n")
    for edit in file.edits:
        start = edit.old.start - 1
        if any(header.match(line[:_LINE_START_BYTES]) for line in lines[start : edit.old.stop - 1]):
            return True
        unclosed = 0
        for line in reversed(lines[max(0, start - _LONGEST_SIGNATURE) : start]):
            unclosed += line.count(b"(") - line.count(b")")
            if unclosed > 0 and (header.match(line[:_LINE_START_BYTES]) or line.lstrip().startswith(b">(")):
                return True
    return False
