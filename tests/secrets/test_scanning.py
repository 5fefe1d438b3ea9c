import base64
import json
from pathlib import Path

import pytest

from githarness.secrets import find_secrets, is_secret_file, mask
from tests.support import credentials as fake

RANDOM = fake.random_text(32)
STRONG = fake.strong_password()


def kinds(text, path="app/settings.py"):
    return [secret.kind for secret in find_secrets(text, path)]


@pytest.mark.parametrize("kind", fake.vendor_tokens())
def test_vendor_tokens_stop_a_commit_even_in_tests(kind):
    for seed in range(40):
        token = fake.vendor_tokens(seed)[kind]
        found = find_secrets(f'one\r\n\x0c\napi_key = "{token}"\r\n', "tests/test_api.py")
        assert [secret[1:] for secret in found] == [(3, 3, token, False)]
        assert kind.split()[0].lower() in found[0].kind.lower()


def test_an_aws_secret_counts_in_tests():
    assert kinds(f"aws_secret_access_key = {fake.aws_secret()}\n", "tests/aws.ini") == ["AWS secret key"]


@pytest.mark.parametrize(
    ("path", "template", "value"),
    [
        ("app.py", 'DB_PASSWORD = "@"', STRONG),
        ("app.py", 'password: str = "@"', STRONG),
        ("app.py", "config[\"SECRET_KEY\"] = '@'", RANDOM),
        ("app.py", 'os.getenv("API_KEY", "@")', RANDOM),
        ("app.py", 'API_TOKEN = (\n    "@"\n)', RANDOM),
        ("Db.java", 'source.setPassword("@");', STRONG),
        ("app.go", 'clientSecret := "@"', RANDOM),
        ("app.rs", 'const API_KEY: &str = "@";', RANDOM),
        ("app.js", "const token = process.env.TOKEN || '@';", RANDOM),
        ("app.php", "['apiKey' => '@']", fake.random_text(32, 0, fake.HEX)),
        ("app.c", '#define API_KEY "@"', RANDOM),
        ("app.json", '{"password":"@"}', STRONG),
        ("pom.xml", "<password>@</password>", STRONG),
        (".env", "DB_PASSWORD=@", STRONG),
        ("deploy.sh", "export MAILGUN_KEY=@ # live", RANDOM),
        ("Dockerfile", "ENV API_TOKEN @", RANDOM),
        ("values.yaml", "db:\n  password: @", STRONG),
        ("pod.yaml", "- name: API_TOKEN\n  value: @", RANDOM),
        ("app.properties", "spring.datasource.password=@", STRONG),
        ("src/main/java/com/example/Db.java", '"Server=db;Password=@;Timeout=5"', RANDOM),
        ("app.py", 'url = "postgres://app:@\x40db.corp.io/app"', RANDOM),
        ("app.py", 'get("https://corp.io/v1?api_key=@&page=2")', RANDOM),
        ("app.py", 'headers = {"Authorization": "Bearer @"}', RANDOM),
        ("app.py", 'session = "@"', fake.jwt()),
        ("run.sh", "curl -u deploy:@ https://corp.io", RANDOM),
    ],
    ids=lambda value: value[:24],
)
def test_generated_values_stop_a_commit_outside_tests(path, template, value):
    text = template.replace("@", value, 1) + "\n"
    for saved in (text, "\ufeff" + text.replace("\n", "\r\n")):
        assert [secret.value for secret in find_secrets(saved, path)] == [value]
        assert mask(saved) == saved.replace(value, "[masked-secret]")
    assert kinds(text, "tests/" + path.rpartition("/")[2]) == []


@pytest.mark.parametrize(
    "line",
    [
        'key = "AKIAIOSFODNN7EXAMPLE"',
        'aws_secret_access_key = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"',
        'token = "ghp_' + "x" * 36 + '"',
        'api_key = "sk-proj-put-the-key-from-the-dashboard-right-here"',
        'api_key = "YOUR_API_KEY_HERE"',
        'password = "hunter2"',
        'url = "postgres://user:pass123@localhost/app"',
        f'password_hash = "{RANDOM}"',
        f'password = "$2b$12${fake.random_text(53)}"',
        f'cache_key = "{RANDOM}"',
        f'public_key = "{RANDOM}"',
        f'next_page_token = "{RANDOM}"',
        f'"integrity": "sha512-{fake.random_text(86)}=="',
        'token = "oauth2AccessTokenResponse"',
        'header = "-----BEGIN RSA PRIVATE KEY-----"\nfooter = "-----END RSA PRIVATE KEY-----"',
        fake.private_key().replace("RSA PRIVATE KEY", "CERTIFICATE"),
    ],
    ids=lambda line: line[:24],
)
def test_harmless_values_do_not_stop_a_commit(line):
    assert kinds(line) == kinds(line, "config.toml") == []


def test_private_keys_count_outside_samples():
    key = fake.private_key()
    (found,) = find_secrets("# deploy\n" + key, "deploy/server.pem")
    assert found[:3] == ("private key", 2, key.count("\n"))
    assert kinds(json.dumps({"private_key": key}), "account.json") == ["private key"]
    assert kinds("tls.key: " + base64.b64encode(key.encode()).decode(), "tls.yaml") == ["private key"]
    for path in (
        "tests/certs/a.key",
        "pkg/testdata/a.pem",
        "tls_test.go",
        "examples/a.pem",
        "src/TlsTest.java",
    ):
        assert kinds(key, path) == []
    assert kinds(key, "latest/contest.pem") == ["private key"]


@pytest.mark.parametrize(
    ("template", "allowed"),
    [
        ("@  # pragma: allowlist secret", True),
        ("# pragma: allowlist nextline secret\n@", True),
        ("@ // gitleaks:allow", True),
        ("@ # trufflehog:ignore", True),
        ("@ # ggignore", True),
        ("@ // #nosec G101", True),
        ("@ # noqa: E501, S105", True),
        ("@ # githarness:allow", True),
        ("@ # noqa: E501", False),
        ("@ # nanoseconds", False),
        ("other # gitleaks:allow\n@", False),
        ("# pragma: allowlist nextline secret\n\n@", False),
    ],
)
def test_allow_comments(template, allowed):
    text = template.replace("@", fake.github_token())
    assert [secret.allowed for secret in find_secrets(text, "app.py")] == [allowed]
    assert fake.github_token() not in mask(text)


def test_secret_files():
    secret = (
        ".env a/.env.local prod.env .envrc id_rsa a/B.PEM a.key a.p12 .netrc .npmrc .pypirc .aws/credentials"
    )
    secret += " credentials.json secrets.yaml a.tfstate.backup kubeconfig .kube/config"
    ordinary = "secrets.py credentials.go id_rsa.pub env.py environment.yml docs/secrets.md key.ts a/config"
    assert [path for path in secret.split() if not is_secret_file(path)] == []
    assert [path for path in ordinary.split() if is_secret_file(path)] == []


def test_the_scanner_passes_its_own_source():
    root = Path(__file__).parents[2]
    for path in [*root.glob("githarness/secrets/*.py"), *root.glob("tests/secrets/*.py")]:
        assert kinds(path.read_text("utf-8"), path.relative_to(root).as_posix()) == []
