import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.errors import UsageError
from githarness.server.config import Config
from githarness.server.models import server_settings


@given(st.text("a./\\\n -", max_size=6))
def test_a_served_name_is_one_folder(name):
    if Config(repositories="acme/*").serves(f"acme/{name}"):
        assert name.strip(".") and not set(name) & set("/\\\n ")


@pytest.mark.parametrize(
    ("variable", "value"),
    [("GITHARNESS_PROVIDER", "claude-code"), ("GITHARNESS_MODELS_FALLBACK", "codex:any")],
)
def test_a_server_refuses_one_persons_login(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(UsageError, match=f"{variable}.* own login"):
        server_settings()
