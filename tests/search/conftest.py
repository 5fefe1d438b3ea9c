import pytest

from githarness.git import selectors
from githarness.search import Search
from githarness.settings import ContextSettings, Settings


@pytest.fixture
def search(project):
    """A fresh search of the working tree, whose uncommitted files exist only in a scratch store."""

    def make(may_send=lambda path: True, semantic=False, **context):
        change = selectors.worktree(project.repository)
        return Search(
            change, change.head, may_send, Settings(context=ContextSettings(semantic=semantic, **context))
        )

    return make
