"""What a path says about a file: its language, and whether it is the project's own code."""

import re
from posixpath import basename

from githarness.context.syntax import EXTENSIONS, language_of

_FAMILIES = {"typescript": "javascript", "tsx": "javascript", "cpp": "c"}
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


def family_of(path: str) -> str:
    """Languages of one family can use each other's definitions. Empty for those that are not parsed."""
    language = language_of(path) or ""
    return _FAMILIES.get(language, language)


def extensions_of(family: str) -> list[str]:
    return [
        each for name, all_of in EXTENSIONS.items() if _FAMILIES.get(name, name) == family for each in all_of
    ]


def is_foreign(path: str) -> bool:
    """Vendored, built or generated."""
    return bool(_FOREIGN.search(path))


def is_lock_file(path: str) -> bool:
    return bool(_LOCK_FILE.fullmatch(basename(path)))


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def is_test_or_example(path: str) -> bool:
    return is_test(path) or (bool(_EXAMPLE.search(path)) and "src/main/" not in path)
