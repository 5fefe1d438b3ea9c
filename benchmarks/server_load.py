"""The server under load and faults, all on loopback. Needs the `dev` extra, redis-server and initdb.

python -m benchmarks.server_load
"""

import json
import os
import random
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import select

from githarness.server.db.schema import RunRow
from tests.support.backends import MISSING, running_postgres, running_redis
from tests.support.github import GitHub
from tests.support.github.app import App
from tests.support.model import ScriptedModel
from tests.support.server import running_server, wait_for

OPENED, PUSHED, REDELIVERED = 100, 50, 50
TIMED_REVIEWS, MODEL_SECONDS, LEAST_SPEEDUP = 12, 2.0, 1.8
LONGEST_WAIT_SECONDS = 900
BUG = "return total / count"


@contextmanager
def installation(folder, model_seconds=0.0, **settings):
    folder.mkdir()
    with (
        ScriptedModel() as model,
        GitHub(folder / "github") as hub,
        running_postgres() as database,
        running_redis(folder) as redis,
    ):
        model.finds("pay.py", BUG)
        for stage, answer in model.script.items():
            model.script[stage] = lambda request, answer=answer: time.sleep(model_seconds) or answer(request)
        os.environ.update(
            GITHARNESS_BASE_URL=model.url, GITHARNESS_API_KEY="scripted", GITHARNESS_MODEL="scripted"
        )
        app = App(hub)
        with running_server(
            folder, database_url=database, redis_url=redis.url, **app.settings, **settings
        ) as server:
            yield app, server, redis


def open_pull(app):
    """Each differs, so that no review comes from a cache."""
    pull = app.hub.open_pull({"pay.py": f"def average_{len(app.hub.pulls)}(total, count):\n    {BUG}\n"})
    return pull, app.delivery("pull_request", "opened", pull)


def runs(server, *conditions):
    with server.database.begin() as session:
        return session.execute(select(RunRow.status, RunRow.attempts).where(*conditions)).all()


def drain(server):
    wait_for(lambda: time.sleep(0.1) or not runs(server, RunRow.state != "finished"), LONGEST_WAIT_SECONDS)


def faults(folder):
    chance, sent = random.Random(1), []
    later = ["open"] * (OPENED - 1) + ["push"] * PUSHED + ["again"] * REDELIVERED
    steps = ["open", *chance.sample(later, len(later))]
    with installation(folder, concurrency=2, lease_seconds=12) as (app, server, redis):
        doomed, _ = server.start_worker(), server.start_worker()
        started = time.monotonic()
        for index, step in enumerate(steps):
            if index == len(steps) // 3:
                wait_for(lambda: len(runs(server, RunRow.state == "running")) > 2)  # so both are at work
                doomed.kill()
                server.start_worker()
            elif index == len(steps) // 2:
                redis.kill()
            elif index == len(steps) * 2 // 3:
                redis.start()
            if step == "open":
                sent.append(open_pull(app)[1])
            elif step == "push":
                pull = chance.choice(list(app.hub.pulls.values())[-8:])
                pull.push({f"more_{index}.py": f"VALUE = {index}\n"})
                sent.append(app.delivery("pull_request", "synchronize", pull))
            server.deliver(chance.choice(sent) if step == "again" else sent[-1])
        drain(server)
        pulls, checks, finished = app.hub.pulls.values(), app.hub.check_runs, runs(server)
        judged = {each["head_sha"] for each in checks if each["conclusion"] == "failure"}
        posts = [each for pull in pulls for each in (pull.issue_comments, pull.reviews, pull.review_comments)]
        return {
            "events": len(steps),
            "pullRequests": len(pulls),
            "runs": len(finished),
            "superseded": sum(each.status == "CANCELED" for each in finished),
            "takenUpAgain": sum(each.attempts > 1 for each in finished),
            "lost": sum(not (pull.head in judged and is_reviewed(pull)) for pull in pulls),
            "postedTwice": sum(len(each) > 1 for each in posts),
            "checksTwice": len(checks) - len({each["head_sha"] for each in checks}),
            "checksLeftRunning": sum(each["status"] != "completed" for each in checks),
            "seconds": round(time.monotonic() - started, 1),
        }


def is_reviewed(pull):
    return pull.review_comments and any(pull.head[:7] in each["body"] for each in pull.issue_comments)


def reviews_a_minute(folder, workers):
    with installation(folder, MODEL_SECONDS, concurrency=1) as (app, server, _):
        for _ in range(workers):
            server.start_worker()
        for batch in (workers, TIMED_REVIEWS):  # the first warms each worker up
            deliveries = [open_pull(app)[1] for _ in range(batch)]
            started = time.monotonic()
            for each in deliveries:
                server.deliver(each)
            drain(server)
        seconds = time.monotonic() - started
        assert all(map(is_reviewed, app.hub.pulls.values()))
        return round(TIMED_REVIEWS * 60 / seconds, 2)


def main():
    if MISSING:
        sys.exit(f"Put these on PATH: {', '.join(MISSING)}.")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        isolate(folder)
        survived = faults(folder / "faults")
        print(json.dumps(survived), flush=True)
        one, two = (reviews_a_minute(folder / str(workers), workers) for workers in (1, 2))
    print(
        json.dumps({"reviewsAMinute": {"oneWorker": one, "twoWorkers": two}, "speedup": round(two / one, 2)})
    )
    damage = sum(survived[key] for key in ("lost", "postedTwice", "checksTwice"))
    sys.exit(1 if damage or two / one < LEAST_SPEEDUP else 0)


def isolate(folder):
    """From the user's keys, settings and ledger."""
    for name in list(os.environ):
        if name.startswith(("GIT_", "GITHARNESS_")) or name.endswith("_API_KEY"):
            del os.environ[name]
    os.environ.update({f"XDG_{name}_HOME": str(folder / name) for name in ("CONFIG", "DATA", "CACHE")})
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GITHARNESS_CONTEXT_SEMANTIC="false")


if __name__ == "__main__":
    main()
