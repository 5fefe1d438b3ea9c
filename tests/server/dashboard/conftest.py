"""One Chromium and one server for each file's tests. The server has no worker, so a queued run stays queued."""

import os
import socket
from threading import Thread

import pytest
import uvicorn
from playwright.sync_api import sync_playwright

from githarness.server.api import Service
from githarness.server.app import create_app
from githarness.server.db import open_database
from githarness.server.db.members import first_admin_token
from githarness.server.db.schema import Base
from tests.server.dashboard.browser import sign_in
from tests.support.programs import program
from tests.support.server import Server


@pytest.fixture(scope="module")
def chromium():
    """It ends with the file, since Playwright keeps an event loop running in this thread."""
    path, is_root = program("chromium"), hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, chromium_sandbox=not is_root)
        yield browser
        browser.close()


@pytest.fixture
def tab(chromium):
    """Any script error or breach of the content policy fails the test."""
    tab, complaints = chromium.new_page(), []
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", lambda error: complaints.append(str(error)))
    yield tab
    tab.close()
    assert [text for text in complaints if "the server responded with a status of 4" not in text] == []


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"))
    server.database = open_database(server.config)
    app = create_app(Service(server.config, server.database))
    web = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = Thread(target=web.run, args=([listener],))
        thread.start()
        yield server
        web.should_exit = True
        thread.join()


@pytest.fixture
def server(shared_server):
    """The shared server, emptied."""
    with shared_server.database.begin() as session:
        for table in reversed(Base.metadata.sorted_tables):
            session.execute(table.delete())
        shared_server.token = first_admin_token(session)
    shared_server.client = shared_server.client_for(shared_server.token)
    return shared_server


@pytest.fixture
def visit(tab, server):
    """Sign in as the admin. The function opens a path and returns its text."""
    tab.goto(server.url)
    sign_in(tab, server.token)

    def visit(path):
        assert tab.goto(server.url + path).status == 200
        return tab.inner_text("main")

    return visit
