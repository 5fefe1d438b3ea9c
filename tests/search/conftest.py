import pytest

from githarness.context.search import Search
from githarness.git import selectors
from githarness.settings import Context, Settings


@pytest.fixture
def search(project):
    """A fresh search of the working tree, whose uncommitted files exist only in a scratch store."""

    def make(may_send=lambda path: True, semantic=False, **context):
        change = selectors.worktree(project.repository)
        return Search(change, change.head, may_send, Settings(context=Context(semantic=semantic, **context)))

    return make
