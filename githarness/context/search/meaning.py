"""How near chunks are to a query in meaning."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from githarness.context.search.documents import passage
from githarness.context.search.embedding import MODEL, Embed
from githarness.context.search.index import Entry, Index
from githarness.git.change import Version

Place = tuple[str, int]  # a path and the number of a chunk


def similarities(
    index: Index,
    embed: Embed,
    query: str,
    places: Sequence[Place],
    entries: Mapping[str, Entry],
    files: Mapping[str, Version],
) -> dict[Place, float]:
    """Cosines. Only chunks whose text was never seen before are embedded."""
    import numpy

    chunks = {(path, number): entries[path].document.chunks[number] for path, number in places}
    vectors = index.vectors(MODEL, {chunk.digest for chunk in chunks.values()})
    missing: dict[str, dict[str, range]] = {}
    for (path, _), chunk in chunks.items():
        if chunk.digest not in vectors:
            missing.setdefault(path, {})[chunk.digest] = chunk.lines
    for path, spans in missing.items():
        lines = replace(files[path]).lines  # of a copy, so that they are not kept
        added = dict(zip(spans, embed([passage(lines, span) for span in spans.values()]), strict=True))
        index.add_vectors(MODEL, added)
        vectors |= added
    wanted = numpy.frombuffer(embed([query])[0], "<f4")
    return {
        place: float(numpy.frombuffer(vectors[chunk.digest], "<f4") @ wanted)
        for place, chunk in chunks.items()
    }
