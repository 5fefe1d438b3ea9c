import os
import shutil
import subprocess
import sys
import tomllib

import pytest
import tomlkit

from githarness.settings import user_settings_file
from tests.support.hooks import FRAMEWORK_CONFIG, FRAMEWORK_ENTRY, snapshot, succeed


def own_models():
    return tomllib.loads(user_settings_file().read_text())["models"]


def init_at_a_terminal(project, typed, *arguments):
    keyboard, terminal = pytest.importorskip("pty").openpty()
    os.write(keyboard, typed)
    command = [sys.executable, "-m", "githarness", "init", *arguments]
    subprocess.run(command, cwd=project.root, stdin=terminal, stdout=terminal, check=True, timeout=60)
    os.close(keyboard)
    os.close(terminal)


def test_a_key_in_the_environment_is_not_consent(project):
    output = succeed(project, "init", env={"OPENAI_API_KEY": "unused"})
    assert "githarness init --provider openai" in output and "Only the built-in checks" in output
    assert not user_settings_file().exists()


def test_an_installed_coding_agent_is_offered_and_stays_out_of_the_repository(project, tmp_path):
    (tmp_path / "claude").touch(0o755)
    (tmp_path / ".git").mkdir()  # empty, so the program is in no repository
    path = os.pathsep.join([str(tmp_path), os.path.dirname(sys.executable), os.environ["PATH"]])
    assert "githarness init --provider claude-code" in succeed(project, "init", env={"PATH": path})
    assert not user_settings_file().exists()
    project.write({"githarness.toml": None})
    options = ("--provider", "claude-code", "--model", "opus", "--github")
    assert "reviewed by claude-code:opus" in succeed(project, "init", *options, env={"PATH": path})
    assert own_models()["provider"] == "claude-code"
    assert not tomllib.loads((project.root / "githarness.toml").read_text()).get("models")
    (workflow,) = project.root.glob(".github/workflows/*")
    assert "claude-code" not in workflow.read_text() and "opus" not in workflow.read_text()


def test_a_company_network_is_no_earlier_choice_and_a_missing_program_is_named(project, tmp_path):
    user_settings_file().parent.mkdir(parents=True)
    user_settings_file().write_text('[models]\nproxy = "http://127.0.0.1:1"\nca_file = "company.pem"\n')
    (tmp_path / "git").symlink_to(shutil.which("git"))
    path = os.pathsep.join([str(tmp_path), os.path.dirname(sys.executable)])
    output = succeed(project, "init", "--provider", "codex", env={"PATH": path})
    assert own_models()["provider"] == "codex" and "Install Codex" in output


def test_enables_the_provider_and_is_safe_to_repeat(project, isolated_user):
    arguments = ("init", "--provider", "openai", "--model", 'odd "name"')
    output = succeed(project, *arguments, env={"OPENAI_API_KEY": "unused"})
    assert 'reviewed by openai:odd "name"' in output and "git add githarness.toml" in output
    assert own_models() == {"provider": "openai", "model": 'odd "name"', "enabled": ["openai"]}
    before = snapshot(project.root), snapshot(isolated_user)
    succeed(project, *arguments)
    assert (snapshot(project.root), snapshot(isolated_user)) == before


def test_keeps_the_users_file_and_does_not_aim_a_new_key_at_their_old_endpoint(project):
    user_settings_file().parent.mkdir(parents=True)
    text = '# Mine.\n[models]\nbase_url = "http://127.0.0.1:1/v1"  # the gateway\nmodel = "mine"\n'
    user_settings_file().write_text(text)
    project.write({"context.toml": "# Theirs.\n"})
    output = succeed(project, "init", "--provider", "openai")
    assert user_settings_file().read_text() == text + 'enabled = ["openai"]\n'
    assert "not what you asked for" in output
    assert not (project.root / "githarness.toml").exists()


@pytest.mark.parametrize(
    "text",
    [
        "models.privacy = false\n[cost]\nper_task_limit = 1\n",
        "models = { privacy = false }\n",
        '\ufeff[models]\r\nenabled = ["gemini"]  # work\r\n\r\n[cost]\r\nper_task_limit = 1',
    ],
)
def test_edits_the_users_file_however_it_is_written(project, text):
    user_settings_file().parent.mkdir(parents=True)
    user_settings_file().write_bytes(text.encode())
    output = succeed(project, "init", "--provider", "openai")
    assert "environment variable OPENAI_API_KEY" in output
    assert (own_models()["provider"], own_models()["enabled"][-1]) == ("openai", "openai")
    assert set(text.split()[1:]) - {'["gemini"]', "false", "}"} <= set(
        user_settings_file().read_text().split()
    )


