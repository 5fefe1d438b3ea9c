"""From texts to vectors, with a small model that runs on this machine or on the team's server."""

import logging
import re
from base64 import b64decode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from itertools import compress

from githarness.errors import UsageError
from githarness.git.change import Change, FileVersion
from githarness.git.search import origin_url
from githarness.llm.errors import ModelError, NoModel
from githarness.llm.routing import Model, choose_route
from githarness.policy.loading import load_policy
from githarness.search.index import Index, IndexedFile, passage
from githarness.secrets import mask
from githarness.settings import Settings, load_settings
from githarness.text import collapse_whitespace, escape_for_log, shorten

log = logging.getLogger(__name__)

MODEL = "Xenova/all-MiniLM-L6-v2"
_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
_MAX_TOKENS = 128
_VECTOR_BYTES = 384 * 4

REPOSITORY_HEADER = "X-Githarness-Repository"
MOST_SHARED_TEXTS = 128  # in one request
LONGEST_SHARED_TEXT = 4000

Embed = Callable[[Sequence[str]], list[bytes]]  # unit vectors, as little-endian 32-bit floats
ChunkId = tuple[str, int]  # a path and the number of a chunk


def is_installed() -> bool:
    return all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))


def awaits_download(settings: Settings) -> bool:
    """Whether a search would use the model on this machine, and may fetch it once a person agrees."""
    is_wanted = settings.context.semantic and is_installed() and not _team_server(settings)
    return is_wanted and not (settings.models.privacy or _is_downloaded() or _was_declined())


def _is_downloaded() -> bool:
    from huggingface_hub import try_to_load_from_cache

    return all(isinstance(try_to_load_from_cache(MODEL, name), str) for name in _FILES)


def _was_declined() -> bool:
    """Reads the user's own settings afresh: the answer may be newer than a run's, or overruled by a repository's."""
    return not load_settings(lambda _: None).context.semantic


def embedder(change: Change, settings: Settings) -> Embed | None:
    """The team's server if the settings point at one, and otherwise this machine."""
    server = _team_server(settings)
    # With `localOnly` paths, even a query may be about them.
    if server and not load_policy(change).policy.local_only:
        name = re.search(r"[:/]([\w-]+/[\w.-]+?)(?:\.git)?/?$", origin_url(change.repository), re.ASCII)
        if name and (shared := _shared_embedder(server, name[1])):
            return shared
    return None if _was_declined() and not _is_downloaded() else local_embedder()


def _team_server(settings: Settings) -> Model | None:
    """The team's server, recognised by its token's prefix, so that no other endpoint is asked to embed."""
    if settings.models.privacy or not settings.own_models.base_url:
        return None
    try:
        model = choose_route(settings, "route").primary
    except (NoModel, UsageError):
        return None
    return model if (model.key or "").startswith("gith_") else None


@cache
def _shared_embedder(server: Model, repository: str) -> Embed | None:
    """Embeds on the server, and on this machine once the server has failed. None if it refuses at once."""
    import httpx2

    from githarness.llm.connection import client_options, request_headers

    has_failed = False

    @cache
    def client() -> httpx2.Client:
        headers = request_headers(server) | {REPOSITORY_HEADER: repository}
        return httpx2.Client(headers=headers, timeout=httpx2.Timeout(30, connect=3), **client_options(server))

    def ask(texts: Sequence[str]) -> list[bytes]:
        sent = [text[:LONGEST_SHARED_TEXT].encode(errors="replace").decode() for text in texts]
        body = {"model": MODEL, "input": sent, "encoding_format": "base64"}
        reply = client().post(f"{server.base_url}/embeddings", json=body).raise_for_status()
        vectors = [b64decode(item["embedding"]) for item in reply.json()["data"]]
        if list(map(len, vectors)) != [_VECTOR_BYTES] * len(texts):
            raise ValueError("its vectors are not this model's")
        return vectors

    def from_server(texts: Sequence[str]) -> list[bytes] | None:
        nonlocal has_failed
        starts = range(0, len(texts), MOST_SHARED_TEXTS)
        try:
            return [vector for start in starts for vector in ask(texts[start : start + MOST_SHARED_TEXTS])]
        except (httpx2.HTTPError, ModelError, ValueError, KeyError, TypeError) as error:
            has_failed = True
            log.warning("Embedding on this machine, since %s did not: %s", server.host, _cause(error))
            return None

    def embed(texts: Sequence[str]) -> list[bytes]:
        if not has_failed and (vectors := from_server(texts)) is not None:
            return vectors
        if local := local_embedder():
            return local(texts)
        raise UsageError(
            f"Neither {server.host} nor this machine can embed. Set `context.semantic` to false."
        )

    return embed if from_server([repository]) else None


def _cause(error: Exception) -> str:
    return shorten(escape_for_log(mask(collapse_whitespace(str(error)))), 160)


@cache
def local_embedder(may_download: bool = False) -> Embed | None:
    """Embeds on this machine. None, with one warning, if the model cannot be loaded."""
    try:
        return _load(may_download)
    except Exception as error:  # noqa: BLE001 (onnxruntime and tokenizers raise no narrower class)
        log.warning("Searching by keywords only, since %s could not be loaded: %s", MODEL, _cause(error))
        return None


def _load(may_download: bool) -> Embed:
    import numpy
    import onnxruntime
    from tokenizers import Tokenizer

    vocabulary, weights = (_fetch(name, may_download) for name in _FILES)
    tokenizer = Tokenizer.from_file(vocabulary).compile()
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # its threads spin against whatever else is running
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])

    # One at a time: in a batch, quantization would make a text's vector depend on its neighbours.
    def vector(text: str) -> bytes:
        tokens = tokenizer.encode(text.encode(errors="replace").decode())
        *start, end = compress(tokens.ids, tokens.attention_mask)
        ids = numpy.array([[*start[: _MAX_TOKENS - 1], end]], "int64")
        inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": 0 * ids}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        return bytes((mean / numpy.linalg.norm(mean)).astype("<f4").tobytes())

    return lambda texts: list(map(vector, texts))


def _fetch(name: str, may_download: bool) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(MODEL, name), str):
        return cached
    if not may_download:
        raise FileNotFoundError(f"it is not downloaded. Run `hf download {MODEL} {' '.join(_FILES)}`.")
    return str(hf_hub_download(MODEL, name, token=False))


def similarities(
    index: Index,
    embed: Embed,
    query: str,
    chunk_ids: Sequence[ChunkId],
    entries: Mapping[str, IndexedFile],
    files: Mapping[str, FileVersion],
) -> dict[ChunkId, float]:
    """The cosine between the query and each chunk. Only text that was never seen before is embedded."""
    import numpy

    chunks = {(path, number): entries[path].document.chunks[number] for path, number in chunk_ids}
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
        chunk_id: float(numpy.frombuffer(vectors[chunk.digest], "<f4") @ wanted)
        for chunk_id, chunk in chunks.items()
    }
