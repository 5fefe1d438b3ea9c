from hypothesis import given
from hypothesis import strategies as st

from githarness.server.config import Config


@given(st.text("a./\\\n -", max_size=6))
def test_a_served_name_is_one_folder(name):
    if Config(repositories="acme/*").serves(f"acme/{name}"):
        assert name.strip(".") and not set(name) & set("/\\\n ")
