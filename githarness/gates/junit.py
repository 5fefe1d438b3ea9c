"""Counting the cases in JUnit XML.

Read as a stream, and not with junitparser, which holds the whole file and misses cases outside a suite.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

_LARGEST_REPORT = 128 * 2**20


class Cases(NamedTuple):
    ran: int
    failed: int


class BrokenReport(Exception):
    pass


def read_junit(files: Iterable[Path]) -> Cases:
    reader = _Reader()
    for file in files:
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
        try:
            if file.stat().st_size > _LARGEST_REPORT:
                raise BrokenReport("Its JUnit report is larger than 128 MB.")
            with file.open("rb") as content:
                parser.ParseFile(content)
        except (expat.ExpatError, ValueError, LookupError, OSError) as error:
            raise BrokenReport(f"Its JUnit report cannot be read: {error}.") from None
    return Cases(reader.ran, reader.failed or int(reader.failure_declared))


class _Reader:
    def __init__(self) -> None:
        self.ran = self.failed = 0
        self.failure_declared = False  # a suite can fail outside any case
        self._marks: set[str] | None = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "testcase":
            self._marks = (
                {"skipped"} if attributes.get("status") in ("notrun", "disabled", "skipped") else set()
            )
        elif self._marks is not None:
            if tag in ("skipped", "failure", "error"):
                self._marks.add(tag)
        elif tag in ("failure", "error") or any(
            attributes.get(key, "").strip("0") for key in ("failures", "errors")
        ):
            self.failure_declared = True

    def end(self, tag: str) -> None:
        if tag == "testcase" and self._marks is not None:
            self.ran += self._marks != {"skipped"}
            self.failed += bool(self._marks - {"skipped"})
            self._marks = None
