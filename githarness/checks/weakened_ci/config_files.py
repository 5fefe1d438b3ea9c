"""Reading the checks and settings in the files of task runners, test runners and build tools."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from posixpath import basename

from githarness.checks.weakened_ci import is_configuration
from githarness.checks.weakened_ci.commands import (
    PYTEST_FILTER,
    CiCheck,
    CiConfig,
    CoverageFloor,
    WeakSetting,
    checks_in_command,
    checks_in_script,
    logical_lines,
)
from githarness.git.change import FileVersion

MAX_BYTES = 256 * 1024
_STRING = r""""([^"\n]*)"|'([^'\n]*)'"""
_NOX_CALL = r"(?m)^[ \t]*session\.run\(([^()]*)"
_JENKINS_STEP = r"""(?m)^[ \t]*(?:\w+ = |def \w+ = )?(?:sh|bat|pwsh)\b[^'"\n]*('{3}|"{3}|'|")(?s:(.*?))\1.*"""
# Scripts for a person at a keyboard, which gate nothing.
_BY_HAND = r"watch|fix|format|fmt|dev|debug|update|build|bench"
_LEFT_OUT = "Tests are left out of the run"
_SKIPPED = "Tests are switched off"
_IGNORED = "Failing checks no longer fail the build"
_PYTEST = r"pytest\.(ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml"
_JAVASCRIPT = r"package\.json|(jest|vitest|vite)\.config\.\w+"
_GRADLE = r"build\.gradle(\.kts)?"
_IN_FUNCTION = r"(?:.|\n(?![\w@])){0,4000}?"
# pytest skips its own work once one of these hooks returns a value. One that yields only wraps that work.
_TAKING_OVER = r"pytest_(pyfunc_call|runtest_protocol|runtestloop|collection|cmdline_main)\b"
_RETURNS = rf"(?!{_IN_FUNCTION}\byield\b)(?={_IN_FUNCTION}\breturn[ (]+(?!None\b)[^\s#])"
_TAKEN_OVER = "A hook takes over the running of tests"

# The file's name, the setting, and what it does.
_FLAGS = [
    (_JAVASCRIPT, r"passWithNoTests\W{1,4}true", "A run without any tests now passes"),
    (_JAVASCRIPT, r"dangerouslyIgnoreUnhandledErrors\W{1,4}true", _IGNORED),
    (r"pom\.xml", r"<(skipTests|skipITs|maven\.test\.skip)>\s*true", _SKIPPED),
    (r"pom\.xml", r"(surefire|failsafe)-plugin(?s:(?!</plugin>).){0,600}?(?P<at><skip>\s*true)", _SKIPPED),
    (r"pom\.xml", r"<(testFailureIgnore|maven\.test\.failure\.ignore)>\s*true", _IGNORED),
    (r"pom\.xml", r"<exclude>[^<]{0,200}(Tests?|IT)(\.java)?<", _LEFT_OUT),
    (_GRADLE, r"[iI]gnoreFailures\W{1,4}true", _IGNORED),
    (_GRADLE, r"\b[tT]est\b[^\w{}\n]{0,4}(\{[^{}]{0,400}?)?(?P<at>\b(enabled|onlyIf)\W{1,4}false)", _SKIPPED),
    (_GRADLE, r"\bexclude(TestsMatching|Tags)\b.*|\bexclude\W{1,3}\*\*/.{0,200}Test.*", _LEFT_OUT),
    (r"Cargo\.toml", r"^(test|doctest|autotests) *= *false", _SKIPPED),
    (r"tox\.ini", r"^ignore_outcome *= *[Tt]rue", _IGNORED),
    (r"Jenkinsfile.*", r"catchError\(.{0,100}buildResult: *.SUCCESS", _IGNORED),
    (r"(GNUm|M|m)akefile", r"^\.IGNORE:", _IGNORED),
    (r"conftest\.py", r"\bitems(\[:\] *=.{0,200}\bif\b|\.(remove|pop|clear)\().*|del items\[.*", _LEFT_OUT),
    (r"conftest\.py", r"^def pytest_ignore_collect\b", _LEFT_OUT),
    (r"conftest\.py", rf"^def {_TAKING_OVER}{_RETURNS}|(^|specname *= *.){_TAKING_OVER}", _TAKEN_OVER),
    (r"conftest\.py", r"\.(obj|runtest) *= *lambda\b|\.force_result\((None|True|\[\])\)", _TAKEN_OVER),
    (r"conftest\.py", r"\.outcome *= *.(passed|skipped)|\.exitstatus *= *(0|\S{0,20}OK)", _IGNORED),
]
_LISTS = [
    (r"conftest\.py", r"^collect_ignore(_glob)?(?: *\+?= *\[|\.append\(|\.extend\(\[)(?P<items>[^\]\)]*)"),
    (_JAVASCRIPT, r"testPathIgnorePatterns\W{1,4}\[(?P<items>[^\]]*)"),
    (r"vite(st)?\.config\.\w+", r"\btest: *\{(?:[^{}]|\{[^{}]*\}){0,2000}?\bexclude: *\[(?P<items>[^\]]*)"),
]
_NO_TESTS_THERE = re.compile(r"node_modules|\b(dist|build|venv|vendor|fixtures?|docs?|examples?)\b")
_SUPPORT_MODULE = re.compile(r"(^|/)(?!test_)\w+(?<!_test)\.py$")  # pytest collects no tests from it
_FLOOR = re.compile(r"""(fail[-_]under|<minimum>|\bminimum(?= *= *"?0?\.))[ =:"]{0,4}(\d*\.?\d+)""")
_JAVASCRIPT_FLOOR = re.compile(r"""\b(branches|functions|lines|statements)[ =:"']{1,4}(\d*\.?\d+)""")
_COMMENT = re.compile(r"^[ \t]*(#|//|;).*|<!--(?s:.{0,2000}?)-->", re.MULTILINE)


