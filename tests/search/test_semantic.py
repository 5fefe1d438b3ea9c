import struct

import pytest

from githarness.search import ranking, semantic

pytestmark = pytest.mark.skipif(not semantic.is_installed(), reason="needs the `semantic` extra")


@pytest.fixture
def embedded(monkeypatch):
    """The texts that get embedded."""
    seen = []

    def embed(texts):
        seen.extend(texts)
        return [struct.pack("<2f", 1, 0)] * len(texts)

    monkeypatch.setenv("GITHARNESS_CONTEXT_SEMANTIC", "true")  # or the real model would have to be downloaded
    monkeypatch.setattr(semantic, "local_embedder", lambda: embed)
    return seen


@pytest.mark.slow
def test_the_real_model_finds_code_that_shares_no_word(project, search):
    project.write(
        {"a.py": "def bill_customer(card):\n    card.charge(price)\n", "b.py": "def draw(pixel): ...\n"}
    )
    query = "take payment money"
    assert semantic.local_embedder(may_download=True)
    assert search().find(query) == []
    hit = search(semantic=True).find(query)[0]
    assert (hit.version.path, hit.why) == ("a.py", "close in meaning")


def test_embedding_is_bounded_and_reaches_the_keyword_candidates(project, search, embedded, monkeypatch):
    monkeypatch.setattr(ranking, "STANDING_CHUNKS", 5)
    project.write({f"m{number}.py": f"value = {number}\n" for number in range(50)} | {"z.py": "ledger = 1\n"})
    search(semantic=True).find("ledger")
    assert len(embedded) == 5 + 2 and embedded[-2:] == ["ledger = 1", "ledger"]


def test_only_an_edited_function_is_embedded_again(project, search, embedded):
    source = "def one():\n    return 1\ndef two():\n    return {}\n"
    for number in (2, 3):
        embedded.clear()
        project.write({"a.py": source.format(number)})
        search(semantic=True).find("two")
    assert embedded == ["def two(): return 3", "two"]


def test_without_the_model_keywords_answer_and_it_is_said_once(project, search, monkeypatch, caplog):
    monkeypatch.delenv("GITHARNESS_CONTEXT_SEMANTIC")
    monkeypatch.setattr(semantic, "MODEL", "absent/model")
    project.write({"a.py": "ledger = 1\n"})
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("downloaded unasked"))
    semantic.local_embedder.cache_clear()
    try:
        assert [len(search(semantic=True).find("ledger")) for _ in range(2)] == [1, 1]
    finally:
        semantic.local_embedder.cache_clear()
    (message,) = caplog.messages
    assert "keywords only" in message and "hf download absent/model" in message
