"""What kind of file a path is. No other module decides this."""

import re
from posixpath import basename
from typing import TYPE_CHECKING

from githarness.text import pattern

if TYPE_CHECKING:
    pass

_FOREIGN = re.compile(
    r"(^|/)(_?vendor(ed)?|third[_-]?party|node_modules|bower_components|site-packages|dist|_*generated_*)/"
    r"|[.-](min|bundle|generated|pb|pb\.gw)\.\w+$|_pb2(_grpc)?\.pyi?$"
)
_LOCK_FILE = re.compile(
    r".*\.(lock|lockb|lockfile)|.*[-.]lock\.(json|ya?ml|hcl)|npm-shrinkwrap\.json|go\.(work\.)?sum"
    r"|Package\.resolved|pylock(\..+)?\.toml"
)
_TEST = re.compile(
    r"(^|/)(\w+[_-])?(tests?|specs?|__tests?__|e2e|testdata|fixtures)/"
    r"|(^|/)(test_[^/]*|conftest\.py|tests?\.\w+)$|[._-](test|spec|unittest)\.\w+$|Tests?\.java$"
)
_EXAMPLE = re.compile(r"(^|/)(\w+[_-])?(examples?|samples?|docs?|benche?s|benchmarks?)/")
_PROSE = (".md", ".mdx", ".rst", ".adoc", "CHANGES", "CHANGELOG", "README", "LICENSE", "NEWS", "AUTHORS")
_SOURCE = (
    r"\.(?:pyi?|[cm]?[jt]sx?|go|rs|java|kts?|scala|rb|php|cs|swift|c|cc|cpp|h|hpp|m|dart|exs?|lua"
    r"|vue|svelte)\Z"
)
_SECRET_NAME = (
    r"\.env.*|.*\.env|id_(?:rsa|dsa|ecdsa|ed25519)(?!.*\.pub\Z).*|ssh_host_\w+_key|_netrc|(?:.*\.)?kubeconfig(?:\.ya?ml)?"
    r"|\.(?:netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|dockercfg|s3cfg|boto|vault-token|my\.cnf|dev\.vars)"
    r"|.*\.(?:pem|key|p8|p12|pfx|pkcs12|jks|keystore|ppk|kdbx|keytab|ovpn|tfvars(?:\.json)?|tfstate(?:\..*)?)"
    r"|(?:.*[._-])?(?:credentials|secrets)\.(?:json|ya?ml|toml|ini|xml|csv|properties|cfg|conf|txt)|\.?credentials"
    r"|\.secrets?|(?:client_secret|service[-_]?account).*\.json"
)
_SECRET_PATH = r"(?:\A|/)(?:\.kube/config|\.docker/config\.json|\.aws/config|\.config/gh/hosts\.yml)\Z"
_SAMPLE_WORD = (
    r"(?:\A|[/._-])(?:tests?|testing|test(?:data|certs?|keys?|utils?|suite|cases?)|unittests?|conftest|specs?|e2e"
    r"|fixtures?|mocks?|examples?|samples?|demos?|dummy(?:server)?|snapshots?|cassettes)(?:\Z|[/._-])"
)


def is_vendored_or_built(path: str) -> bool:
    """Vendored, built or generated."""
    return bool(_FOREIGN.search(path))


def is_lock_file(path: str) -> bool:
    return bool(_LOCK_FILE.fullmatch(basename(path)))


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def is_test_or_example(path: str) -> bool:
    return is_test(path) or (bool(_EXAMPLE.search(path)) and "src/main/" not in path)


def is_prose(path: str) -> bool:
    return path.endswith(_PROSE)


def is_secret_file(path: str) -> bool:
    """Whether the file exists to hold credentials, and so is never sent to a model."""
    lowered = path.replace("\\", "/").lower()
    name = lowered.rpartition("/")[2]
    if is_source_code(name) and not name.startswith(".env"):
        return False
    return bool(pattern(_SECRET_NAME).fullmatch(name) or pattern(_SECRET_PATH).search(lowered))


def is_source_code(path: str) -> bool:
    return bool(pattern(_SOURCE).search(path.lower()))


def is_sample(path: str) -> bool:
    """Tests, fixtures and examples, where projects keep keys made for the purpose."""
    # Java packages such as com/example/demo hold production code.
    path = pattern(r"(?:\A|/)src/main/.*/").sub("/", path)
    return bool(
        pattern(_SAMPLE_WORD).search(path.lower()) or pattern(r"[a-z.](?:Tests?|Spec)[./]").search(path)
    )
