import io

import pytest

from githarness.cli import search_model
from githarness.git import selectors
from githarness.search import semantic
from githarness.settings import files_in, load_settings

pytestmark = pytest.mark.skipif(not semantic.is_installed(), reason="needs the `semantic` extra")


@pytest.fixture
def offer(monkeypatch, capsys):
    """Makes the offer with an answer typed, and returns whether it asked and whether it downloaded."""
    monkeypatch.delenv("GITHARNESS_CONTEXT_SEMANTIC")
    monkeypatch.setattr(semantic, "MODEL", "absent/model")

    def make(typed, at_terminal=True, flags=None):
        downloads = []
        monkeypatch.setattr(semantic, "local_embedder", lambda may_download: downloads.append(may_download))
        monkeypatch.setattr(search_model, "has_terminal", lambda: at_terminal)
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        search_model.offer_search_model(load_settings(lambda _: None, flags))
        return "Hugging Face" in "".join(capsys.readouterr()), any(downloads)

    return make


def test_the_model_is_downloaded_after_a_yes(offer):
    assert offer("y\n") == (True, True)


def test_a_no_is_remembered(offer):
    assert offer("n\n") == (True, False)
    assert offer("y\n") == (False, False)


def test_a_no_holds_at_once_and_against_a_repository_s_settings(offer, project, caplog):
    project.write({"githarness.toml": "[context]\nsemantic = true\n"})
    offer("n\n")
    settings = load_settings(files_in(project.root))
    assert settings.context.semantic and not semantic.awaits_download(settings)
    assert semantic.embedder(selectors.worktree(project.repository), settings) is None and not caplog.records


def test_nothing_is_asked_or_downloaded_without_a_terminal_or_in_privacy_mode(offer):
    assert offer("y\n", at_terminal=False) == offer("y\n", flags={"models.privacy": True}) == (False, False)
