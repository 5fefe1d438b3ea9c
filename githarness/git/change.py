"""A change: two trees and their difference, read from git objects alone."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from itertools import groupby, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from githarness.file_kinds import is_binary, is_notebook, is_pointer
from githarness.git import lfs
from githarness.git.blobs import blob_sizes, read_blobs
from githarness.git.masked_lines import MaskedLines, text_around
from githarness.git.notebook import Notebook
from githarness.git.repository import Repository
from githarness.secrets import credentials_in, mask, passwords_in
from githarness.text import PROBE_BYTES, decode, encoding_of, split_lines

ReviewPoint = Literal["commit", "push", "pr"]

MAX_FILE_BYTES = 16 * 1024 * 1024
_MANY_FILES = 50
_SMALL_BYTES = 256 * 1024
_MASKED_WHOLE_BYTES = 1024 * 1024
_LARGE_BYTES = 2 * 1024 * 1024
_PRELOADED_BYTES = 64 * 1024 * 1024
_PAIRING = ("-r", "-M", "-l1000", "--ignore-submodules=none")
_PATCH = ("-p", "-U0", "--full-index", "--no-color", "--no-ext-diff", "--no-textconv", "--indent-heuristic")
_HUNK = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_BLOBS = re.compile(rb"index (\w+)\.\.(\w+)")


class Edit(NamedTuple):
    """Lines replaced by other lines. An empty range starts at the line that follows the gap."""

    old: range
    new: range


@dataclass(frozen=True)
class FileVersion:
    """One file as one tree holds it."""

    repository: Repository
    path: str
    id: str
    mode: str = "100644"
    known_credentials: Callable[[], Set[str]] = field(default=frozenset, compare=False)
    preloaded: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)

    @property
    def is_submodule(self) -> bool:
        return self.mode == "160000"

    @property
    def is_link(self) -> bool:
        return self.mode == "120000"

    @cached_property
    def size(self) -> int:
        if self.id in self.preloaded:
            return len(self.data)
        found = None if self.is_submodule else self.repository.info(self.id)
        return found.size if found else 0

    @property
    def start(self) -> bytes:
        """Enough of the content to tell what kind it is."""
        if self.size <= MAX_FILE_BYTES:
            return self.data[:PROBE_BYTES]
        with self.repository.stream("cat-file", "blob", self.id) as content:
            return content.read(PROBE_BYTES)

    @cached_property
    def is_binary(self) -> bool:
        return is_binary(self.path, self.data if self.size <= MAX_FILE_BYTES else self.start)

    @cached_property
    def is_pointer(self) -> bool:
        """Whether git holds only a note of where the content is, as with Git LFS."""
        return self.size <= lfs.POINTER_BYTES and is_pointer(self.data)

    @cached_property
    def lfs_file(self) -> Path | None:
        """The content that a push would upload for this pointer, if it is in this clone and is text."""
        if self.is_pointer and (file := lfs.content_of(self.repository, self.data)):
            with suppress(OSError), file.open("rb") as content:
                return None if is_binary(self.path, content.read(PROBE_BYTES)) else file
        return None

    @property
    def is_text(self) -> bool:
        """Whether there are lines to read, within the size limit."""
        return not (self.is_submodule or self.size > MAX_FILE_BYTES or self.is_binary or self.is_pointer)

    @property
    def data(self) -> bytes:
        if self.id in self.preloaded:
            return self.preloaded[self.id]
        if self.size > _LARGE_BYTES:
            return _large_blob(self.repository, self.id)
        return b"" if self.is_submodule else self.repository.blob(self.id)

    @cached_property
    def encoding(self) -> str:
        return encoding_of(self.data) if self.is_text else "utf-8"

    @property
    def is_wide(self) -> bool:
        """Whether it is UTF-16 or UTF-32, whose lines git cannot count."""
        return self.encoding.startswith(("utf-16", "utf-32"))

    @property
    def utf8(self) -> bytes:
        """The content for parsing and editing, with its byte order mark and its line endings."""
        return self.data if self.encoding == "utf-8" else self.data.decode(self.encoding, "replace").encode()

    def from_utf8(self, edited: bytes) -> bytes:
        """An edit of `utf8`, in the file's own encoding. Raises UnicodeError if a character would be lost."""
        if self.encoding == "utf-8":
            return edited
        if self.data.decode(self.encoding).encode(self.encoding) != self.data:
            raise UnicodeError(f"the file does not survive being read and written as {self.encoding}")
        return edited.decode().encode(self.encoding)

    @cached_property
    def notebook(self) -> Notebook | None:
        if not is_notebook(self.path) or not self.is_text:
            return None
        saved = decode(self.data, self.encoding)
        return Notebook(saved) if '"cell_type"' in saved else None

    @property
    def text(self) -> str:
        """Unmasked: for checks only. Whatever is shown, stored or sent comes from `lines`."""
        if self.notebook:
            return self.notebook.text
        return decode(self.data, self.encoding) if self.is_text else ""

    @property
    def is_large(self) -> bool:
        """Whether only the parts that are read get masked."""
        return self.size > _MASKED_WHOLE_BYTES and not is_notebook(self.path)

    @cached_property
    def lines(self) -> Sequence[str]:
        def masked(text: str) -> str:
            return mask(text, self.known_credentials())

        if not self.is_text:
            return []
        if self.notebook:
            return self.notebook.lines(masked)
        if self.is_large:
            known = cache(lambda: frozenset(self.known_credentials() | passwords_in(self.text)))
            return MaskedLines(split_lines(self.text), lambda text: mask(text, known()))
        # Masked as a whole, because a few lines from the middle of a key do not look like one.
        return split_lines(masked(self.text))

    @property
    def line_count(self) -> int:
        text = self.text if self.is_text else ""
        return text.count("\n") + (text[-1:] not in ("", "\n"))


