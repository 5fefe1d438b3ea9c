"""Which tests failed, and how to run only those."""

import json
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from githarness.gates.test_runners import names_javascript_runner, program_name
from githarness.policy.model import Gate
from githarness.workspace.files import is_plain_file

MOST_NAMED = 50
_SCRIPT = r"\S+\.[cm]?[jt]sx?"
_NODE_ID = r"\S+\.\w+(?:::[^\s\[]+(?:\[.*?\])?)?"
# A line that names a failed test. Its groups, joined by dots, are the name.
_NAMING = [
    (runner, re.compile(pattern))
    for runner, pattern in [
        ("pytest", rf"(?:FAILED|ERROR) ({_NODE_ID})(?: - .*)?$"),
        ("heading", r"_+ (?:ERROR at \w+ of )?((?:\w+\.)*test\w*(?:\[.*\])?) _+$"),
        ("unittest", r"(?:FAIL|ERROR): (?=(?P<method>\w+) )\w+ \(([\w.]+?)(?:\.(?P=method))?\)"),
        ("go", r"(?!\s+--- ).*--- FAIL: ([^\s/]+) \([\d.]+s\)$"),
        ("go", r'\{.*"Action":"fail","Package":"([^"]*)","Test":"([^"/]+)"'),
        ("cargo", r"---- (\S+) stdout ----$"),
        ("cargo", r"test (\S+) (?:- should panic )?\.\.\. FAILED$"),
        ("cargo", r" +FAIL \[ *[\d.]+s\] (?:\(.*?\) )?\S+ (\S+)$"),
        ("vitest", rf" FAIL  (?:\|.*?\| +)?({_SCRIPT}(?: > .+)?)(?: \[ {_SCRIPT} \]|(?<!\]))$"),
        ("jest", r"  \u25cf (?!Console$|Test suite failed to run$)(.+)"),
        ("node", r"\s*not ok \d+ - (?!.* # TODO)(.+)"),
        ("node", r"\s*\u2716 (.+) \([\d.]+ms\)$"),
        ("rspec", r"rspec \S+ # (.+)"),
        ("phpunit", r"\d+\) ([\w\\]+::\w+)"),
        ("dotnet", r"  Failed ([\w.]+).* \[.*s\]$"),
        ("ctest", r"\s+\d+ - (.+) \((?:Failed|SEGFAULT|Timeout|Subprocess aborted)\)"),
        ("other", r"(?:\(fail\)|  \u2718 \[fail\]:) (.+?)(?: \[[\d.]+ms\])?$"),
        ("other", r"([A-Z][\w:]*#test\S+?)(?: \[.+\])?:$"),
    ]
]
_FILE_HEADING = re.compile(rf" ?FAIL +(?:\S+ +)?({_SCRIPT})(?: \(.*\))?$")
_JEST_JOINT = " \u203a "
_LONGEST_TITLE = 8  # lines, in mocha's list of failures


class FailedTest(NamedTuple):
    runner: str
    name: str


class FailureReader:
    """Collects the failed tests from the lines of output that it is fed."""

    def __init__(self) -> None:
        self._found: dict[FailedTest, None] = {}
        self._file = ""  # jest names a file once, above its tests
        self._title: list[str] | None = None  # mocha gives each enclosing suite a line

    @property
    def tests(self) -> list[FailedTest]:
        # The headings of pytest's tracebacks lack the file, so they serve only where its summary is off.
        return [test for test in self._found if test.runner != "heading"] or list(self._found)

    def feed(self, line: str) -> bool:
        """Returns whether the line was understood."""
        if self._read_mocha(line):
            return True
        if package := re.match(r"FAIL\t(\S+)\t", line):  # go names a package below its tests
            self._found = {
                FailedTest(
                    runner, f"{package[1]}.{name}" if runner == "go" and "." not in name else name
                ): None
                for runner, name in self._found
            }
        elif heading := _FILE_HEADING.match(line):
            self._file = heading[1].removeprefix("./")
        elif line == "  \u25cf Test suite failed to run" and self._file:
            self._add("jest", self._file)
        else:
            for runner, pattern in _NAMING:
                if match := pattern.match(line):
                    name = ".".join(match.groups()[::-1] if runner == "unittest" else match.groups())
                    self._add(
                        runner,
                        f"{self._file}{_JEST_JOINT}{name}" if runner == "jest" and self._file else name,
                    )
                    return True
            return False
        return True

    def _read_mocha(self, line: str) -> bool:
        if re.fullmatch(r"  \d+ failing", line):
            self._title = []
        elif self._title is not None and (
            part := re.fullmatch(r" {7,}(.+)" if self._title else r"  \d+\) (.+)", line)
        ):
            self._title.append(part[1])
            if line.endswith(":") or len(self._title) == _LONGEST_TITLE:
                self._add("mocha", " ".join(self._title).removesuffix(":"))
                self._title = []
            return True
        return False

    def _add(self, runner: str, name: str) -> None:
        if len(self._found) < 20 * MOST_NAMED:
            self._found[FailedTest(runner, name)] = None


