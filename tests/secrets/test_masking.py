import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from githarness.secrets import MASK, find_secrets, mask
from tests.support import credentials as fake


@pytest.mark.parametrize(
    "line",
    [
        "token = next(tokens)",
        "password: str",
        "  password: string",
        "password: SecretStr | None = None",
        'key = "name"',
        'token = "identifier"',
        'password = os.environ["X"]',
        "password = self.password",
        "password = password2",
        "connect(password=password, token=token2)",
        'PASSWORD_FIELD = "password"',
        'password = f"{prefix}{suffix}"',
        "token: ${{ secrets.GITHUB_TOKEN }}",
        "DB_PASSWORD=$DB_PASSWORD",
        'print("Enter password: " + name + "!")',
        'url = f"postgres://{user}:{password}@{host}/app"',
        "Password: cfg.Password,",
        "secret = base64.b64decode(encoded32)",
        "key = process.env.S3_ACCESS_KEY_ID,",
        "token = cfg.db.jwt.hs256.v2",
        'password = get_secret("db/v2")',
        "MAX_TOKEN=4096",
        'headers["Authorization"] = "Bearer " + token',
        "Use basic authentication or a bearer token.",
        'private_key = "certs/server2.pem"',
        'if line == "-----BEGIN PRIVATE KEY-----":\n    return parsePrivateKeyFromPemBlock(line)',
    ],
)
def test_ordinary_code_is_untouched(line):
    assert mask(line + "\n") == line + "\n"


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ('password = "@"', "hunter2"),
        ('password = "@"', "swordfish"),
        ('passphrase = "@"', "correct horse battery staple"),
        ('password = "@"', "pässwörd§99"),
        ("41 +DB_PASSWORD=@", "swordfish"),
        ("41 -  password: @", "hunter2"),
        ("41 +  password: @", "swordfish"),
        ('{\\"password\\": \\"@\\"}', "hunter2"),
        ("postgres://user:@\x40localhost", "pass123"),
        ("Authorization: Basic @", "dXNlcjpodW50ZXIy"),
        ("mysql -u root -p@ app", "hunter2"),
        ("İ \x1b[31m@\x1b[0m", fake.github_token()),
        ('"first\\n@"', fake.aws_key()),
    ],
    ids=lambda value: value[:20],
)
def test_only_the_value_is_masked(template, value):
    assert mask(template.replace("@", value, 1)) == template.replace("@", MASK, 1)


LAYOUTS = {
    "plain": lambda lines: "\n".join(lines),
    "crlf": lambda lines: "\r\n".join(lines),
    "json": lambda lines: json.dumps({"private_key": "\n".join(lines)}),
    "json twice": lambda lines: json.dumps(json.dumps("\n".join(lines))),
    "literals": lambda lines: " +\n".join(f'    "{line}\\n"' for line in lines),
    "calls": lambda lines: "\n".join(f'pem.append("{line}");' for line in lines),
    "prompt": lambda lines: "\n".join(f"{number} +{line}" for number, line in enumerate(lines, 98)),
    "spaces": lambda lines: " ".join(lines),
    "encrypted": lambda lines: "\n".join([lines[0], "Proc-Type: 4,ENCRYPTED", "", *lines[1:]]),
    "no end": lambda lines: "\n".join(lines[:-1]),
    "no beginning": lambda lines: "\n".join(lines[1:]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(seed=st.integers(0, 9999), size=st.integers(100, 300))
def test_no_line_of_a_private_key_survives(layout, seed, size):
    lines = fake.private_key(seed, size).splitlines()
    text = LAYOUTS[layout](lines) + "\nreturn connect(host)\n"
    masked = mask(text)
    assert [line for line in lines[1:-1] if line in masked] == []
    assert masked.count("\n") == text.count("\n")
    assert masked.endswith("\nreturn connect(host)\n")


def test_a_last_line_that_starts_with_a_plus_is_masked():
    *lines, _, end = fake.private_key().splitlines()
    assert "H4pgw" not in mask(LAYOUTS["calls"]([*lines, "+H4pgw==", end]))


def test_line_prefixes_survive_in_a_key():
    lines = fake.private_key().splitlines()
    masked = mask(LAYOUTS["prompt"](lines)).split("\n")
    assert masked[1:-1] == [f"{number} +{MASK}" for number in range(99, 97 + len(lines))]


@pytest.mark.parametrize("count", [1, 500])
def test_a_value_is_masked_wherever_it_appears(count):
    values = [fake.strong_password(seed) for seed in range(count)]
    text = "".join(f'log("{value}")\npassword = "{value}"\n' for value in values)
    assert mask(text) == f'log("{MASK}")\npassword = "{MASK}"\n' * count


def test_our_own_credentials_are_masked(monkeypatch):
    monkeypatch.setenv("GITHARNESS_API_KEY", "an-unremarkable-value")
    monkeypatch.setenv("OTHER_API_KEY", "short")
    assert mask("refused an-unremarkable-value, short") == f"refused {MASK}, short"


def test_repeated_openings_are_left_alone():
    for piece in ("password=", "-----BEGIN PRIVATE KEY-----", "eyJ", "://a:", "a"):
        assert find_secrets(piece * 20_000, "app.py") == []


FRAGMENTS = [
    *(
        "password",
        "API_KEY",
        "token",
        "=",
        ": ",
        '"',
        "'",
        " ",
        "\n",
        "\r\n",
        "\\",
        "\\n",
        "://u:",
        "@h",
        "&",
    ),
    *("Bearer ", "hunter2", MASK, fake.aws_key(), fake.strong_password(), fake.random_text(40), fake.jwt()),
    *("login(", ",", ")", "<", ">", "name", "value", "12+", ".", "-p ", "kind: Secret\ndata:\n  a: "),
    *fake.private_key(size=100).splitlines(),
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=20).map("".join)


@settings(max_examples=400)
@given(TEXTS)
def test_masking_keeps_lines_and_is_idempotent(text):
    masked = mask(text)
    assert masked.count("\n") == text.count("\n")
    assert masked.count("\r\n") == text.count("\r\n")
    assert mask(masked) == masked
    assert [secret for secret in find_secrets(text, "app.ini") if secret.value in masked] == []


@given(TEXTS, TEXTS, st.sampled_from(list(fake.vendor_tokens().values())))
def test_a_planted_token_never_survives(before, after, token):
    assert token not in mask(f"{before} {token} {after}")


def test_a_token_after_any_terminal_code_is_masked():
    assert mask(f"\x1b[2J{fake.github_token()}") == f"\x1b[2J{MASK}"


@pytest.mark.parametrize("folder", ["6a7a9afbd69c-0", "0f3c91d27be4-0", "a1b2c3d4e5f6-1"])
def test_a_path_through_a_folder_named_by_a_short_hash_stays_readable(folder):
    line = f'File "/home/ann/.cache/githarness/sandboxed-1/{folder}/tree/project/pay.py", line 3'
    assert mask(line) == line
