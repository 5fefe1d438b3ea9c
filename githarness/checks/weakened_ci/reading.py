"""Which files configure checks, and how each is read."""

import re
from posixpath import basename

from githarness.checks.weakened_ci import runners, tasks
from githarness.checks.weakened_ci.facts import Facts
from githarness.git.change import Version

MAX_BYTES = 256 * 1024

_PIPELINE = re.compile(
    r"(\.github/(workflows|actions/.+)/[^/]+|\.(gitlab|circleci|azure-pipelines)/(ci/|config|[^/]+(?=\.y)).*"
    r"|\.gitlab-ci|\.travis|\.?azure-pipelines[^/]*|\.pre-commit-config)\.ya?ml|Jenkinsfile[^/]*"
)
_READERS = {
    "Makefile": tasks.read_makefile,
    "makefile": tasks.read_makefile,
    "GNUmakefile": tasks.read_makefile,
    "tox.ini": tasks.read_tox,
    "noxfile.py": tasks.read_noxfile,
    "package.json": tasks.read_package,
}
_SETTINGS = re.compile(
    r"pytest\.(ini|toml)|setup\.cfg|pyproject\.toml|conftest\.py|\.coveragerc|\.nycrc(\.json)?"
    r"|(jest|vitest|vite)\.config\.\w+|pom\.xml|build\.gradle(\.kts)?|Cargo\.toml"
)
_NOT_OURS = re.compile(r"(^|/)(node_modules|vendor|third_party|fixtures?|testdata|samples|templates?|fuzz)/")


def is_pipeline(path: str) -> bool:
    return bool(_PIPELINE.fullmatch(path))


def is_configuration(path: str) -> bool:
    name = basename(path)
    return is_pipeline(path) or bool(
        (name in _READERS or _SETTINGS.fullmatch(name)) and not _NOT_OURS.search(path)
    )


def read(version: Version | None) -> Facts:
    if version is None or not is_configuration(version.path):
        return Facts()
    if version.size > MAX_BYTES or not version.is_text:
        return Facts(readable=False)
    name, text = basename(version.path), version.text.replace("\r\n", "\n")
    if name.endswith((".yml", ".yaml")):
        from githarness.checks.weakened_ci.pipelines import read_pipeline

        facts = read_pipeline(text)
    elif name.startswith("Jenkinsfile"):
        facts = tasks.read_jenkinsfile(text)
    else:
        facts = _READERS[name](text) if name in _READERS else Facts()
    text = runners.uncommented(text)
    facts.switches += runners.switches_in(name, text)
    facts.floors += runners.floors_in(name, text)
    facts.test_paths = runners.pytest_paths("testpaths", name, text)
    return facts
