from tests.support.github import github, runner

__all__ = ["github", "runner"]
