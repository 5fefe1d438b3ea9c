from tests.hooks.conftest import commit

__all__ = ["commit"]