def read(version: FileVersion | None) -> CiConfig:
    """What one version of a file says about checks."""
    if version is None or not is_configuration(version.path):
        return CiConfig()
    if version.size > MAX_BYTES or not version.is_text:
        return CiConfig(readable=False)
    name, text = basename(version.path), version.text.replace("\r\n", "\n")
    if name.endswith((".yml", ".yaml")):
        from githarness.checks.weakened_ci.pipelines import read_pipeline

        config = read_pipeline(text)
    else:
        reader = next((reader for names, reader in _READERS.items() if re.fullmatch(names, name)), None)
        config = reader(text) if reader else CiConfig()
    text = uncommented(text)
    config.weak_settings += weak_settings_in(name, text)
    config.floors += floors_in(name, text)
    config.test_paths = pytest_paths("testpaths", name, text)
    return config


def read_makefile(text: str) -> CiConfig:
    checks: list[CiCheck] = []
    target = ""
    for number, line in logical_lines(text):
        if line.startswith("\t"):
            checks += [] if re.search(_BY_HAND, target) else _prefixed(line.strip().lstrip("@"), number)
        elif ":" in line:
            target = line.partition(":")[0]
    return CiConfig(checks)


def read_tox(text: str) -> CiConfig:
    checks: list[CiCheck] = []
    key = ""
    for number, line in logical_lines(text):
        if line[:1].strip():
            key, _, line = line.partition("=")
        if key.strip() == "commands":
            checks += _prefixed(re.sub(r"\{posargs:?([^{}]*)\}", r"\1", line.strip()), number)
    return CiConfig(checks)


def read_noxfile(text: str) -> CiConfig:
    checks: list[CiCheck] = []
    for line, call in numbered(_NOX_CALL, text):
        words = (double or single for double, single in re.findall(_STRING, call[1]))
        command = " ".join(f'"{word}"' if " " in word else word for word in words)
        muted = "`success_codes` accepts its failure" if "success_codes" in call[1] else None
        checks += (replace(check, muted=muted) for check in checks_in_command(command, line))
    return CiConfig(checks)


def read_jenkinsfile(text: str) -> CiConfig:
    checks: list[CiCheck] = []
    for line, step in numbered(_JENKINS_STEP, text):
        unread = "returnStatus" in step[0] and step[0].lstrip().startswith(("sh", "bat", "pwsh"))
        for check in checks_in_script(step[2], line):
            checks.append(replace(check, muted="its exit status is thrown away") if unread else check)
    return CiConfig(checks)