@dataclass(frozen=True, eq=False)
class FileChange:
    change: "Change"
    old: FileVersion | None
    new: FileVersion | None

    @property
    def latest(self) -> FileVersion:
        version = self.new or self.old
        assert version
        return version

    @property
    def path(self) -> str:
        return self.latest.path

    @property
    def paths(self) -> list[str]:
        """Both names of a renamed file."""
        return list(dict.fromkeys(version.path for version in (self.new, self.old) if version))

    @cached_property
    def edits(self) -> list[Edit]:
        old, new = self.old, self.new
        if self.keeps_content or not self.latest.is_text:
            return []
        if old and new and old.is_text:
            return self.change.edits_between(old, new)
        whole = Edit(*(range(1, 1 + (version.line_count if version else 0)) for version in (old, new)))
        return [whole] if whole.old or whole.new else []

    @cached_property
    def reviewed_edits(self) -> list[Edit]:
        """The edits that a reviewer reads. In a notebook, those are the edits to its cells' sources."""
        if not any(version and version.notebook for version in (self.old, self.new)):
            return self.edits
        return [
            Edit(old or range(edit.old.stop, edit.old.stop), new or range(edit.new.stop, edit.new.stop))
            for edit in self.edits
            for old, new in zip_longest(_source_spans(self.old, edit.old), _source_spans(self.new, edit.new))
        ]

    @property
    def keeps_content(self) -> bool:
        """Whether only the name or the mode changes."""
        return bool(self.old and self.new and self.old.id == self.new.id)

    @property
    def only_removes(self) -> bool:
        return not self.new or (bool(self.edits) and not any(edit.new for edit in self.edits))

    @cached_property
    def added_lines(self) -> frozenset[int]:
        return frozenset(number for edit in self.edits for number in edit.new)

    @property
    def old_if_lines_removed(self) -> FileVersion | None:
        """The old version, if the change removes a line of it. Otherwise the new one holds it all."""
        return self.old if any(edit.old for edit in self.edits) else None

    def new_position(self, old_line: int) -> int:
        """Where a line of the old version is now, or what took its place."""
        shift = 0
        for edit in self.edits:
            if old_line < edit.old.start:
                break
            if old_line in edit.old:
                return edit.new.start
            shift = edit.new.stop - edit.old.stop
        return old_line + shift


