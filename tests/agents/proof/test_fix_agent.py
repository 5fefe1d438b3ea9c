import pytest

from tests.agents.proof.scenes import BROKEN, FIX, SOUND, TEST_PATH, policy, script


@pytest.fixture(autouse=True)
def open_finding(project, model):
    script(model, fix=FIX)
    project.git("switch", "-qc", "topic")
    project.commit({"shop.py": BROKEN})
    assert project.report("HEAD")["findings"]


def test_the_agents_prove_and_propose_what_has_no_suggestion(project):
    project.write({"shop.py": f"# An edit that is not committed.\n{BROKEN}"})
    assert "githarness fix --agent" in project.run("fix").stdout
    result = project.run("fix", "--agent")
    assert (result.returncode, "Reproduced" in result.stdout) == (0, True), result.stdout + result.stderr
    assert project.git("status", "--porcelain") == "M shop.py"
    assert project.run("apply").returncode == 0
    assert ((project.root / "shop.py").read_text(), (project.root / TEST_PATH).exists()) == (SOUND, True)


def test_no_agent_gets_code_that_has_become_local_only(project, model):
    project.commit(policy(localOnly=["shop.py"]))
    calls = len(model.requests)
    result = project.run("fix", "--agent")
    assert (result.returncode, "No agent may see" in result.stdout, len(model.requests)) == (1, True, calls)
