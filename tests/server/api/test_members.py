import subprocess
import sys

import pytest
from click.testing import CliRunner

from githarness.cli import cli


def status(server, token):
    return server.client_for(token).get("/api/tokens").status_code


def test_tokens_are_personal_hashed_and_revocable(server):
    first = server.add_member("dev", monthlyBudget=5)
    second = server.client.post("/api/members/dev/tokens").json()
    dev = server.client_for(first)
    assert [each["member"] for each in dev.get("/api/tokens").json()] == ["dev", "dev"]
    assert dev.put("/api/members/dev", json={"role": "admin"}).status_code == 403
    assert dev.post("/api/members/admin/tokens").status_code == 403
    assert dev.delete("/api/tokens/1").status_code == 400  # the admin's
    assert dev.delete(f"/api/tokens/{second['id']}").status_code == 204
    assert (status(server, first), status(server, second["token"])) == (200, 401)
    assert first.encode() not in (server.config.data_dir / "server.sqlite3").read_bytes()
    server.client.delete("/api/members/dev")
    server.add_member("dev")
    assert status(server, first) == 401


def test_a_change_keeps_what_it_does_not_name(server):
    def put(**terms):
        shown = server.client.put("/api/members/dev", json=terms).json()
        return shown["role"], shown["monthlyBudget"]

    def by_command(*options):
        env = {"GITHARNESS_SERVER_DATA_DIR": str(server.config.data_dir)}
        assert CliRunner().invoke(cli, ["members", "set", "dev", *options], env=env).exit_code == 0
        return put()

    assert put(monthlyBudget=5) == ("member", 5)
    assert by_command("--role", "admin") == ("admin", 5)
    assert by_command("--budget", "0") == ("admin", 0)
    assert by_command("--no-budget") == ("admin", None)
    assert [put(monthlyBudget=7), put(monthlyBudget=None)] == [("admin", 7), ("admin", None)]
    server.client.delete("/api/members/dev")
    assert put() == ("member", None)


def test_a_members_terms_are_read_like_every_other_body(server):
    def put(content):
        return server.client.put("/api/members/dev", content=content).status_code

    bodies = [b'\xef\xbb\xbf{"monthlyBudget": 5}', b'{"role": NaN}', b'{"monthlyBudget": NaN}', b" " * 2**15]
    assert list(map(put, bodies)) == [200, 400, 400, 413]


@pytest.mark.fresh
def test_the_first_token_is_shown_once_and_the_command_line_makes_more(server):
    server.process.kill()
    server.start()
    assert "gith_" not in server.process.log.read_text()
    assert server.url.startswith("http://127.0.0.1:")

    def members(*arguments):
        env = {"GITHARNESS_SERVER_DATA_DIR": str(server.config.data_dir)}
        return CliRunner().invoke(cli, ["members", *arguments], env=env)

    members("set", "dev", "--budget", "5")
    token = members("token", "dev").output.strip()
    assert (status(server, token), status(server, server.token)) == (200, 200)
    assert "dev  member  $5.00 a month  tokens: 2" in members("list").output
    members("revoke", "dev")
    assert (status(server, token), members("token", "dev").exit_code) == (401, 2)


@pytest.mark.parametrize(
    ("command", "env", "message"),
    [
        ("worker", {}, "GITHARNESS_SERVER_REDIS_URL"),
        ("serve", {"REDIS_URL": "redis://127.0.0.1:0"}, "GITHARNESS_SERVER_DATABASE_URL"),
        ("serve", {"DATABASE_URL": "nonsense"}, "must look like"),
        ("serve", {"CONCURRENCY": "many"}, "GITHARNESS_SERVER_CONCURRENCY"),
        ("serve", {"APP_ID": "1", "APP_KEY": "text"}, "not a private RSA key"),
    ],
)
def test_bad_configuration_is_named(command, env, message):
    result = CliRunner().invoke(cli, [command], env={f"GITHARNESS_SERVER_{key}": env[key] for key in env})
    assert (result.exit_code, message in result.output) == (2, True), result.output


def test_without_the_extra_help_works_and_serve_says_what_is_missing():
    code = "import sys; sys.modules.update(dict.fromkeys(['fastapi', 'sqlalchemy', 'celery', 'alembic']))"
    command = [sys.executable, "-c", f"{code}; from githarness.cli import main; main()"]
    assert "worker" in subprocess.run([*command, "--help"], capture_output=True, text=True).stdout
    result = subprocess.run([*command, "serve"], capture_output=True, text=True)
    assert (result.returncode, "`server` extra" in result.stderr) == (2, True)
