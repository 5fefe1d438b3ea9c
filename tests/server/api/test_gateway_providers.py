"""Members speak Chat Completions to the gateway, whichever API its provider speaks."""

import pytest

from tests.support.model import calling
from tests.support.providers import StandIn


@pytest.mark.parametrize(("provider", "path"), [("anthropic", "/v1/messages"), ("openai", "/v1/responses")])
def test_a_review_with_tools_keeps_its_reasoning_through_the_gateway(
    start_server, project, monkeypatch, provider, path
):
    with StandIn(provider) as stand_in:
        name = {"anthropic": "claude-sonnet-5-5", "openai": "gpt-6.1-sol"}[provider]
        for variable, value in (stand_in.env | {"GITHARNESS_MODEL": name}).items():
            monkeypatch.setenv(variable, value)
        server = start_server()
        stand_in.finds("run.py", "wait(-1)")
        rounds = [calling(("list_files", {})), calling(("grep", {"pattern": "wait"}))]
        stand_in.script["critique"] = [*rounds, stand_in.critique]
        project.stage({"run.py": "wait(-1)\n"})
        member = {"PROVIDER": "compatible", "BASE_URL": f"{server.url}/v1", "API_KEY": server.token}
        report = project.report(env={f"GITHARNESS_{key}": value for key, value in member.items()})
    assert [finding["path"] for finding in report["findings"]] == ["run.py"]
    assert ({request.path for request in stand_in.received}, stand_in.refused) == ({path}, [])
    last = str(stand_in.received[2].body)
    assert last.count("'signature'") + last.count("'encrypted_content'") == 2
