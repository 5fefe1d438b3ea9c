"""Company networks: real proxies and TLS on loopback, extra headers, and a key from a command."""

import os
import select
import shlex
import socket
import ssl
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.errors import UsageError
from githarness.llm.connection import _is_exempt, why_unreachable
from githarness.llm.errors import ModelError, Unreachable
from githarness.llm.providers import PROVIDERS
from githarness.llm.routing import Model, Route, choose_route
from githarness.settings import load_settings, user_settings_file
from githarness.threads import in_background
from tests.llm.asking import ANSWER, GOOD, ask, refusal
from tests.support.programs import output_of

# This machine, spelled so that it does not count as loopback and the proxy variables apply.
ELSEWHERE = "127.1"


@pytest.fixture(autouse=True)
def plain_network(model, monkeypatch, isolated_user):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(isolated_user))
    model.script["critique"] = GOOD


class ProxyHandler(StreamRequestHandler):
    """Speaks SOCKS 5 and HTTP, and leads every connection to the scripted model."""

    rbufsize = 0

    def handle(self):
        if self.server.drops:
            self.server.drops -= 1
            return
        if (first := self.request.recv(1, socket.MSG_PEEK)) == b"\x05":
            self.request.recv(64)
            self.wfile.write(b"\x05\x00")
            self.request.recv(512)
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        elif first == b"C":
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.server.kinds.append({b"\x05": "socks", b"C": "tunnel"}.get(first, "forward"))
        with socket.create_connection(self.server.target) as onward, suppress(OSError):
            other = {onward: self.request, self.request: onward}
            while pending := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(pending)


@pytest.fixture
def proxy(model):
    with ThreadingTCPServer(("127.0.0.1", 0), ProxyHandler) as server:
        server.daemon_threads, server.kinds, server.drops = True, [], 0
        server.target, server.host = (
            ("127.0.0.1", urlsplit(model.url).port),
            f"127.0.0.1:{server.server_address[1]}",
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    file = tmp_path_factory.mktemp("authority") / "company.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=company -addext"
    names = f"subjectAltName=IP:127.0.0.1,DNS:{ELSEWHERE}"
    output_of("openssl", *options.split(), names, "-out", file, "-keyout", file.with_suffix(".key"))
    return file


@pytest.fixture
def https_url(model, certificate, monkeypatch):
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), model._server
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    accept = server.get_request
    monkeypatch.setattr(server, "get_request", lambda: (context.wrap_socket(accept()[0], True), None))
    return model.url.replace("http:", "https:")


def elsewhere(url):
    return url.replace("127.0.0.1", ELSEWHERE)


@pytest.mark.parametrize(
    ("variables", "kinds"),
    [
        ({"http_proxy": "{}"}, ["forward"]),
        ({"ALL_PROXY": "socks5h://{}"}, ["socks"]),
        ({"all_proxy": "socks://{}/"}, ["socks"]),
        ({"http_proxy": "http://{}", "all_proxy": "socks4://{}", "https_proxy": "::"}, ["forward"]),
        ({"http_proxy": "socks4://{}", "GITHARNESS_MODELS_PROXY": "socks5://{}"}, ["socks"]),
        ({"all_proxy": "socks4://{}", "no_proxy": f"[::1], 10.0.0.0/8,{ELSEWHERE}"}, []),
    ],
)
def test_only_the_proxy_that_applies_is_used(connect, model, proxy, monkeypatch, variables, kinds):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(proxy.host))
    assert ask(connect(models__base_url=elsewhere(model.url))) == ANSWER
    assert proxy.kinds == kinds


def test_loopback_never_goes_through_a_proxy(connect, proxy):
    assert ask(connect(models__proxy=f"http://{proxy.host}")) == ANSWER
    assert not proxy.kinds


