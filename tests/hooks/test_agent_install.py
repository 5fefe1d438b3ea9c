import json
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from githarness.errors import UsageError
from githarness.hooks.agent_install import AGENTS, install, uninstall

SETTINGS = ".claude/settings.json"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=6,
)


def files(project):
    return project.git("ls-files", "--others").split()


def test_init_is_repeatable_and_uninstall_leaves_only_the_settings_and_policy(project):
    options = [f"--agent={name}" for name in AGENTS]
    said = project.run("init", "--yes", *options).stdout
    written = {name: (project.root / name).read_bytes() for name in files(project)}
    assert len(written) == 8 and "/hooks" in said
    assert sorted(said.partition("git add ")[2].partition("\n")[0].split()) == sorted(written)
    assert not any(str(project.root).encode() in content for content in written.values())
    assert json.loads(written[".cursor/hooks.json"])["version"] == 1
    project.run("init", "--yes", *options)
    assert written == {name: (project.root / name).read_bytes() for name in files(project)}
    assert project.run("uninstall").returncode == 0
    assert files(project) == ["githarness.toml", "quality-gates.json"]
    assert not (project.root / ".claude").exists()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(other=JSON, indent=st.sampled_from([2, 4, "\t"]), newline=st.sampled_from(["\n", "\r\n"]))
def test_a_settings_file_keeps_all_that_it_holds(tmp_path, other, indent, newline):
    own = {"matcher": "", "hooks": [{"type": "command", "command": "make lint"}]}
    held = {"other": other, "hooks": {"Stop": [own], "PreToolUse": []}}
    text = json.dumps(held, indent=indent, ensure_ascii=False) + "\n"
    before = text.replace("\n", newline).encode(errors="backslashreplace")
    file = tmp_path / SETTINGS
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(before)
    file.chmod(0o600)
    mode = file.stat().st_mode
    install(tmp_path, ["claude"])
    first, ours = json.loads(file.read_bytes())["hooks"]["Stop"]
    assert first == own and "agent-stop" in ours["hooks"][0]["command"]
    uninstall(tmp_path)
    assert (file.read_bytes(), file.stat().st_mode) == (before, mode)


@pytest.mark.parametrize(
    "content",
    [
        b'{"a": 1,}',
        b"// note\n{}",
        b"[]",
        b'{"hooks": []}',
        b'{"hooks": {"Stop": {}}}',
        b'{"a":1,"a":2}',
        b"\xff",
    ],
)
def test_a_broken_settings_file_is_refused_and_nothing_is_written(project, content):
    project.write({SETTINGS: content})
    with pytest.raises(UsageError, match=r"settings\.json is not valid"):
        install(project.root, ["codex", "claude"])
    assert uninstall(project.root) == []
    assert files(project) == [SETTINGS] and (project.root / SETTINGS).read_bytes() == content


def test_nothing_is_written_through_a_link_that_leaves_the_repository(project, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (project.root / ".claude").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(UsageError, match="leads out of the repository"):
        install(project.root, ["claude"])
    assert list((tmp_path / "elsewhere").iterdir()) == []


def test_a_skill_and_a_hook_of_the_user_s_own_stay(project):
    own = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "uvx githarness hook agent-stop"}]}]}}
    skill = AGENTS["claude"].skill_file
    project.write({SETTINGS: json.dumps(own), skill: "Mine.\n"})
    install(project.root, ["claude"])
    assert json.loads((project.root / SETTINGS).read_text())["hooks"]["Stop"] == own["hooks"]["Stop"]
    uninstall(project.root)
    assert json.loads((project.root / SETTINGS).read_text()) == own
    assert (project.root / skill).read_text() == "Mine.\n"


def test_the_installed_command_never_exits_2_which_would_send_the_agent_back(project):
    install(project.root, ["cursor"])
    command = json.loads((project.root / ".cursor/hooks.json").read_text())["hooks"]["stop"][0]["command"]
    assert project.execute("sh", "-c", command, stdin='{"loop_count": 0}').stdout.startswith("{")
    assert project.execute("sh", "-c", f"{command} --unknown").returncode == 1


def test_committed_hooks_stay_for_the_team_and_are_harmless_without_githarness(project, tmp_path):
    install(project.root, ["cursor"])
    project.git("add", "-A")
    project.commit()
    install(project.root, ["claude"])
    assert "Kept the committed hooks in .cursor/hooks.json" in project.run("uninstall").stdout
    assert not project.git("status", "--porcelain")
    for name in ("git", "sh"):
        (tmp_path / name).symlink_to(shutil.which(name))
    command = json.loads((project.root / ".cursor/hooks.json").read_text())["hooks"]["stop"][0]["command"]
    result = project.execute("sh", "-c", command, env={"PATH": str(tmp_path)})
    assert (result.returncode, result.stdout) == (0, "") and "Not reviewed" in result.stderr
