"""`released/` holds a database that the first release wrote, and the answers that its API gave for it."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import create_engine

from githarness.server.db.schema import now
from tests.support.history import copy_as_released
from tests.support.server import running_server

WRITTEN_ON = "2027-01-02"


@pytest.fixture(scope="module")
def released():
    """The files' texts, dated today: spending counts for one month, and old runs are pruned."""
    today, folder = f"{now():%F}", Path(__file__).with_name("released")
    return {path.name: path.read_text("utf-8").replace(WRITTEN_ON, today) for path in folder.iterdir()}


@pytest.fixture
def server(tmp_path, released, empty_database_url):
    with closing(sqlite3.connect(tmp_path / "released.sqlite3")) as connection:
        connection.executescript(released["server.sql"])
    url = f"sqlite:///{tmp_path / 'released.sqlite3'}"
    if not empty_database_url.startswith("sqlite"):
        copy_as_released(create_engine(url), url := empty_database_url)
    with running_server(tmp_path, token="gith_eve", database_url=url) as server:
        yield server


def test_a_released_database_opens_whole(server, released):
    answers = json.loads(released["answers.json"])
    assert {path: server.client.get(path).json() for path in answers} == answers

    task, _review, pull_request = answers["/api/runs"]
    ada, revoked = server.client_for("gith_ada"), server.client_for("gith_bob")
    assert ada.get(f"/api/runs/{task['id']}/patch").content.endswith(b"+A = 1\n")
    assert (ada.get("/api/members").status_code, revoked.get("/api/runs").status_code) == (403, 401)
    assert ada.get("/findings").text.count("Division by zero") == 2
    assert "Division by zero" in ada.get(f"/runs/{pull_request['id']}").text
    assert 'githarness_model_calls{price="known",window="7d"} 6.0' in ada.get("/metrics").text
    assert "Critical: Division by zero" in ada.get("/runs?status=holding&repository=acme/shop").text
    assert task["title"] in ada.get("/runs?status=accepted&proposal=accepted").text
    for path in ("/", "/findings?state=all&area=/", "/cost?by=member", "/calls?author=-", "/members"):
        assert ada.get(path).status_code == 200
