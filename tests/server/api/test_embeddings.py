import json

import pytest
from sqlalchemy import func, select, update

from githarness.git import selectors
from githarness.search import Search
from githarness.search import semantic as embedding
from githarness.server.db.schema import Embedding
from githarness.settings import files_in, load_settings

pytestmark = pytest.mark.skipif(not embedding.is_installed(), reason="needs the `semantic` extra")

CODE = {"a.py": "def bill_customer(card):\n    card.charge(price)\n", "b.py": "def draw(pixel): ...\n"}


@pytest.fixture
def locally(monkeypatch):
    """The texts that are embedded on the member's machine."""
    seen = []
    monkeypatch.setattr(
        embedding, "local_embedder", lambda: lambda texts: seen.extend(texts) or [bytes(1536)] * len(texts)
    )
    return seen


@pytest.fixture
def find(project, monkeypatch):
    project.commit(CODE)
    project.git("remote", "add", "origin", "git@code.example:Acme/shop.git")

    def find(url, token):
        variables = {"BASE_URL": url, "API_KEY": token, "MODEL": "scripted", "CONTEXT_SEMANTIC": "true"}
        for name, value in variables.items():
            monkeypatch.setenv(f"GITHARNESS_{name}", value)
        change = selectors.worktree(project.repository)
        search = Search(change, change.head, lambda _: True, load_settings(files_in(project.root)))
        return [hit.version.path for hit in search.find("take payment money")]

    return find


def ask(server, repository, texts):
    headers = {embedding.REPOSITORY_HEADER: repository}
    return server.client.post("/v1/embeddings", json={"input": texts}, headers=headers)


@pytest.mark.slow
def test_a_members_search_uses_vectors_that_one_repository_shares(start_server, find, locally):
    server = start_server(repositories="acme/*")
    assert find(f"{server.url}/v1", server.add_member("ada"))[0] == "a.py"
    assert locally == []
    with server.database.begin() as session:
        count = session.scalar(select(func.count()).select_from(Embedding))
        session.execute(update(Embedding).values(vector=bytes(4)))  # to tell stored from computed
    text = "def draw(pixel): ..."
    assert [each["embedding"] for each in ask(server, "acme/shop", [text] * 2).json()["data"]] == [[0]] * 2
    assert len(ask(server, "acme/other", text).json()["data"][0]["embedding"]) == 384
    with server.database.begin() as session:
        assert session.scalar(select(func.count()).select_from(Embedding)) == count + 1
    assert b"bill_customer" not in (server.config.data_dir / "server.sqlite3").read_bytes()


def test_what_the_server_refuses_is_embedded_locally(start_server, find, locally, caplog):
    server = start_server(repositories="acme/other")
    assert [ask(server, "acme/other", each).status_code for each in ([], [1], ["x"] * 129)] == [400] * 3
    assert ask(server, "acme/shop", "x").status_code == 403
    find(f"{server.url}/v1", server.token)
    assert "def draw(pixel): ..." in locally
    assert ["Embedding on this machine" in each for each in caplog.messages] == [True]


@pytest.mark.parametrize("why", ["privacy", "localOnly", "another endpoint"])
def test_nothing_is_sent(why, model, project, find, locally, monkeypatch):
    if why == "privacy":
        monkeypatch.setenv("GITHARNESS_PRIVACY", "true")
    if why == "localOnly":
        project.commit({"quality-gates.json": json.dumps({"localOnly": ["a.py"]})})
    find(model.url, "a provider's key" if why == "another endpoint" else "gith_token")
    assert model.requests == [] and "take payment money" in locally
