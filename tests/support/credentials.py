"""Fake credentials, built at run time so that no file in the repository holds one."""

import base64
import random
import string
import textwrap

ALNUM = string.ascii_letters + string.digits
HEX = "0123456789abcdef"


def random_text(length, seed=0, alphabet=ALNUM):
    return "".join(random.Random(f"{seed}/{length}").choices(alphabet, k=length))


def aws_key(seed=0):
    return "AKIA" + random_text(16, seed, string.ascii_uppercase + "234567")


def aws_secret(seed=0):
    return random_text(40, seed, ALNUM + "+/")


def github_token(seed=0):
    return "ghp_" + random_text(36, seed)


def strong_password(seed=0):
    return f"K{random_text(4, seed)}#7{random_text(5, seed)}!w{random_text(2, seed)}"


def jwt(seed=0):
    parts = (
        b'{"alg":"HS256","typ":"JWT"}',
        b'{"user":%d,"admin":true}' % seed,
        random.Random(seed).randbytes(32),
    )
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def private_key(seed=0, size=600):
    """A PEM block of `size` random bytes, ending in a line feed."""
    body = textwrap.wrap(base64.b64encode(random.Random(seed).randbytes(size)).decode(), 64)
    return "\n".join(["-----BEGIN RSA PRIVATE KEY-----", *body, "-----END RSA PRIVATE KEY-----\n"])


def vendor_tokens(seed=0):
    """One token for each kind."""
    return {
        "AWS access key": aws_key(seed),
        "GitHub token": github_token(seed),
        "GitLab token": "glpat-" + random_text(20, seed),
        "Slack token": f"xoxb-{random_text(12, seed, string.digits)}-{random_text(24, seed)}",
        "Stripe key": "sk_live_" + random_text(24, seed),
        "OpenAI API key": "sk-proj-" + random_text(120, seed, ALNUM + "-_"),
        "Anthropic API key": "sk-ant-api03-" + random_text(93, seed, ALNUM + "-_") + "AA",
        "DeepSeek API key": "sk-" + random_text(32, seed, HEX),
        "OpenRouter API key": "sk-or-v1-" + random_text(64, seed, HEX),
        "Google API key": "AIza" + random_text(35, seed),
        "Azure client secret": f"{random_text(3, seed)}8Q~{random_text(34, seed)}",
        "npm token": "npm_" + random_text(36, seed),
        "PyPI token": "pypi-AgEI" + random_text(90, seed),
        "Hugging Face token": "hf_" + random_text(34, seed, string.ascii_letters),
        "SendGrid key": f"SG.{random_text(22, seed)}.{random_text(43, seed)}",
        "Twilio key": "SK" + random_text(32, seed, HEX),
        "Telegram bot token": f"{random_text(10, seed, string.digits)}:AA{random_text(33, seed)}",
    }
