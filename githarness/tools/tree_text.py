"""The text of a tree, kept in memory so that a search takes milliseconds.

`git grep` would inflate every object again for each search, and the files on disk may change during a review.
RE2 takes time in proportion to the text, but a long pattern makes that minutes, so a search goes in steps.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain
from threading import Lock
from typing import NamedTuple

from githarness.file_kinds import is_notebook
from githarness.git.blobs import blob_sizes, read_blobs
from githarness.git.change import MAX_FILE_BYTES, FileVersion
from githarness.git.repository import Repository
from githarness.secrets import MASK
from githarness.text import PROBE_BYTES, wide_encoding

_SEGMENT_BYTES = 4 << 20
_STEP_BYTES = 64 << 10
_KEPT_SEGMENTS = 16  # the rest of a larger tree is read again for each search


class _Segment(NamedTuple):
    paths: list[str]
    ends: list[int]  # where each file's text stops
    text: bytes
    encoded: list[str]  # files whose bytes say little about their lines, such as notebooks


class LinePattern:
    """A pattern for bytes, whose matches stay within one line. Raises ValueError.

    `check_time` is called before each step of a search, and ends it by raising.
    """

    def __init__(self, source: str, check_time: Callable[[], None]) -> None:
        import re2

        options = re2.Options()
        options.never_nl, options.log_errors = True, False
        try:
            self._compiled = re2.compile(f"(?m){source}".encode(errors="replace"), options)
        except re2.error as error:
            raise ValueError(
                f"RE2 cannot read the pattern: {error.args[0].decode(errors='replace')}"
            ) from None
        self._check_time = check_time

    def find(self, text: bytes, position: int) -> int | None:
        """Where the next match starts. In a line longer than a step, one longer than a step may be missed."""
        while position < len(text):
            self._check_time()
            middle = position + _STEP_BYTES
            line_end = text.find(b"\n", middle, middle + _STEP_BYTES) + 1
            if match := self._compiled.search(text, position, line_end or middle + _STEP_BYTES):
                return int(match.start())
            position = line_end or middle
        return None

    def column_in(self, masked_line: str) -> int | None:
        """Where the first match starts that neither covers nor touches a mask.

        Such a match is in the raw line too, whatever is under the mask, so it tells nothing about that.
        """
        text, mask, start = masked_line.encode(errors="replace"), MASK.encode(), 0
        pieces = text.split(mask)
        for index, piece in enumerate(pieces):
            first, last = start + (index > 0), start + len(piece) - (index < len(pieces) - 1)
            self._check_time()
            if first <= last and (match := self._compiled.search(text, first, last)):
                return len(text[: match.start()].decode(errors="ignore"))
            start += len(piece) + len(mask)
        return None


class TreeText:
    def __init__(self, repository: Repository, versions: Sequence[FileVersion]) -> None:
        self._repository = repository.offline  # a search must not make a partial clone download everything
        self._versions = [version for version in versions if not version.is_submodule]
        self._groups: list[list[FileVersion]] = []
        self._kept: list[_Segment] = []
        self._loading = Lock()

    def load(self) -> None:
        with self._loading:
            if not self._groups:
                groups = list(self._grouped())
                self._kept, self._groups = list(map(self._read, groups[:_KEPT_SEGMENTS])), groups

    def paths_matching(self, pattern: LinePattern) -> Iterator[str]:
        """The files that may have a matching line. Their raw text is searched, so this is not for a model to see."""
        self.load()
        for segment in chain(self._kept, map(self._read, self._groups[_KEPT_SEGMENTS:])):
            yield from segment.encoded
            position = 0
            while (start := pattern.find(segment.text, position)) is not None:
                index = min(bisect_right(segment.ends, start), len(segment.ends) - 1)
                yield segment.paths[index]
                position = segment.ends[index]

    def _grouped(self) -> Iterator[list[FileVersion]]:
        sizes = blob_sizes(self._repository, (version.id for version in self._versions))
        group, room = list[FileVersion](), _SEGMENT_BYTES
        for version in self._versions:
            if 0 < (size := sizes.get(version.id, 0)) <= MAX_FILE_BYTES:
                group.append(version)
                if (room := room - size) < 0:
                    yield group
                    group, room = [], _SEGMENT_BYTES
        yield group

    def _read(self, group: list[FileVersion]) -> _Segment:
        texts, encoded = {}, []
        for version, data in zip(
            group, read_blobs(self._repository, [version.id for version in group]), strict=True
        ):
            if is_notebook(version.path) or wide_encoding(data):
                encoded.append(version.path)
            elif data.count(0, 0, PROBE_BYTES) < 5:
                texts[version.path] = data.replace(b"\r\n", b"\n") + b"\n"
        return _Segment(
            list(texts), list(accumulate(map(len, texts.values()))), b"".join(texts.values()), encoded
        )
