import json

import pytest

from githarness.errors import UsageError
from githarness.settings import USER_ONLY, load_settings, user_settings_file


def load(repository="", user=None, flags=None, name="githarness.toml"):
    if user is not None:
        user_settings_file().parent.mkdir(parents=True, exist_ok=True)
        user_settings_file().write_text(user)
    content = repository if isinstance(repository, bytes) else repository.encode()
    return load_settings({name: content}.get, flags)


def test_each_source_outranks_the_one_before(monkeypatch):
    def deadline(**sources):
        settings = load(**sources)
        return settings.review.deadline, settings.origin("review.deadline")

    assert deadline() == (None, "default")
    assert deadline(user="[review]\ndeadline = 1") == (1, str(user_settings_file()))
    repository = "[review]\ndeadline = 2"
    assert deadline(repository=repository) == (2, "githarness.toml")
    monkeypatch.setenv("GITHARNESS_DEADLINE", "3")
    assert deadline(repository=repository, flags={"review.deadline": None}) == (3, "GITHARNESS_DEADLINE")
    assert deadline(repository=repository, flags={"review.deadline": 4}) == (4, "flag")


def test_keys_of_one_table_merge_across_sources(monkeypatch):
    monkeypatch.setenv("GITHARNESS_CONTEXT_ALWAYS_EXCLUDE", "a/**, b/**")
    context = load("[context]\nmax_files = 1", user="[context]\nmax_tokens = 2").context
    assert (context.max_files, context.max_tokens, context.always_exclude) == (1, 2, ["a/**", "b/**"])


def test_context_toml_is_read_when_there_is_no_githarness_toml():
    assert load("[context]\nmax_files = 1", name="context.toml").origin("context.max_files") == "context.toml"


def test_a_model_outranks_weaker_roles_and_does_not_follow_to_another_provider(monkeypatch):
    settings = load('[models]\nprovider = "gemini"', user='[models]\nprovider = "openai"\nmodel = "gpt"')
    assert (settings.models.model, settings.own_models.provider) == (None, "openai")
    monkeypatch.setenv("GITHARNESS_MODEL", "mine")
    models = load('[models]\nsupervise = "theirs"').models
    assert (models.model, models.supervise) == ("mine", None)


@pytest.mark.parametrize("key", USER_ONLY)
def test_a_repository_cannot_set_what_only_the_user_may(key):
    value = {"base_url": '"http://127.0.0.1:1"', "api_key_env": '"KEY"', "enabled": '["openai"]'}
    value |= {"api_key_command": '"pass key"', "headers": '{ X-Team = "a" }', "ca_file": '"ca.pem"'}
    value["proxy"] = '"http://127.0.0.1:1"'
    value["servers"] = '{ docs = { command = ["server"] } }'
    line = f"{key} = {value.get(key.partition('.')[2], 'true')}"
    with pytest.raises(UsageError, match=f"githarness.toml: a repository cannot set `{key}`. Move it to"):
        load(line)
    assert load(user=line).origin(key) == str(user_settings_file())


def test_a_repository_cannot_turn_privacy_off():
    assert load("models.privacy = false", user="models.privacy = true").models.privacy


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("[hooks]\nprecommit = true", ["`hooks.precommit`", "Did you mean `pre_commit`?"]),
        ("[model]", ["Did you mean `models`?"]),
        ('[hooks]\npre_commit = "false"', ["`hooks.pre_commit`", "boolean"]),
        ('[models]\nprovider = "gpt"', ["`models.provider`", "'openai'"]),
        ("[cost]\nmonthly_budget = nan", ["`cost.monthly_budget`", "finite"]),
        ("[context]\nalways_exclude = ['a\\b']", ["`context.always_exclude[0]`", "with /"]),
        ("[project]\nname = shop", ["line 2", "quote"]),
        ("context.always_exclude = ['café/**']".encode("cp1252"), ["always_exclude", "UTF-8"]),
    ],
)
def test_errors_name_the_file_the_key_and_the_remedy(content, words):
    with pytest.raises(UsageError) as raised:
        load(content)
    assert all(word in str(raised.value) for word in ["githarness.toml", *words]), raised.value


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("GITHARNESS_MODE", "fast")
    with pytest.raises(UsageError, match=r"GITHARNESS_MODE.*'think'"):
        load()


def test_a_file_saved_on_windows_reads_the_same():
    text = '[project]\nname = "café"\n[hooks]\nblock_on_critical = true\n'
    settings = load("\ufeff" + text.replace("\n", "\r\n"))
    assert (settings.project.name, settings.hooks.block_on_critical) == ("café", True)


def test_keys_that_do_nothing_load_but_are_not_listed(project):
    project.write(
        {"context.toml": '[project]\nname = "a"\nroot = "."\nlanguage = "go"\nreply_language = "fr"\n'}
    )
    listed = [
        line.split() for line in project.run("config").stdout.splitlines() if line.startswith("project.")
    ]
    assert listed == [["project.reply_language", '"fr"', "context.toml"]]


def test_config_shows_origins_from_a_subfolder_and_outside_a_repository(project):
    project.write({"githarness.toml": "[context]\nmax_files = 3\n", "src/a.py": ""})
    shown = json.loads(project.run("config", "--format", "json", cwd="src").stdout)["settings"]
    assert shown["context.max_files"] == {"value": 3, "origin": "githarness.toml"}
    outside = project.run("config", cwd="..").stdout
    assert outside.splitlines()[-1] == f"Your file: {user_settings_file()}"
    assert ["context.max_files", "20", "default"] in [line.split() for line in outside.splitlines()]


@pytest.mark.parametrize("output", ["text", "json"])
def test_config_never_shows_credentials(project, output):
    env = {
        "GITHARNESS_BASE_URL": "http://me:hush@hush@127.0.0.1:1/v1?key=hush",
        "GITHARNESS_API_KEY": "hush",
        "GITHARNESS_MODELS_API_KEY_ENV": "hush-pasted-by-mistake",
    }
    result = project.run("config", "--format", output, env=env)
    assert "127.0.0.1:1/v1" in result.stdout
    assert "hush" not in result.stdout + result.stderr