@dataclass(frozen=True, eq=False)
class Change:
    repository: Repository
    base: str  # a commit or a tree
    head: str
    stage: ReviewPoint
    trusted: str | None  # the commit whose policy and guidance apply; None before the first commit
    _preloaded: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def files(self) -> list[FileChange]:
        listing = self.repository.run("diff-tree", *_PAIRING, "-z", "--no-abbrev", self.base, self.head)
        fields = map(os.fsdecode, listing.split(b"\0")[:-1])
        files = []
        for entry in fields:
            old_mode, new_mode, old_id, new_id, status = entry[1:].split()
            old_path = next(fields)
            new_path = next(fields) if status[0] == "R" else old_path
            old = None if status == "A" else self.version(old_path, old_id, old_mode)
            new = None if status == "D" else self.version(new_path, new_id, new_mode)
            files.append(FileChange(self, old, new))
        if self.repository.is_partial:
            # Counting lines makes git download what the change lacks in one request, not one for each file.
            self.repository.run("diff-tree", *_PAIRING, "--shortstat", self.base, self.head)
        if len(files) > _MANY_FILES:
            versions = (version for file in files for version in (file.old, file.new) if version)
            self._preloaded.update(
                _small_blobs(self.repository, (v.id for v in versions if not v.is_submodule))
            )
        return files

    @cached_property
    def by_path(self) -> dict[str, FileChange]:
        return {file.path: file for file in self.files}

    def version(self, path: str, blob_id: str, mode: str = "100644") -> FileVersion:
        return FileVersion(self.repository, path, blob_id, mode, lambda: self._credentials, self._preloaded)

    @cached_property
    def _credentials(self) -> frozenset[str]:
        """A value that one version gives away as a credential is masked in every file."""
        texts = (text for file in self.files for text in _texts_to_scan(file))
        return frozenset(value for text in texts for value in credentials_in(text))

    def version_in(self, tree: str | None, path: str, *, fetch: bool = False) -> FileVersion | None:
        """None if there is no such file, or a partial clone lacks it. `fetch` first tries to download it."""
        entry = self.repository.file_entry(tree, path)
        if entry and fetch:
            self.repository.fetch_if_missing(entry.id)
        if entry is None or self.repository.is_missing(entry.id):
            return None
        return self.version(path, entry.id, entry.mode)

    def versions_in(self, tree: str, wanted: Callable[[str], bool]) -> Iterator[FileVersion]:
        for entry in self.repository.run("ls-tree", "-r", "-z", tree).split(b"\0")[:-1]:
            about, _, path = os.fsdecode(entry).partition("\t")
            if wanted(path):
                mode, _, blob_id = about.split()
                yield self.version(path, blob_id, mode)

    def edits_between(self, old: FileVersion, new: FileVersion) -> list[Edit]:
        if old.is_wide or new.is_wide:
            with TemporaryDirectory(prefix="githarness-") as folder:
                before, after = Path(folder, "old"), Path(folder, "new")
                for copy, version in ((before, old), (after, new)):
                    copy.write_bytes(version.utf8.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n"))
                return self._diff("--no-index", str(before), str(after))
        # An attribute may have made git call this text binary, or the file changed type.
        return self._all_edits.get((old.id, new.id)) or self._diff(old.id, new.id)

    def _diff(self, *sides: str) -> list[Edit]:
        unconfigured = ("--text", "--inter-hunk-context=0", "--diff-algorithm=myers")
        with self.repository.stream("diff", *_PATCH, *unconfigured, *sides, ok=(0, 1)) as patch:
            return [edit for line in patch if (edit := parse_hunk_header(line))]

    @cached_property
    def _all_edits(self) -> dict[tuple[str, str], list[Edit]]:
        command = ("-c", f"core.bigFileThreshold={MAX_FILE_BYTES}", "diff-tree", "--diff-filter=MR")
        with self.repository.stream(*command, *_PAIRING, *_PATCH, self.base, self.head) as patch:
            return dict(parse_patch(patch))


def _source_spans(version: FileVersion | None, lines: range) -> list[range]:
    """The runs of these lines that are source. In anything but a notebook, all are."""
    if not (version and version.notebook):
        return [lines] if lines else []
    runs = (
        list(run)
        for is_source, run in groupby(lines, version.notebook.source_lines.__contains__)
        if is_source
    )
    return [range(run[0], run[-1] + 1) for run in runs]


def _texts_to_scan(file: FileChange) -> Iterator[str]:
    """Both versions. Of a large one, only the lines around its edits."""
    for side, version in enumerate((file.old, file.new)):
        if version and version.is_text:
            spans = (edit[side] for edit in file.edits)
            yield text_around(version.text, spans) if version.is_large else version.text


@lru_cache(maxsize=2)  # the repository keeps dozens of blobs, whatever their size
def _large_blob(repository: Repository, blob_id: str) -> bytes:
    return repository.run("cat-file", "blob", blob_id)


def _small_blobs(repository: Repository, ids: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Read many blobs at once, which is far faster than asking for them one by one."""
    small, room = [], _PRELOADED_BYTES
    for blob_id, size in blob_sizes(repository, ids).items():
        if size <= min(room, _SMALL_BYTES):
            small.append(blob_id)
            room -= size
    return zip(small, read_blobs(repository, small), strict=True)


def parse_patch(lines: Iterable[bytes]) -> Iterator[tuple[tuple[str, str], list[Edit]]]:
    """Edits by pair of blob ids. Content lines all start with `+`, `-` or `\\`, so none can pose as a header."""
    edits: list[Edit] = []
    for line in lines:
        if blobs := _BLOBS.match(line):
            edits = []
            yield (blobs[1].decode(), blobs[2].decode()), edits
        elif hunk := parse_hunk_header(line):
            edits.append(hunk)


def parse_hunk_header(line: bytes) -> Edit | None:
    """The old and new lines that a line such as `@@ -1,2 +1,3 @@` announces."""
    hunk = _HUNK.match(line)
    return Edit(_span(hunk[1], hunk[2]), _span(hunk[3], hunk[4])) if hunk else None


def _span(start: bytes, count: bytes | None) -> range:
    length = int(count or 1)
    first = int(start) + (length == 0)
    return range(first, first + length)
