import json
import math
import re
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from githarness.server.db import queue
from githarness.server.db.schema import now
from tests.support.backends import running_postgres
from tests.support.history import add_run, finding
from tests.support.programs import output_of, program

DEPLOY = Path(__file__).parents[3] / "deploy"
ALERTS = DEPLOY / "prometheus" / "alerts.yml"
PANELS = json.loads((DEPLOY / "grafana" / "githarness.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]


def samples(server, url=""):
    families = text_string_to_metric_families(server.client.get(f"{url}/metrics").raise_for_status().text)
    return [sample for family in families for sample in family.samples]


def values(server, url=""):
    found = samples(server, url)
    return {
        (each.name.removeprefix("githarness_"), *sorted(each.labels.values())): each.value for each in found
    }


@pytest.fixture(params=["sqlite", "postgresql"])
def database_settings(request):
    if request.param == "sqlite":
        yield {}
    else:
        program("initdb")
        with running_postgres() as url:
            yield {"database_url": url}


def test_every_server_reports_what_the_database_holds(database_settings, start_server):
    server = start_server(**database_settings)
    empty = values(server)
    assert set(empty.values()) == {0}
    add_run(server.database, "FAILED", findings=[finding()], calls=[("review", 0.5), ("verify", None)])
    add_run(server.database, decided={finding().id: "dismissed"}, calls=[("review", 2.0)], hours_ago=3)
    add_run(server.database, repository="acme/old", calls=[("review", 100.0)], hours_ago=24 * 8)
    found = values(server)
    assert found.keys() == empty.keys()
    assert [found["cost_usd", window] for window in ("1h", "1d", "7d")] == [0.5, 2.5, 2.5]
    assert [found["runs_finished", window, "succeeded"] for window in ("1h", "1d", "7d")] == [0, 1, 1]
    assert found["runs_finished", "1h", "failed"] == found["model_calls", "1h", "unknown"] == 1
    assert (found["model_tokens", "1d", "input"], found["findings", "1h", "dismissed", "major"]) == (300, 1)
    second = server.launch("serve", "--port", "0").wait_to_print(r"Listening on (\S+)\n")[1]
    assert values(server, second) == found
    for path, text in {
        "/": "≥ $102.50",
        "/cost?days=7": "≥ $2.50",
        "/findings?state=dismissed&area=src/": "A defect",
    }.items():
        assert text in server.client.get(second + path).text


def test_a_waiting_run_and_an_unknown_price(server):
    add_run(server.database, calls=[("review", None)])
    with server.database.begin() as session:
        queue.submit(session, "pull_request", "acme/shop", lease_until=now().replace(year=9999, day=1))
    found = values(server)
    assert math.isnan(found["cost_usd", "1h"])
    assert (found["runs_active", "queued"], found["runs_active", "running"]) == (1, 0)
    assert found["queue_oldest_seconds",] > 0


def test_every_series_that_alerts_and_panels_use_is_served(server):
    rules = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
    used = re.findall(r"(githarness_\w+)(\{.*?\})?", "\n".join([*QUERIES, *(rule["expr"] for rule in rules)]))
    served = samples(server)
    assert {name for name, _ in used} == {each.name for each in served}
    for name, selector in used:
        labels = {pair for pair in re.findall(r'(\w+)!?="(.*?)"', selector) if pair[0] != "job"}
        assert any(each.name == name and labels <= each.labels.items() for each in served), name + selector


def test_promtool_accepts_the_metrics(server):
    assert output_of("promtool", "check", "metrics", input=server.client.get("/metrics").text) == ""


def test_promtool_accepts_the_configuration_rules_and_panels(tmp_path):
    panels = tmp_path / "panels.yml"
    rules = [{"record": f"panel{number}", "expr": query} for number, query in enumerate(QUERIES)]
    panels.write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    assert output_of("promtool", "check", "rules", ALERTS, panels).count("SUCCESS") == 2
    assert "SUCCESS" in output_of(
        "promtool", "check", "config", "--syntax-only", ALERTS.with_name("prometheus.yml")
    )


def test_alerts_fire_when_they_should():
    assert "SUCCESS" in output_of("promtool", "test", "rules", Path(__file__).with_name("alerts_test.yml"))
