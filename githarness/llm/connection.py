"""What a connection to a model needs on a company's network: a proxy, certificates, and a key from a command."""

import os
import re
import shlex
import subprocess
import sys
import threading
import time
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from githarness.llm.errors import ModelError, Unreachable
from githarness.llm.routing import Model, is_loopback
from githarness.processes import CannotStart, find_own_program, login_environment, without_secrets
from githarness.text import decode, shorten

if TYPE_CHECKING:
    import ssl

_COMMAND_SECONDS = 60
_SHORTEST_KEY = 8  # anything shorter would be found inside ordinary words
_RENEWAL_SECONDS = 60  # so that a command whose every key is refused does not cause endless retries

_key_lock = threading.Lock()
_keys: dict[str, str] = {}
_renewed_at: dict[str, float] = {}


def client_options(model: Model) -> dict[str, Any]:
    """The arguments of an httpx2 client. httpx2 would fail on a proxy variable that does not even apply."""
    import ssl

    import httpx2

    address = _proxy_for(model)
    needs_tls = any(url.lower().startswith("https") for url in (model.base_url, address or ""))
    # Plain HTTP needs no certificates, which are slow to load.
    context = tls_context(model) if needs_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    options = {"trust_env": False, "verify": context}
    if not address:
        return options
    with suppress(ValueError, httpx2.InvalidURL):
        url = httpx2.URL(address)
        if url.host:
            return options | {
                "proxy": httpx2.Proxy(url, ssl_context=context if url.scheme == "https" else None)
            }
    raise Unreachable(
        f"The proxy in {_proxy_source(model)} cannot be used; "
        "write it like http://HOST:PORT or socks5://HOST:PORT."
    )


def tls_context(model: Model) -> "ssl.SSLContext":
    """Trusts the system's authorities, or those of SSL_CERT_FILE, and those of `models.ca_file` besides."""
    import httpx2

    source = "SSL_CERT_FILE"
    try:
        context = httpx2.create_ssl_context()
        if model.ca_file:
            source = "`models.ca_file`"
            context.load_verify_locations(_from_home(model.ca_file))
    except (OSError, ValueError) as error:
        raise Unreachable(
            f"The file that {source} names cannot be used ({error}); name a PEM file of certificates."
        ) from None
    return context


def why_unreachable(model: Model, complaint: str) -> str:
    """The cause and the remedy of a connection that failed with `complaint`."""
    way, remedy = "", "check the network and that the server is running"
    if _proxy_for(model):
        way, remedy = f" through the proxy in {_proxy_source(model)}", "check that proxy and its password"
    if "not permitted" in complaint:
        remedy = "a sandbox or firewall forbids the connection, so run this outside it"
    elif re.search(r"certificate is not valid for|certificate has expired", complaint):
        remedy = "check `models.base_url`, and that the server's certificate is in date"
    elif "certificate" in complaint.lower():
        remedy = (
            "if your company has its own authority, name its PEM file in `models.ca_file` or SSL_CERT_FILE"
        )
    return f"Could not reach {model.host}{way} ({shorten(complaint, 200).rstrip('.')}); {remedy}."


def _proxy_for(model: Model) -> str | None:
    from urllib.request import getproxies

    if is_loopback(model.base_url):
        return None  # a proxy would carry local prompts away
    proxies = getproxies()
    address = model.proxy or proxies.get(urlsplit(model.base_url).scheme) or proxies.get("all")
    if not address or _is_exempt(model, proxies.get("no", "")):
        return None
    # Desktops write `socks://` for version 5.
    return re.sub(r"^socks://", "socks5://", address) if "://" in address else f"http://{address}"


def _proxy_source(model: Model) -> str:
    names = (f"{urlsplit(model.base_url).scheme}_proxy", "all_proxy")
    variables = [spelled for name in names for spelled in (name, name.upper()) if os.environ.get(spelled)]
    return "`models.proxy`" if model.proxy else next(iter(variables), "the system's settings")


def _is_exempt(model: Model, no_proxy: str) -> bool:
    host = urlsplit(model.base_url).hostname or ""
    for entry in no_proxy.lower().replace(",", " ").split():
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry.replace("[", "").replace("]", ""), strict=False):
                return True
        name = entry.rpartition("://")[2].lstrip("*.")
        if entry == "*" or any(f".{own}".endswith(f".{name}") for own in (host, model.host.lower())):
            return True
    return False


def request_headers(model: Model) -> dict[str, str]:
    """The key, and the user's own headers, which may replace it."""
    key = key_of(model)
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return headers | {name.title(): value for name, value in model.headers}


def key_of(model: Model) -> str | None:
    """The key's command runs once in a process, since a keychain may ask the user each time."""
    if not model.key_command:
        return model.key
    with _key_lock:
        if model.key_command not in _keys:
            _keys[model.key_command] = _run_key_command(model.key_command)
        return _keys[model.key_command]


def renew_key(model: Model, refused: str | None) -> bool:
    """Whether the key's command now gives another key than the one that was refused, as after it expired."""
    if not (command := model.key_command):
        return False
    with _key_lock:
        is_due = time.monotonic() - _renewed_at.get(command, -float("inf")) > _RENEWAL_SECONDS
        if _keys.get(command) == refused and is_due:
            _renewed_at[command] = time.monotonic()
            _keys[command] = _run_key_command(command)
        return _keys.get(command) != refused


def without_credentials(model: Model, text: str) -> str:
    """An endpoint's error may quote what it was sent."""
    sent = [model.key, _keys.get(model.key_command or ""), *(value.split()[-1] for _, value in model.headers)]
    for credential in sent:
        if credential and len(credential) >= _SHORTEST_KEY:
            text = re.sub(
                re.escape(credential).replace("/", r"\\?/"), "[key]", text
            )  # JSON may escape a slash
    return text


def _run_key_command(command: str) -> str:
    # It runs in the home folder, where no repository can stand in for a script or a module of its.
    try:
        words = shlex.split(command.replace("\\", "\\\\") if sys.platform == "win32" else command)
        program, *arguments = map(os.path.expanduser, words)
        done = subprocess.run(
            [find_own_program(program), *arguments],
            cwd=Path.home(),
            env=login_environment(),
            input=b"",
            capture_output=True,
            timeout=_COMMAND_SECONDS,
        )
    except subprocess.TimeoutExpired:
        problem = f"did not end within {_COMMAND_SECONDS} s"
    except (OSError, ValueError, CannotStart) as error:
        problem = f"could not be run ({str(error).rstrip('.')})"
    else:
        key = decode(done.stdout).strip()
        if done.returncode == 0 and re.fullmatch(r"[!-~]+", key):
            return key
        said = shorten(without_secrets(decode(done.stderr).strip(), key.split()), 200) or "no message"
        problem = f"exited with {done.returncode} ({said})" if done.returncode else "printed no key, or more"
    raise ModelError(f"`models.api_key_command` {problem}; it must print the key alone.")


def _from_home(path: str) -> Path:
    """A relative path must not lead into the repository, which could then supply an authority."""
    return Path.home() / os.path.expanduser(path)