def test_a_model_file_stays_out_of_the_repository(project):
    project.write({"tiny.gguf": ""})
    succeed(project, "init", "--provider", "local", "--model", "tiny.gguf")
    assert own_models()["model"] == str(project.root / "tiny.gguf")
    assert "gguf" not in (project.root / "githarness.toml").read_text()


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["--provider", "ollama"], "--model"),
        (["--provider", "compatible", "--model", "m"], "--base-url"),
        (["--base-url", "nonsense", "--model", "m"], "not a usable URL"),
    ],
)
def test_an_unusable_choice_changes_nothing(project, arguments, remedy):
    before = snapshot(project.root)
    result = project.run("init", *arguments)
    assert result.returncode == 2 and remedy in result.stderr
    assert snapshot(project.root) == before and not user_settings_file().exists()


@pytest.mark.parametrize(
    ("typed", "chosen"),
    [(b"ollama\nqwen\n", {"provider": "ollama", "model": "qwen"}), (b"\n", {"provider": "openai"})],
)
def test_asks_at_a_terminal_and_offers_the_provider_whose_key_is_set(project, monkeypatch, typed, chosen):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    init_at_a_terminal(project, typed)
    assert own_models() == chosen | {"enabled": [chosen["provider"]]}


FIRST = {"provider": "compatible", "model": "typo", "base_url": "http://127.0.0.1:1/v1"}
ELSEWHERE = ["--base-url", "http://127.0.0.1:2/v1", "--model", "m"]


@pytest.mark.parametrize(
    ("more", "arguments", "typed", "expected"),
    [
        ({}, ["--model", "right"], b"y\n", FIRST | {"model": "right"}),
        ({}, ["--model", "right"], b"\n", FIRST),
        ({}, ["--provider", "openai"], b"y\n", {"provider": "openai"}),
        ({}, ELSEWHERE, b"y\n", FIRST | {"model": "m", "base_url": ELSEWHERE[1]}),
        ({"api_key_env": "MINE"}, ELSEWHERE, b"y\n", FIRST | {"api_key_env": "MINE"}),
        ({"api_key_env": "MINE"}, ["--provider", "openai"], b"y\n", FIRST | {"api_key_env": "MINE"}),
    ],
)
def test_replaces_the_default_model_only_if_a_person_agrees(project, more, arguments, typed, expected):
    user_settings_file().parent.mkdir(parents=True)
    user_settings_file().write_text(tomlkit.dumps({"models": FIRST | more}))
    init_at_a_terminal(project, typed, *arguments)
    assert {key: value for key, value in own_models().items() if key != "enabled"} == expected


def test_leaves_the_file_of_pre_commit_alone_so_that_nobody_else_needs_githarness(project, commit):
    project.commit({".pre-commit-config.yaml": FRAMEWORK_CONFIG})
    project.git("branch", "stable")
    project.execute("pre-commit", "install")
    succeed(project, "init")
    assert (project.root / ".pre-commit-config.yaml").read_text() == FRAMEWORK_CONFIG
    project.git("add", ".")
    assert commit().reviews == 1 and (project.root / "theirs-ran").exists()
    project.git("switch", "-q", "stable")
    assert commit().reviews == 1
    succeed(project, "uninstall")
    result = commit()
    assert (result.returncode, result.reviews) == (0, 0), result.output


def test_an_entry_from_the_first_version_fires_once_and_is_removed(project, commit):
    project.commit({".pre-commit-config.yaml": FRAMEWORK_CONFIG + FRAMEWORK_ENTRY})
    succeed(project, "init")
    project.git("add", ".")
    result = commit()
    assert (result.returncode, result.reviews) == (0, 1), result.output
    project.execute("pre-commit", "install")
    result = commit()
    assert (result.returncode, result.reviews) == (0, 1), result.output
    assert "`git add`" in succeed(project, "uninstall")
    assert (project.root / ".pre-commit-config.yaml").read_text() == FRAMEWORK_CONFIG
