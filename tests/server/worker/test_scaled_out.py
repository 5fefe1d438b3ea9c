import signal
import threading

import pytest
from redis import Redis

from tests.hosts.bot import PAY
from tests.server.hub import hold_model, open_buggy, posted
from tests.support.backends import MISSING, running_postgres, running_redis
from tests.support.server import running_server, wait_for


@pytest.mark.skipif(
    bool(MISSING), reason=f"Redis and PostgreSQL are needed; not on PATH: {', '.join(MISSING)}"
)
@pytest.mark.parametrize("redis_returns", [True, False])
@pytest.mark.fresh
def test_two_workers_lose_nothing_to_a_kill_and_the_loss_of_redis(app, model, tmp_path, redis_returns):
    settings = app.settings | {"concurrency": 1, "lease_seconds": 6}
    with (
        running_postgres() as database,
        running_redis(tmp_path) as redis,
        running_server(tmp_path, database_url=database, redis_url=redis.url, **settings) as server,
    ):
        release, pulls = hold_model(model), [open_buggy(app) for _ in range(3)]
        pulls[0].title = "With a \0 in it"
        deliveries = [app.delivery("pull_request", "opened", pull) for pull in pulls]
        runs = [*server.deliver(deliveries[0]), *server.deliver(deliveries[1])]
        with Redis.from_url(redis.url) as broker:
            assert runs[0] in broker.rpop("githarness").decode()  # Its message is now lost.
        doomed, survivor = server.start_worker(), server.start_worker()
        wait_for(lambda: len(model.sent()) == 2)  # one in each worker
        doomed.kill()
        redis.kill()
        runs += server.deliver(deliveries[2])
        release.set()
        assert [server.finished(each).status for each in runs] == ["FAILED"] * 3  # while Redis is down
        if redis_returns:
            redis.start()
        assert sorted(server.run(each).attempts for each in runs) == [1, 1, 2]
        assert [server.deliver(each)[0] for each in deliveries] == runs

        # The idle worker takes a new run, and finishes it when it is told to stop.
        release, calls = hold_model(model), len(model.sent())
        pulls.append(app.hub.open_pull({"pay.py": f"{PAY}# Not in any cache.\n"}))
        (last,) = server.deliver(app.delivery("pull_request", "opened", pulls[-1]))
        wait_for(lambda: len(model.sent()) > calls)
        threading.Timer(2, release.set).start()
        assert survivor.stop(signal.SIGTERM) == 0
        assert server.run(last).status == "FAILED"
        assert "Couldn't ack" not in survivor.log.read_text()  # which can leave a worker deaf
        assert "EMERGENCY" not in survivor.log.read_text()
        assert [posted(pull) for pull in pulls] == [(1, 1)] * 4
        assert [each["conclusion"] for each in app.hub.check_runs] == ["failure"] * 4
