"""What the server's tests share."""

import threading

from sqlalchemy import func, select

from tests.hosts.bot import PAY


def open_buggy(app, **options):
    return app.hub.open_pull({"pay.py": PAY}, **options)


def outcome(server, delivery):
    (run_id,) = server.deliver(delivery)
    return server.finished(run_id)


def conclusions(app, head):
    return [each["conclusion"] for each in app.hub.check_runs if each["head_sha"] == head]


def posted(pull):
    return len(pull.issue_comments), len(pull.review_comments)


def hold_model(model):
    """The model answers once the returned event is set."""
    release = threading.Event()
    model.script["critique"] = lambda request: release.wait(60) and model.critique(request)
    return release


def count(database, table):
    with database.begin() as session:
        return session.scalar(select(func.count()).select_from(table))
