"""A GitHub App installed on the loopback GitHub: its key, and its signed deliveries."""

import hmac
import json
from functools import cache
from uuid import uuid4

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.github.calls import Token


@cache
def _key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class App:
    id, installation_id, slug, login = 42, 4242, "acme-review", "acme-review[bot]"

    def __init__(self, hub):
        self.hub, self.secret, hub.app = hub, uuid4().hex, self
        self.permissions = {"contents": "read", "pull-requests": "write", "checks": "write"}

    @property
    def settings(self):
        """For a server that is to act as this App."""
        form = (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL)
        return {
            "app_id": str(self.id),
            "app_key": _key().private_bytes(*form, serialization.NoEncryption()).decode(),
            "webhook_secret": self.secret,
            "repositories": self.hub.full_name,
            "github_url": self.hub.url,
            "github_api_url": self.hub.api_url,
        }

    def signed_in(self, text):
        try:
            jwt.decode(text, _key().public_key(), ["RS256"], issuer=str(self.id))
        except jwt.PyJWTError:
            return None
        return Token(self.slug, {"app": "write"})

    def delivery(self, event, action, pull=None, sender="author", **more):
        """Arguments for a POST to the webhook."""
        payload = {"action": action, "repository": self.hub.repository_json()}
        payload |= {"sender": self.hub.user_json(sender), "installation": {"id": self.installation_id}}
        if pull and event == "issue_comment":
            payload["issue"] = {"number": pull.number, "title": pull.title, "pull_request": {"url": "..."}}
        elif pull:
            payload["pull_request"] = pull.json()
        return self.signed(event, json.dumps(payload | more).encode())

    def signed(self, event, content, secret=None):
        key = self.secret if secret is None else secret
        headers = {"X-GitHub-Event": event, "X-GitHub-Delivery": str(uuid4())}
        headers["X-Hub-Signature-256"] = f"sha256={hmac.digest(key.encode(), content, 'sha256').hex()}"
        return {"url": "/webhooks/github", "content": content, "headers": headers}
