from tests.support.github import github, runner  # noqa: F401  (fixtures)
