"""`/v1/embeddings`: each text of a repository is embedded once. Only its hash and its vector are kept."""

import asyncio
import struct
from base64 import b64encode
from hashlib import sha256
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel, BeforeValidator, Field
from sqlalchemy import select
from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from githarness.search import semantic
from githarness.server.api import CurrentService, read_body
from githarness.server.config import PREFIX
from githarness.server.db import Database, advisory_lock
from githarness.server.db.schema import Embedding
from githarness.server.models import server_settings

router = APIRouter(prefix="/v1")

_computing = asyncio.Lock()  # members who ask at the same time wait for one computation


class _EmbeddingRequest(BaseModel):
    model: str = semantic.MODEL
    input: Annotated[
        list[Annotated[str, Field(max_length=semantic.LONGEST_SHARED_TEXT)]],
        Field(min_length=1, max_length=semantic.MOST_SHARED_TEXTS),
        BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    ]
    encoding_format: Literal["float", "base64"] = "float"


@router.post("/embeddings")
async def embed(request: Request, service: CurrentService) -> dict[str, Any]:
    repository = request.headers.get(semantic.REPOSITORY_HEADER, "").lower()
    if not service.config.serves(repository):
        raise HTTPException(403, f"{semantic.REPOSITORY_HEADER} must name one of {PREFIX}REPOSITORIES.")
    body = await read_body(request, _EmbeddingRequest, 4 * 2**20)
    if body.model != semantic.MODEL:
        raise HTTPException(403, f"This server embeds only with {semantic.MODEL}.")
    digests = [sha256(text.encode()).hexdigest() for text in body.input]
    cache = _VectorCache(service.database, repository, dict(zip(digests, body.input, strict=True)))
    vectors = await run_in_threadpool(cache.known)
    if vectors.keys() != set(digests):
        async with _computing:
            vectors = await run_in_threadpool(cache.compute_missing)
    encoded = [_encoded(vectors[digest], body.encoding_format) for digest in digests]
    data = [{"object": "embedding", "index": index, "embedding": item} for index, item in enumerate(encoded)]
    return {"object": "list", "model": semantic.MODEL, "data": data}


class _VectorCache:
    def __init__(self, database: Database, repository: str, texts: dict[str, str]) -> None:
        self._database, self._repository, self._texts = database, repository, texts

    def known(self) -> dict[str, bytes]:
        with self._database.begin() as session:
            return self._read(session)

    def compute_missing(self) -> dict[str, bytes]:
        known = self.known()
        missing = {digest: text for digest, text in self._texts.items() if digest not in known}
        computed = dict(zip(missing, _embedder()(list(missing.values())), strict=True))
        with self._database.begin() as session:
            advisory_lock(session, "embeddings")  # Another server may have stored them meanwhile.
            known = self._read(session)
            session.add_all(
                Embedding(repository=self._repository, model=semantic.MODEL, digest=digest, vector=vector)
                for digest, vector in computed.items()
                if digest not in known
            )
        return computed | known

    def _read(self, session: Session) -> dict[str, bytes]:
        query = select(Embedding).filter_by(repository=self._repository, model=semantic.MODEL)
        rows = session.scalars(query.where(Embedding.digest.in_(self._texts)))
        return {row.digest: row.vector for row in rows}


def _embedder() -> semantic.Embed:
    may_download = not server_settings().models.privacy
    if semantic.is_installed() and (embedder := semantic.local_embedder(may_download)):
        return embedder
    raise HTTPException(501, f"This server lacks the `semantic` extra, or could not load {semantic.MODEL}.")


def _encoded(vector: bytes, encoding: str) -> str | tuple[float, ...]:
    return (
        b64encode(vector).decode() if encoding == "base64" else struct.unpack(f"<{len(vector) // 4}f", vector)
    )
