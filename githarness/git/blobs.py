"""Reading many blobs with few commands."""

from collections.abc import Iterable, Iterator
from io import BytesIO

from githarness.git.repository import Repository


def blob_sizes(repository: Repository, ids: Iterable[str]) -> dict[str, int]:
    """The size of each of these objects that is there."""
    listing = repository.run(
        "cat-file", "--batch-check", "--buffer", stdin="\n".join(dict.fromkeys(ids)).encode()
    )
    rows = (row.split() for row in listing.decode().splitlines())
    return {row[0]: int(row[-1]) for row in rows if row[-1].isdigit()}


def read_blobs(repository: Repository, ids: list[str]) -> Iterator[bytes]:
    """The contents of objects that are known to be there, in order."""
    contents = BytesIO(repository.run("cat-file", "--batch", "--buffer", stdin="\n".join(ids).encode()))
    for _ in ids:
        yield contents.read(int(contents.readline().split()[-1]))
        contents.read(1)
