"""Settings of test runners and build tools that leave tests out or hide their failure."""

import re
from collections.abc import Iterator

from githarness.checks.weakened_ci.commands import PYTEST_FILTER
from githarness.checks.weakened_ci.facts import Floor, Switch
from githarness.checks.weakened_ci.tasks import numbered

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
_GENERATED = re.compile(r"node_modules|\b(dist|build|venv|vendor|fixtures?|docs?|examples?)\b")
_SUPPORT_MODULE = re.compile(r"(^|/)(?!test_)\w+(?<!_test)\.py$")  # pytest collects no tests from it
_FLOOR = re.compile(r"""(fail[-_]under|<minimum>|\bminimum(?= *= *"?0?\.))[ =:"]{0,4}(\d*\.?\d+)""")
_JAVASCRIPT_FLOOR = re.compile(r"""\b(branches|functions|lines|statements)[ =:"']{1,4}(\d*\.?\d+)""")
_COMMENT = re.compile(r"^[ \t]*(#|//|;).*|<!--(?s:.{0,2000}?)-->", re.MULTILINE)


def uncommented(text: str) -> str:
    return _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)


def switches_in(name: str, text: str) -> Iterator[Switch]:
    for names, pattern, title in _FLAGS:
        for line, match in _matches(names, pattern, name, text):
            group = "at" if "at" in match.re.groupindex else 0
            line += text.count("\n", match.start(), match.start(group))
            yield Switch(title, "".join(match[group].split()).replace("'", '"'), line)
    for names, pattern in _LISTS:
        for line, match in _matches(names, pattern, name, text):
            line += text.count("\n", match.start(), match.start("items"))
            for offset, item in numbered(re.compile(r"""["']([^"'\n]+)["']"""), match["items"]):
                if not _GENERATED.search(item[1]) and not _SUPPORT_MODULE.search(item[1]):
                    yield Switch(_LEFT_OUT, item[1], line + offset - 1)
    for number, value in _pytest_option("addopts", name, text):
        for option in PYTEST_FILTER.finditer(re.sub(r"""["'], *(?=["'])""", " ", value)):
            if not _GENERATED.search(option[2]) and not _SUPPORT_MODULE.search(option[2]):
                yield Switch(_LEFT_OUT, option[1] + option[2].strip("\"'\\"), number)
        if re.search(r"--(collect-only|co)(?![\w-])", value):
            yield Switch(_SKIPPED, "--collect-only", number)
    for path, number in pytest_paths("norecursedirs", name, text).items():
        if "test" in path and not _GENERATED.search(path):
            yield Switch(_LEFT_OUT, path, number)


def floors_in(name: str, text: str) -> Iterator[Floor]:
    is_javascript = re.fullmatch(rf"{_JAVASCRIPT}|\.nycrc.*", name)
    for line, match in numbered(_JAVASCRIPT_FLOOR if is_javascript else _FLOOR, text):
        yield Floor(match[1].replace("-", "_"), float(match[2]), line)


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
