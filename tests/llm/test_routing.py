import pytest

from githarness.errors import UsageError
from githarness.llm.errors import NoModel
from githarness.llm.routing import choose_route
from githarness.settings import load_settings

LOOPBACK = "http://127.0.0.1:1/v1"


@pytest.fixture
def route(monkeypatch):
    def chosen(repository="", role="supervise", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name if name.isupper() else f"GITHARNESS_{name.upper()}", value)
        return choose_route(load_settings(lambda _: f"[models]\n{repository}".encode()), role)

    return chosen


def test_another_vendors_key_does_not_turn_a_model_on(route):
    with pytest.raises(NoModel, match="DEEPSEEK_API_KEY"):
        route(OPENAI_API_KEY="k", OPENAI_BASE_URL=LOOPBACK)


def test_a_role_outranks_the_model_and_the_default(route):
    assert route(DEEPSEEK_API_KEY="k").primary.name == "deepseek-v4-pro"
    assert route(role="test").primary.name == "deepseek-flash"
    assert route('model="a"\ntest="b"', role="test").primary.name == "b"
    assert route('model="a"\ntest="b"').primary.name == "a"


def test_a_repository_cannot_enable_a_vendor(route):
    wish = 'provider="openai"\nmodel="gpt"\nfallback="local:a/b"'
    with pytest.raises(NoModel, match="not enabled"):
        route(wish, OPENAI_API_KEY="o")
    assert route(wish, DEEPSEEK_API_KEY="d").primary.label == "deepseek:deepseek-v4-pro"
    assert route('fallback="openai:gpt"').fallback is None
    enabled = route(wish, models_enabled="openai,local", api_key="own")
    assert (enabled.primary.label, enabled.primary.key) == ("openai:gpt", "o")
    assert enabled.fallback.label == "local:a/b"


def test_the_users_endpoint_and_key_serve_only_the_users_provider(route):
    wish = 'provider="deepseek"\nfallback="deepseek:deepseek-flash"'
    primary = route(wish, base_url=LOOPBACK, model="m", api_key="own", DEEPSEEK_API_KEY="d").primary
    assert (primary.provider.name, primary.base_url, primary.key) == ("compatible", LOOPBACK, "own")
    fallback = route('fallback="deepseek:deepseek-flash"').fallback
    assert (fallback.base_url, fallback.key) == ("https://api.deepseek.com", "d")


def test_a_compatible_endpoint_gets_no_vendors_key(route):
    assert route(base_url=LOOPBACK, model="m", DEEPSEEK_API_KEY="d", OPENAI_API_KEY="o").primary.key is None
    assert route(models_api_key_env="MINE", MINE=" k\n").primary.key == "k"


def test_a_colon_in_a_fallback_is_not_always_a_provider(route):
    assert route('fallback="qwen3:8b"', provider="ollama", model="a").fallback.label == "ollama:qwen3:8b"


@pytest.mark.parametrize(
    ("variables", "is_local"),
    [
        ({"provider": "local"}, True),
        ({"provider": "ollama"}, True),
        ({"provider": "ollama", "model": "big:120b-cloud"}, False),
        ({"provider": "ollama", "base_url": "http://gpu.example:11434/v1"}, False),
        ({"base_url": LOOPBACK}, False),
        ({"base_url": LOOPBACK, "privacy": "1"}, True),
    ],
)
def test_what_counts_as_local(route, variables, is_local):
    assert route(**{"model": "m"} | variables).primary.is_local is is_local


def test_privacy_never_routes_to_a_hosted_model(route):
    with pytest.raises(NoModel, match="Privacy"):
        route(privacy="1", DEEPSEEK_API_KEY="d")
    assert route('fallback="deepseek:deepseek-flash"', provider="ollama", model="m").fallback is None
    with pytest.raises(NoModel, match="Privacy"):
        route(model="m:cloud")


@pytest.mark.parametrize(
    "variables",
    [
        *(
            {"base_url": url, "model": "m"}
            for url in ("localhost:1", "http://", "http://a:x", "http://[", "http://a..b")
        ),
        {"base_url": LOOPBACK},
        {"provider": "azure", "model": "m"},
        {"provider": "local", "model": "m", "base_url": LOOPBACK},
        {"api_key": "two\nlines"},
    ],
)
def test_contradictory_settings_are_a_usage_error(route, variables):
    with pytest.raises(UsageError):
        route(**variables)


def test_credentials_are_in_no_label_or_repr(route):
    chosen = route(base_url="http://me:hunter2@127.0.0.1:1/v1/chat/completions", model="m", api_key="hunter2")
    assert chosen.primary.label == "m at 127.0.0.1:1"
    assert chosen.primary.base_url.endswith("/v1")
    assert "hunter2" not in repr(chosen)