def narrowed(gate: Gate, tests: Sequence[FailedTest], root: Path) -> Gate | None:
    """A gate that runs only these tests, or None if there is no known way to tell its command so."""
    runner, names = tests[0].runner, [test.name for test in tests]
    run, env = _script_of(gate, root), dict(gate.env)
    programs = set(map(program_name, run))
    if any(test.runner != runner for test in tests):
        return None
    if runner == "pytest" and "pytest" in programs:
        env |= {"PYTEST_PLUGINS": "githarness_selection", "SELECTED_TESTS": json.dumps(names)}
    elif runner in ("pytest", "heading") or (runner == "junit" and "pytest" in programs):
        # A script may replace PYTHONPATH and so lose the plugin. Keywords also match longer names.
        words = (re.split(r"[:./]", name.partition("[")[0].removesuffix(".py"))[-1] for name in names)
        env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} -k {shlex.quote(' or '.join(words))}"
    elif runner == "go":
        only = f"-run=^({'|'.join(name.rpartition('.')[2] for name in names)})$"
        if run[1:2] == ["test"] and "go" in programs and "-args" not in run:
            run.append(only)
        else:
            env["GOFLAGS"] = f"{env.get('GOFLAGS', '')} {only}"
    elif runner == "node" and "--test" in run:
        run.insert(run.index("--test") + 1, f"--test-name-pattern=^({_any_of(names)})$")
    elif arguments := _selecting_arguments(runner, names, run, programs):
        run += arguments
    else:
        return None
    return gate.model_copy(update={"run": run, "env": env, "retries": 0})


def _selecting_arguments(runner: str, names: list[str], run: list[str], programs: set[str]) -> list[str]:
    if runner == "unittest" and programs & {"unittest", "manage.py"}:
        return [f"-k*{re.sub(r'(setUp|tearDown)(Class|Module)$', '*', name)}" for name in names]
    if runner == "cargo" and "cargo" in programs:
        return [*([] if "--" in run else ["--"]), "--exact", *names]
    if runner in ("jest", "vitest") and programs & {"jest", "vitest", "react-scripts"}:
        parts = [re.split(f"{_JEST_JOINT}| > ", name) for name in names]
        titles = [" (> )?".join(_any_of([title]) for title in titles) for _, *titles in parts]
        return [f"--testNamePattern=^ ?({'|'.join(titles)})$", *dict.fromkeys(file for file, *_ in parts)]
    if runner == "junit" and programs & {"mvn", "mvnw"}:
        methods = ",".join("#".join(re.split(r"[(\[]", name)[0].rsplit(".", 1)) for name in names)
        return [f"-Dtest={methods}", "-Dsurefire.failIfNoSpecifiedTests=false"]
    if runner == "junit" and programs & {"gradle", "gradlew"}:
        return [part for name in names for part in ("--tests", re.split(r"[(\[]", name)[0])]
    return {
        "mocha": [f"--grep=^({_any_of(names)})$"],
        "rspec": [f"--example={name}" for name in names],
        "phpunit": [f"--filter=/({_any_of(names)})\\b/"],
        "dotnet": ["--filter", "|".join(f"FullyQualifiedName={name}" for name in names)],
        "ctest": ["-R", f"^({_any_of(names)})$"],
    }.get(runner if runner in programs else "", [])


def _script_of(gate: Gate, root: Path) -> list[str]:
    """The gate's command or, for the likes of `npm test`, its script up to the one step that runs tests."""
    manifest = root / gate.cwd / "package.json"
    program, *words = gate.run
    if program_name(program) in ("npm", "pnpm", "yarn") and is_plain_file(manifest):
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            name, *passed = (word for word in words if word not in ("run", "--", "--silent"))
            scripts = json.loads(manifest.read_bytes())["scripts"]
            steps = [f"{program} run {shlex.quote('pre' + name)}"] if f"pre{name}" in scripts else []
            steps += (own := scripts[name].split("&&"))
            (tests,) = filter(names_javascript_runner, own) if own[1:] else own
            if not re.search(r"[;&|<>`$\n]", "".join(own)):
                # The steps before the runner are kept, since they may build what it needs.
                script = " && ".join([*steps[: steps.index(tests)], 'exec env "$@"'])
                passed = passed if tests == own[-1] else []
                return ["sh", "-c", script, "sh", *shlex.split(tests), *passed]
    return list(gate.run)


def _any_of(names: Sequence[str]) -> str:
    """A pattern that JavaScript takes too, which `re.escape` does not give."""
    return "|".join(re.sub(r"[\\^$.*+?()\[\]{}|/]", r"\\\g<0>", name) for name in names)
