"""Starting the web server."""

import socket

import uvicorn

from githarness.server.app import create_app
from githarness.server.broker import waker
from githarness.server.config import load_config
from githarness.server.database import open_database
from githarness.server.installation import app_auth
from githarness.server.members import first_admin_token
from githarness.server.service import Service
from githarness.server.working import start_built_in_worker


def serve(host: str, port: int) -> None:
    config = load_config()
    if config.app_id:
        app_auth(config)  # a bad key is named now, not at the first pull request
    database = open_database(config)
    # Bound first: a busy port must not use up the one showing of the token.
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    wake = waker(config) if config.redis_url else start_built_in_worker(config, database)
    app = create_app(Service(config, database, wake))
    with database.begin() as session:
        if token := first_admin_token(session):
            print(f"Admin token, shown only this once: {token}", flush=True)
    print(
        f"Listening on http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}", flush=True
    )
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=10)).run([listener])
