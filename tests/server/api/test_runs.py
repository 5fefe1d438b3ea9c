import json
from ntpath import join, normpath
from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from sqlalchemy import func, select

from githarness.server.db.queue import TaskRequest
from githarness.server.db.schema import Spend
from githarness.settings import Settings
from githarness.workspace.sandbox import find_sandbox
from tests.hosts.bot import PAY
from tests.support.model import Http, calling
from tests.support.project import Project
from tests.support.server import wait_for

needs_sandbox = pytest.mark.skipif(not find_sandbox(Settings()), reason="needs a sandbox")

REVIEW = {"kind": "review", "repository": "acme/shop", "head": "topic"}
TASK = {"kind": "task", "repository": "acme/shop", "goal": "Add a constant", "agents": ["scaffolder"]}


@pytest.fixture
def server(app, start_server, monkeypatch):
    monkeypatch.setenv("GITHARNESS_MODEL", "gpt-4o")
    monkeypatch.setenv("GITHARNESS_PERMISSIONS_AUTO_APPROVE", "true")  # which must not count here
    app.hub.commit({"pay.py": PAY}, "topic", app.hub.tip())
    return start_server(**app.settings)


def submit(client, order, **more):
    return client.post("/api/runs", json=order | more).raise_for_status().json()["id"]


def writing(path, content="A = 1\n"):
    return calling(("write_file", {"path": path, "content": content}))


def test_a_review_is_followed_listed_and_booked(server, app):
    ada = server.client_for(server.add_member("ada"))
    run, page, types = submit(ada, REVIEW), {"after": 0, "done": False}, []
    while not page["done"]:
        page = ada.get(f"/api/runs/{run}/events", params={"after": page["after"], "wait": 30}).json()
        types += [each["type"] for each in page["events"]]
    assert (types[0], types.count("model.finished"), types[-1]) == ("job.queued", 2, "run.finished")
    shown = ada.get(f"/api/runs/{run}").json()
    assert (shown["status"], shown["head"]) == ("FAILED", app.hub.tip("topic"))
    assert [each["title"] for each in shown["report"]["findings"]] == ["Division by zero"]
    spent = ada.get("/api/members/ada/spending").json()["spentUsd"]
    assert spent == pytest.approx(shown["report"]["usage"]["costUsd"]) and spent > 0

    dependent = server.finished(submit(server.client, TASK, dependsOn=[run]))
    assert (dependent.status, dependent.report["reasons"]) == ("BLOCKED", ["dependency-failed"])
    for query in ({"member": "ada"}, {"before": dependent.id}):
        assert [each["id"] for each in ada.get("/api/runs", params=query).json()] == [run]
    assert ada.post(f"/api/runs/{run}/accept").status_code == 409
    assert ada.post(f"/api/runs/{run}/cancel").status_code == 409


def test_bad_orders_are_refused(server, model):
    def status(order):
        return server.client.post("/api/runs", json=order).status_code

    assert {status(REVIEW | {"repository": each}) for each in ("acme/other", "acme/../shop", "")} == {403}
    bad = [REVIEW | {"head": each} for each in ("--upload-pack=x", "a b", "main:x", "main\n", "")]
    bad += [TASK | {"files": [each]} for each in ("../outside", "/outside", "a\0")]
    bad += [
        TASK | each for each in ({"dependsOn": ["unknown"]}, {"goal": " "}, {"docs": ["x"]}, {"kind": "x"})
    ]
    assert set(map(status, bad)) == {400}
    assert status(TASK | {"goal": "x" * 2**19}) == 413
    assert server.client.get("/api/runs").json() == []
    assert server.client.get("/api/runs/unknown%00").status_code == 404
    missing = server.finished(submit(server.client, REVIEW, head="$(absent);x"))
    assert missing.status == "BLOCKED" and "no branch `$(absent);x`" in missing.report["notes"][0]
    assert model.requests == []


@given(st.text("a./\\~:\0", max_size=8))
def test_an_accepted_path_stays_in_the_repository(path):
    try:
        TaskRequest.model_validate(TASK | {"files": [path]})
    except ValidationError:
        return
    assert (normpath(join("C:\\root", path)) + "\\").startswith("C:\\root\\")