@pytest.mark.parametrize("scheme", ["socks4", "socks5", "http"])
def test_a_broken_proxy_is_named_without_its_password(connect, model, closed_url, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:hunter2@{urlsplit(closed_url).netloc}")
    with pytest.raises(Unreachable, match="proxy in ALL_PROXY") as raised:
        ask(connect(models__base_url=elsewhere(model.url)))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_dropped_first_connection_is_tried_again(connect, https_url, certificate, proxy, scheme):
    proxy.drops = 1
    settings = {"models__proxy": f"{scheme}://{proxy.host}", "models__ca_file": str(certificate)}
    assert ask(connect(models__base_url=elsewhere(https_url), **settings)) == ANSWER
    assert proxy.kinds == ["tunnel" if scheme == "http" else "socks"]


@pytest.mark.parametrize(
    ("host", "entry", "is_exempt"),
    [
        ("llm.corp.example", ".corp.example", True),
        ("llm.corp.example", "*.CORP.example", True),
        ("llm.corp.example:8443", "llm.corp.example:8443", True),
        ("llm.corp.example", "llm.corp.example:8443", False),
        ("10.1.2.3", "10.0.0.0/8", True),
        ("[fd00::1]", "[fd00::]/8", True),
        ("llm.corp.example", "*", True),
        ("notcorp.example", "corp.example", False),
    ],
)
def test_no_proxy(host, entry, is_exempt):
    assert _is_exempt(Model("m", PROVIDERS["compatible"], f"https://{host}/v1"), entry) is is_exempt


@given(st.text("ab.:/[]@1, ", max_size=20))
def test_an_unrelated_entry_of_no_proxy_exempts_nothing(entries):
    assert not _is_exempt(Model("m", PROVIDERS["compatible"], "https://llm.example/v1"), entries)


def test_a_private_authority_is_trusted_once_it_is_named(connect, https_url, certificate, monkeypatch):
    with pytest.raises(Unreachable, match=r"own authority.*`models\.ca_file` or SSL_CERT_FILE"):
        ask(connect(models__base_url=https_url))
    monkeypatch.chdir(certificate.parent)
    with pytest.raises(Unreachable, match=r"`models\.ca_file` names cannot be used"):
        ask(connect(models__base_url=https_url, models__ca_file=certificate.name))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert ask(connect(models__base_url=https_url)) == ANSWER


def test_extra_headers_are_sent_and_never_shown(connect, model, project, monkeypatch):
    monkeypatch.setenv("GITHARNESS_MODELS_HEADERS", "X-Team: a, b\nauthorization: Basic open-sesame")
    model.script["critique"] = refusal(403, "open-sesame is not allowed")
    with pytest.raises(ModelError, match=r"\[key\] is not allowed"):
        ask(connect())
    assert (model.requests[0].headers["x-team"], model.requests[0].headers["authorization"]) == (
        "a, b",
        "Basic open-sesame",
    )
    listing = project.run("config", env={"GITHARNESS_MODELS_API_KEY_COMMAND": "echo open-sesame"}).stdout
    assert "X-Team" in listing and "sesame" not in listing


@pytest.mark.parametrize("header", ['"X Team" = "a"', 'X-Team = "a\\r\\nHost: b"'])
def test_a_header_that_cannot_be_sent_is_an_error(header):
    with pytest.raises(UsageError, match=r"`models\.headers`: a header's"):
        load_settings({"githarness.toml": f"[models.headers]\n{header}".encode()}.get)


def test_credentials_go_only_to_the_provider_that_they_were_set_for(monkeypatch):
    for name in ("GITHARNESS_API_KEY", "GITHARNESS_BASE_URL"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("GEMINI_API_KEY", "gemini's")
    user_settings_file().parent.mkdir(parents=True)
    user_settings_file().write_text(
        '[models]\nprovider = "openai"\nfallback = "gemini"\napi_key_command = "key"\nheaders = { X-Key = "a" }'
    )
    route = choose_route(load_settings({}.get), "supervise")
    assert (route.primary.key_command, route.primary.headers) == ("key", (("X-Key", "a"),))
    chosen = choose_route(load_settings({}.get, {"models.provider": "gemini"}), "supervise").primary
    for other in (route.fallback, chosen):
        assert (other.key, other.key_command, other.headers) == ("gemini's", None, ())


@pytest.fixture
def key_command(monkeypatch, tmp_path):
    monkeypatch.delenv("GITHARNESS_API_KEY")

    def use(code):
        command = shlex.join([sys.executable, "-Sc", code, str(tmp_path)])
        monkeypatch.setenv("GITHARNESS_MODELS_API_KEY_COMMAND", command)

    return use


def test_the_keys_command_runs_once_and_again_when_the_key_expires(connect, model, key_command):
    key_command("runs = open('runs', 'a'); runs.write('x'); print(f'key-number-{runs.tell()}')")
    client = connect()
    assert not (Path.home() / "runs").exists()
    model.script["critique"] = [GOOD, GOOD, refusal(401), GOOD, refusal(401, "key-number-2 has expired")]
    assert [ask(client), ask(connect()), ask(client)] == [ANSWER] * 3
    with pytest.raises(ModelError, match=r"\[key\] has expired.*`models\.api_key_command`"):
        ask(client)
    assert [request.headers["authorization"][-1] for request in model.requests] == list("11122")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import sys; sys.exit('Locked.')", r"exited with 1 \(Locked"),
        ("print('open sesame')", "printed no key"),
    ],
)
def test_a_failing_command_is_named_and_nothing_is_sent(connect, model, key_command, code, message):
    key_command(code)
    with pytest.raises(ModelError, match=rf"`models\.api_key_command` {message}") as raised:
        ask(connect())
    assert not model.requests and "sesame" not in str(raised.value)


def test_a_forbidden_connection_is_not_blamed_on_the_network():
    model = Model("m", PROVIDERS["compatible"], "http://127.0.0.1:9/v1")
    message = why_unreachable(model, "[Errno 1] Operation not permitted")
    assert "sandbox" in message
    assert "check the network" not in message


def test_a_request_under_way_is_disconnected_when_the_run_ends(connect):
    """Otherwise a provider would go on writing, and billing, for as long as this process lives."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        with connect(route=Route(Model("m", PROVIDERS["deepseek"], url, key="k")), seconds=600) as client:
            asked = in_background(lambda: ask(client))
            accepted, _ = listener.accept()
            accepted.settimeout(10)
            while not accepted.recv(1_000_000).endswith(b"}"):
                pass
            time.sleep(0.1)  # A sender that is not yet waiting for the reply would notice the end anyway.
        with accepted:
            assert accepted.recv(1) == b""
    assert isinstance(asked.exception(), ModelError)
    assert [event["outcome"] for event in client.events] == ["abandoned"]
    assert client.budget.usage.input_tokens > 0
