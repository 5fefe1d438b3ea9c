"""A real `githarness serve` on loopback."""

import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import psutil

from githarness.server.config import PREFIX, Config
from githarness.server.db import open_database
from githarness.server.db.schema import RunRow
from tests.support.project import Project

NOWHERE = "http://127.0.0.1:0"  # no server can have this port


def wait_for(probe, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.05)
    return found


class Process:
    def __init__(self, command, log, env=None, **options):
        self.log = log
        with log.open("wb") as output:
            self._process = psutil.Popen(
                command, stdout=output, stderr=subprocess.STDOUT, env=os.environ | (env or {}), **options
            )

    def wait_to_print(self, pattern):
        def printed():
            assert self._process.poll() is None, self.log.read_text()
            return re.search(pattern, self.log.read_text())

        return wait_for(printed)

    def stop(self, how=signal.SIGINT):
        with suppress(psutil.NoSuchProcess):
            self._process.send_signal(how)
        return self._process.wait(60)

    def kill(self):
        """With all that it started, as when a machine fails."""
        with suppress(psutil.NoSuchProcess):
            for each in [self._process, *self._process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        self._process.wait()


class Server:
    """`settings` are fields of `Config`. `client` sends the admin's token; `database` is the server's own."""

    def __init__(self, folder, token=None, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        defaults = {"data_dir": folder / "data", "github_api_url": NOWHERE, "github_url": NOWHERE}
        self.folder, self.settings, self.processes = folder, defaults | settings, []
        self.config, self.token = Config(**self.settings), token

    def launch(self, *arguments, **settings):
        env = {PREFIX + name.upper(): str(value) for name, value in (self.settings | settings).items()}
        log = self.folder / f"{arguments[0]}-{len(self.processes)}.log"
        self.processes.append(Process([Project.programs[0] / "githarness", *arguments], log, env))
        return self.processes[-1]

    def start(self):
        self.process = self.launch("serve", "--port", "0")
        self.url = self.process.wait_to_print(r"Listening on (\S+)\n")[1]
        if printed := re.search(r"gith_\w+", self.process.log.read_text()):
            self.token = printed[0]
        self.client, self._stranger = self.client_for(self.token), self.client_for()
        self.database = open_database(self.config, migrate=False)

    def start_worker(self):
        """With a data folder of its own, as on another machine."""
        worker = self.launch("worker", data_dir=self.folder / f"worker-{len(self.processes)}")
        worker.wait_to_print("Ready for runs")
        return worker

    def deliver(self, delivery):
        """Returns the ids of its runs."""
        return self._stranger.post(**delivery).raise_for_status().json()["runs"]

    def client_for(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)

    def add_member(self, name, **terms):
        """Returns the member's token."""
        self.client.put(f"/api/members/{name}", json=terms).raise_for_status()
        return self.client.post(f"/api/members/{name}/tokens").json()["token"]

    def run(self, run_id):
        with self.database.begin() as session:
            return session.get(RunRow, run_id)

    def finished(self, run_id):
        wait_for(lambda: self.run(run_id).state == "finished")
        return self.run(run_id)


@contextmanager
def running_server(folder, **settings):
    server = Server(folder, **settings)
    try:
        server.start()
        yield server
    finally:
        for process in server.processes:
            process.kill()