@needs_sandbox
def test_an_accepted_proposal_is_an_exact_patch(server, app, model, tmp_path):
    tip = app.hub.commit({"old.txt": b"caf\xe9\r\nend\r\n"})
    script = r"printf 'more\r\n' >> old.txt; printf '\0\1' > data.bin; rm README.md"
    model.script["scaffolder"] = [
        writing("néw file.py"),
        calling(("run_shell", {"command": ["sh", "-c", script]})),
        "Done.",
    ]
    ada, bob = (server.client_for(server.add_member(name)) for name in ("ada", "bob"))
    run = server.finished(submit(ada, TASK))
    url = f"/api/runs/{run.id}"
    assert (run.status, run.report["proposal"]["state"]) == ("SUCCEEDED", "saved"), run.report
    assert ada.get(f"{url}/patch").status_code == 409
    assert {bob.post(f"{url}/{each}").status_code for each in ("accept", "reject", "cancel")} == {403}
    assert ada.post(f"{url}/accept").json()["decision"] == "accepted"
    assert (ada.post(f"{url}/reject").status_code, bob.get(f"{url}/patch").status_code) == (409, 403)
    clone = Project(tmp_path / "clone")
    clone.git("pull", str(app.hub.remote.path), "main")
    (tmp_path / "patch").write_bytes(ada.get(f"{url}/patch").content)
    clone.git("apply", str(tmp_path / "patch"))
    files = {each.name: each.read_bytes() for each in clone.root.iterdir() if each.is_file()}
    assert files == {"néw file.py": b"A = 1\n", "old.txt": b"caf\xe9\r\nend\r\nmore\r\n", "data.bin": b"\0\1"}
    assert app.hub.tip() == tip and not list(server.folder.rglob("néw file.py"))


@needs_sandbox
def test_a_task_waits_for_its_dependencies(server, model):
    release = Event()
    model.script["scaffolder"] = [lambda request: release.wait(60) and writing("a.py")(request), "Done."]
    first = submit(server.client, TASK)
    second = submit(server.client, TASK, dependsOn=[first])
    wait_for(lambda: model.requests)
    assert server.run(second).state == "queued"
    release.set()
    assert server.finished(second).started_at >= server.run(first).finished_at
    assert server.client.post(f"/api/runs/{first}/reject").json()["decision"] == "rejected"
    assert server.client.get(f"/api/runs/{first}/patch").status_code == 409
    third = server.finished(submit(server.client, TASK, dependsOn=[first]))
    assert third.status == "BLOCKED" and "rejected" in third.report["notes"][0]


def test_without_a_sandbox_no_agent_runs(app, model, start_server, monkeypatch):
    monkeypatch.setenv("GITHARNESS_SANDBOX_BACKEND", "none")
    server = start_server(**app.settings)
    run = server.finished(submit(server.client, TASK))
    assert (run.status, model.requests) == ("BLOCKED", []) and "sandbox" in run.report["notes"][0]


@pytest.mark.parametrize("order", [REVIEW, pytest.param(TASK, marks=needs_sandbox)], ids=["review", "task"])
def test_cancelling_hangs_up_on_the_model(server, model, order):
    hung_up = Event()

    def endless():
        try:
            while not hung_up.wait(0.02):
                yield b" "
        finally:
            hung_up.set()

    model.script |= dict.fromkeys(("critique", "scaffolder"), lambda _: Http(200, endless()))
    ada = server.client_for(server.add_member("ada"))
    run = submit(ada, order)
    waiting = submit(ada, order, dependsOn=[run])
    wait_for(lambda: model.requests)
    assert ada.post(f"/api/runs/{waiting}/cancel").json()["status"] == "CANCELED"
    ada.post(f"/api/runs/{run}/cancel").raise_for_status()
    assert server.finished(run).status == "CANCELED"
    assert hung_up.wait(30) and len(model.requests) == 1
    assert ada.get("/api/members/ada/spending").json()["spentUsd"] > 0


@needs_sandbox
def test_runs_side_by_side_stay_within_the_members_budget(server, model):
    def at_the_limit(request):
        reply = calling(("list_files", {}))(request)
        reply.body["usage"]["completion_tokens"] = request.body["max_tokens"]
        return reply

    model.script["scaffolder"] = at_the_limit
    ada = server.client_for(server.add_member("ada", monthlyBudget=0.2))
    runs = [server.finished(each) for each in [submit(ada, TASK), submit(ada, TASK)]]
    assert [each.status for each in runs] == ["BLOCKED"] * 2
    with server.database.begin() as session:
        assert 0.15 < session.scalar(select(func.sum(Spend.usd))) <= 0.2
    server.client.put("/api/members/ada", json={"monthlyBudget": 0.1})
    assert ada.post("/api/runs", json=TASK).status_code == 402


@needs_sandbox
def test_the_default_branch_sets_a_tasks_gates(server, app, model):
    gate = {"id": "has-b", "run": ["test", "-f", "b.py"]}
    app.hub.commit({"quality-gates.json": json.dumps({"gates": [gate]})})
    head = app.hub.commit({"quality-gates.json": "{}"}, "loose", app.hub.tip())
    model.script["scaffolder"] = [writing("a.py"), "Done.", writing("b.py"), "Done."]
    run = server.finished(submit(server.client, TASK, head=head, agents=["scaffolder", "supervisor"]))
    assert (run.status, run.report["proposal"]["files"]) == ("SUCCEEDED", ["a.py", "b.py"]), run.report
    assert [(each["id"], each["status"]) for each in run.report["gates"]] == [("has-b", "passed")]
    assert model.sent("critique")
