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

from githarness.search import semantic as embedding
from githarness.server.access import TheService
from githarness.server.bodies import read_body
from githarness.server.config import PREFIX
from githarness.server.database import Database, take_turn
from githarness.server.schema import Embedding
from githarness.settings import load_settings

router = APIRouter(prefix="/v1")

_computing = asyncio.Lock()  # members who ask at the same time wait for one computation


class _Wanted(BaseModel):
    model: str = embedding.MODEL
    input: Annotated[
        list[Annotated[str, Field(max_length=embedding.LONGEST_SHARED_TEXT)]],
        Field(min_length=1, max_length=embedding.MOST_SHARED_TEXTS),
        BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    ]
    encoding_format: Literal["float", "base64"] = "float"


@router.post("/embeddings")
async def embed(request: Request, service: TheService) -> dict[str, Any]:
    repository = request.headers.get(embedding.REPOSITORY_HEADER, "").lower()
    if not service.config.serves(repository):
        raise HTTPException(403, f"{embedding.REPOSITORY_HEADER} must name one of {PREFIX}REPOSITORIES.")
    wanted = await read_body(request, _Wanted, 4 * 2**20)
    if wanted.model != embedding.MODEL:
        raise HTTPException(403, f"This server embeds only with {embedding.MODEL}.")
    digests = [sha256(text.encode()).hexdigest() for text in wanted.input]
    store = _Store(service.database, repository, dict(zip(digests, wanted.input, strict=True)))
    vectors = await run_in_threadpool(store.known)
    if vectors.keys() != set(digests):
        async with _computing:
            vectors = await run_in_threadpool(store.completed)
    data = [
        {"object": "embedding", "index": index, "embedding": _encoded(vectors[each], wanted.encoding_format)}
        for index, each in enumerate(digests)
    ]
    return {"object": "list", "model": embedding.MODEL, "data": data}


class _Store:
    def __init__(self, database: Database, repository: str, texts: dict[str, str]) -> None:
        self._database, self._repository, self._texts = database, repository, texts

    def known(self) -> dict[str, bytes]:
        with self._database.begin() as session:
            return self._read(session)

    def completed(self) -> dict[str, bytes]:
        known = self.known()
        missing = {digest: text for digest, text in self._texts.items() if digest not in known}
        computed = dict(zip(missing, _embedder()(list(missing.values())), strict=True))
        with self._database.begin() as session:
            take_turn(session, "embeddings")  # another server may have been quicker
            known = self._read(session)
            session.add_all(
                Embedding(repository=self._repository, model=embedding.MODEL, digest=digest, vector=vector)
                for digest, vector in computed.items()
                if digest not in known
            )
        return computed | known

    def _read(self, session: Session) -> dict[str, bytes]:
        query = select(Embedding).filter_by(repository=self._repository, model=embedding.MODEL)
        rows = session.scalars(query.where(Embedding.digest.in_(self._texts)))
        return {row.digest: row.vector for row in rows}


def _embedder() -> embedding.Embed:
    may_download = not load_settings(lambda _: None).models.privacy
    if embedding.is_installed() and (embedder := embedding.local_embedder(may_download)):
        return embedder
    raise HTTPException(501, f"This server lacks the `semantic` extra, or could not load {embedding.MODEL}.")


def _encoded(vector: bytes, encoding: str) -> str | tuple[float, ...]:
    return (
        b64encode(vector).decode() if encoding == "base64" else struct.unpack(f"<{len(vector) // 4}f", vector)
    )
