"""How each file that configures checks is read."""

from posixpath import basename

from githarness.checks.weakened_ci import runners, tasks
from githarness.checks.weakened_ci.facts import Facts
from githarness.checks.weakened_ci.paths import is_configuration
from githarness.git.change import FileVersion

MAX_BYTES = 256 * 1024

_READERS = {
    "Makefile": tasks.read_makefile,
    "makefile": tasks.read_makefile,
    "GNUmakefile": tasks.read_makefile,
    "tox.ini": tasks.read_tox,
    "noxfile.py": tasks.read_noxfile,
    "package.json": tasks.read_package,
}


def read(version: FileVersion | None) -> Facts:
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
