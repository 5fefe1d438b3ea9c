import pytest

from tests.hosts.bot import BUG, PAY, Bot
from tests.hosts.in_process import review  # noqa: F401  (fixture)
from tests.hosts.scenario import gitea, gitlab  # noqa: F401  (fixtures)
from tests.support.github import github, runner  # noqa: F401  (fixtures)


@pytest.fixture
def bot(request, model):
    return Bot(request.getfixturevalue("runner"))


@pytest.fixture
def buggy(request, model):
    """A pull request in which the model finds one Critical defect."""
    model.finds("pay.py", BUG, title="Division by zero")
    return request.getfixturevalue("github").open_pull({"pay.py": PAY})
