"""Which files configure checks."""

import re
from posixpath import basename

_PIPELINE = (
    r"(\.github/(workflows|actions/.+)/[^/]+|\.(gitlab|circleci|azure-pipelines)/(ci/|config|[^/]+(?=\.y)).*"
    r"|\.gitlab-ci|\.travis|\.?azure-pipelines[^/]*|\.pre-commit-config)\.ya?ml|Jenkinsfile[^/]*"
)
_TASK_FILES = {"Makefile", "makefile", "GNUmakefile", "tox.ini", "noxfile.py", "package.json"}
_SETTINGS = (
    r"pytest\.(ini|toml)|setup\.cfg|pyproject\.toml|conftest\.py|\.coveragerc|\.nycrc(\.json)?"
    r"|(jest|vitest|vite)\.config\.\w+|pom\.xml|build\.gradle(\.kts)?|Cargo\.toml"
)
_NOT_OURS = r"(^|/)(node_modules|vendor|third_party|fixtures?|testdata|samples|templates?|fuzz)/"


def is_pipeline(path: str) -> bool:
    return bool(re.fullmatch(_PIPELINE, path))


def is_configuration(path: str) -> bool:
    name = basename(path)
    return is_pipeline(path) or bool(
        (name in _TASK_FILES or re.fullmatch(_SETTINGS, name)) and not re.search(_NOT_OURS, path)
    )
