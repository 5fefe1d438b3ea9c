import pytest

from tests.support.backends import MISSING, running_postgres


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_database_url(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path / 'other.sqlite3'}"
    elif MISSING:
        pytest.skip(f"PostgreSQL is needed; not on PATH: {', '.join(MISSING)}")
    else:
        with running_postgres() as url:
            yield url.replace("postgresql:", "postgresql+psycopg:")