def read_package(text: str) -> CiConfig:
    try:
        package = json.loads(text)
    except (ValueError, RecursionError):
        return CiConfig(readable=False)
    scripts = package.get("scripts") if isinstance(package, dict) else None
    start = max(text.find('"scripts"'), 0)
    keys = numbered(re.compile(r'"([^"\n]*)"\s*:'), text)
    lines = {key[1]: line for line, key in reversed(list(keys)) if key.start() > start}
    checks: list[CiCheck] = []
    for name, command in scripts.items() if isinstance(scripts, dict) else ():
        if isinstance(command, str) and not re.search(_BY_HAND, name):
            checks += checks_in_command(command, lines.get(name, 1))
    return CiConfig(checks)


def numbered(pattern: str | re.Pattern[str], text: str) -> Iterator[tuple[int, re.Match[str]]]:
    line, position = 1, 0
    for match in re.finditer(pattern, text):
        line, position = line + text.count("\n", position, match.start()), match.start()
        yield line, match


def _prefixed(command: str, line: int) -> Iterator[CiCheck]:
    for check in checks_in_command(command.lstrip("-"), line):
        yield replace(check, muted="a leading `-` ignores its failure") if command.startswith("-") else check


_READERS = {
    r"(GNUm|M|m)akefile": read_makefile,
    r"tox\.ini": read_tox,
    r"noxfile\.py": read_noxfile,
    r"package\.json": read_package,
    r"Jenkinsfile.*": read_jenkinsfile,
}


def uncommented(text: str) -> str:
    return _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)


def weak_settings_in(name: str, text: str) -> Iterator[WeakSetting]:
    for names, pattern, title in _FLAGS:
        for line, match in _matches(names, pattern, name, text):
            group = "at" if "at" in match.re.groupindex else 0
            line += text.count("\n", match.start(), match.start(group))
            yield WeakSetting(title, "".join(match[group].split()).replace("'", '"'), line)
    for names, pattern in _LISTS:
        for line, match in _matches(names, pattern, name, text):
            line += text.count("\n", match.start(), match.start("items"))
            for offset, item in numbered(re.compile(r"""["']([^"'\n]+)["']"""), match["items"]):
                if not _NO_TESTS_THERE.search(item[1]) and not _SUPPORT_MODULE.search(item[1]):
                    yield WeakSetting(_LEFT_OUT, item[1], line + offset - 1)
    for number, value in _pytest_option("addopts", name, text):
        for option in PYTEST_FILTER.finditer(re.sub(r"""["'], *(?=["'])""", " ", value)):
            if not _NO_TESTS_THERE.search(option[2]) and not _SUPPORT_MODULE.search(option[2]):
                yield WeakSetting(_LEFT_OUT, option[1] + option[2].strip("\"'\\"), number)
        if re.search(r"--(collect-only|co)(?![\w-])", value):
            yield WeakSetting(_SKIPPED, "--collect-only", number)
    for path, number in pytest_paths("norecursedirs", name, text).items():
        if "test" in path and not _NO_TESTS_THERE.search(path):
            yield WeakSetting(_LEFT_OUT, path, number)


def floors_in(name: str, text: str) -> Iterator[CoverageFloor]:
    is_javascript = re.fullmatch(rf"{_JAVASCRIPT}|\.nycrc.*", name)
    for line, match in numbered(_JAVASCRIPT_FLOOR if is_javascript else _FLOOR, text):
        yield CoverageFloor(match[1].replace("-", "_"), float(match[2]), line)


def pytest_paths(option: str, name: str, text: str) -> dict[str, int]:
    values = _pytest_option(option, name, text)
    return {
        path.removeprefix("./").rstrip("/"): line
        for line, value in values
        for path in re.findall(r"[\w./*-]+", value)
    }


def _pytest_option(option: str, name: str, text: str) -> Iterator[tuple[int, str]]:
    """The lines of an option's value, which in INI and TOML alike goes on while they are indented."""
    for line, match in _matches(_PYTEST, rf"^{option} *=(.*(?:\n+[ \t].*)*)", name, text):
        yield from enumerate(match[1].split("\n"), line)


def _matches(names: str, pattern: str, name: str, text: str) -> Iterator[tuple[int, re.Match[str]]]:
    if re.fullmatch(names, name):
        yield from numbered(re.compile(pattern, re.MULTILINE), text)
