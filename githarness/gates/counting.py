"""How many tests really ran, from a runner's output or its JUnit report.

Skipped tests do not count. Nor do pytest's expected failures, which it may not have run.
"""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

from githarness.gates.failures import FailedTest, FailureReader

_LONGEST_LINE = 2000
_N = r"\d{1,9}"
_RAN = re.compile(rf"\b({_N}) (?:tests? )?(?:passed|failed|xpassed|flaky|timed out)\b")
_SOME = r"[1-9]\d{0,8}"
# Within a line that reports a count.
_FAILED = re.compile(
    rf"\b{_SOME} (?:tests? )?(?:fail(?:ed|ing|ures?)?|errors?|timed out)\b"
    rf'|\b(?:fail|[Ff]ailed:|Failures:|Errors:) +{_SOME}|--- FAIL|"Action":"fail"'
)
# Lines that report a failure and no count: unittest, go, node, jest and vitest, Playwright.
_FAILURE_LINE = re.compile(
    rf"FAILED \((?:failures|errors|unexpected)|FAIL\t\S|[#\u2139] cancelled {_SOME}$"
    rf"|\s*Test (?:Suites:|Files) +{_SOME} failed|  {_SOME} failed$"
)
# Lines that list outcomes, as in `3 passed, 1 skipped`.
_SUMMARIES = {
    "pytest": rf"=* ?(?:no tests ran|{_N} [a-z ]+(?:, {_N} [a-z ]+)*) in [\d.]+ ?s(?:econds)?(?: \([\d:]+\))? ?=*$",
    "cargo": r"test result: \w+\. ",
    "nextest": rf"\s*Summary \[.*?\] {_N}(?:/{_N})? tests? run: ",
    "jest": rf"Tests: +(?:{_N} \w+, )*{_N} total",
    "vitest": rf"\s*Tests  +(?:no tests|{_N} .*\({_N}\))",
    "ava, playwright": rf"  {_N} (?:tests? (?:passed|failed)$|passed \([\d.]+\w+\)$)",
}
# Lines whose groups `plus…` add to the count, and whose groups `minus…` take from it.
_SUMS = [
    ("unittest", rf"Ran (?P<plus>{_N}) tests? in [\d.]+s$"),
    ("mocha", rf"\s+(?P<plus>{_N}) (?:passing \(\w+\)|failing)$"),
    ("node", rf"[#\u2139] (?:pass|fail) +(?P<plus>{_N})$"),
    ("bun", rf" +(?P<plus>{_N}) (?:pass|fail)$"),
    ("maven", rf"(?:\[\w+\] )?Tests run: (?P<plus>{_N}), Failures: \d+, Errors: \d+, "
              rf"Skipped: (?P<minus>{_N})(?:, Flakes: \d+)?$"),
    ("gradle", rf"(?P<plus>{_N}) tests? completed(?:, \d+ failed)?(?:, (?P<minus>{_N}) skipped)?$"),
    ("rspec", rf"(?P<plus>{_N}) (?:examples?|specs?), \d+ failures?(?:, (?P<minus>{_N}) pending)?"),
    ("minitest", rf"(?P<plus>{_N}) runs, \d+ assertions, \d+ failures, \d+ errors, (?P<minus>{_N}) skips"),
    ("dotnet", rf"\s*\w+! +- Failed: +(?P<plus>{_N}), Passed: +(?P<plus2>{_N}), Skipped:"),
    ("dotnet", rf"Test summary: total: \d+[,;] failed: (?P<plus>{_N})[,;] succeeded: (?P<plus2>{_N})"),
    ("phpunit", rf"OK \((?P<plus>{_N}) tests?, \d+ assertions?\)"),
    ("phpunit", rf"Tests: (?P<plus>{_N}), Assertions: \d+(?:.*Skipped: (?P<minus>{_N}))?"),
    ("ctest", rf"\d+% tests passed(?:, \d+ tests failed)? out of (?P<plus>{_N})$"),
]  # fmt: skip
# Lines that each stand for this many tests.
_EVENTS = [
    # What a test prints without a final newline comes before go's own words.
    ("go", r"(?!\s+--- ).*--- (?:PASS|FAIL): [^\s/]+ \([\d.]+s\)$", 1),
    ("go", r'\{(?:"Time":"[^"]*",)?"Action":"(?:pass|fail)","Package":"[^"]*","Test":"[^"/]+"', 1),
    ("go", r"--- SKIP: |testing: warning: no tests to run|\? .*\[no test files\]", 0),
    ("ctest", r"\s+\d+ - .* \(Skipped\)", -1),
    # Node reports a file without tests as one test that passed.
    ("node", r"(?:ok \d+ -|\u2714) (?:(?:/|[A-Z]:\\).*|\S*test\S*)\.[cm]?[jt]s(?: \([\d.]+ms\))?$", -1),
    ("unittest", r"NO TESTS RAN$", 0),
]
_UNITTEST_SKIPS = rf"(?:OK|FAILED|NO TESTS RAN) \(.*?skipped=(?P<minus>{_N})"
_RULES = [
    *((runner, re.compile(pattern), None) for runner, pattern in _SUMMARIES.items()),
    *((runner, re.compile(pattern), 0) for runner, pattern in [*_SUMS, ("unittest", _UNITTEST_SKIPS)]),
    *((runner, re.compile(pattern), tests) for runner, pattern, tests in _EVENTS),
]
_ANY_RULE = re.compile("|".join(re.sub(r"\?P<\w+>", "?:", rule.pattern) for _, rule, _ in _RULES))
# What tools that run several commands put before each line.
_PREFIX = re.compile(
    r"\[[^\]]{1,80}\]:? "  # concurrently, npm-run-all, yarn workspaces
    r"|[\w@./-]+ +\| "  # Docker Compose, foreman
    r"|(?:[\d-]{10}[T ]|\w{3} [ \d]\d )?\d\d:\d\d:\d\d[\d.:Z+-]* "  # a time
    r"|#\d+ [\d.]+ "  # docker build
    r"|(?:\u27a4 )?[\w@./:#-]+(?:(?<!:) [\w:-]+)?: "  # pnpm, turbo, lerna, nx, yarn
    r"|[\w@./-]+\t"  # parallel --tag
)
_MOST_PREFIXES = 3
_LARGEST_REPORT = 128 * 2**20


class OutputCounter:
    """Counts tests in the lines of output that it is fed. Several runs in one output add up."""

    def __init__(self) -> None:
        self._ran: Counter[str] = Counter()
        self._failing: set[str] = set()
        self.failures = FailureReader()

    def feed(self, line: str) -> None:
        line = line[:_LONGEST_LINE].rstrip()
        for _ in range(_MOST_PREFIXES + 1):
            is_named, is_counted = self.failures.feed(line), self._count(line)
            if is_named or is_counted or not (prefix := _PREFIX.match(line)):
                return
            line = line[prefix.end() :]

    def _count(self, line: str) -> bool:
        if _FAILURE_LINE.match(line):
            self._failing.add("any")
        if not _ANY_RULE.match(line):
            return False
        for runner, rule, tests in _RULES:
            if match := rule.match(line):
                listed = map(int, _RAN.findall(line))
                self._ran[runner] += sum(listed) if tests is None else tests + _sum(match)
                if _FAILED.search(line):
                    self._failing.add(runner)
                break
        return True

    @property
    def has_failures(self) -> bool:
        return bool(self._failing - ({"cargo"} if "nextest" in self._ran else set()))

    @property
    def tests(self) -> int | None:
        if "nextest" in self._ran:  # it repeats cargo's line for each test that it shows
            del self._ran["cargo"]
        return sum(max(0, ran) for ran in self._ran.values()) if self._ran else None


def _sum(match: re.Match[str]) -> int:
    groups = match.groupdict("0").items()
    return sum(int(number) * (1 if name.startswith("plus") else -1) for name, number in groups)


class JUnitCounts(NamedTuple):
    ran: int
    failed: int
    failures: list[FailedTest]


class BrokenReport(Exception):
    pass


def read_junit(files: Iterable[Path]) -> JUnitCounts:
    reader = _JUnitReader()
    for file in files:
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
        try:
            if file.stat().st_size > _LARGEST_REPORT:
                raise BrokenReport("Its JUnit report is larger than 128 MB.")
            with file.open("rb") as content:
                parser.ParseFile(content)
        except (expat.ExpatError, ValueError, LookupError, OSError) as error:
            raise BrokenReport(f"Its JUnit report cannot be read: {error}.") from None
    return JUnitCounts(reader.ran, len(reader.failures) or int(reader.failure_declared), reader.failures)


class _JUnitReader:
    def __init__(self) -> None:
        self.ran, self._name = 0, ""
        self.failures: list[FailedTest] = []
        self.failure_declared = False  # a suite can fail outside any case
        self._marks: set[str] | None = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "testcase":
            self._name = ".".join(filter(None, map(attributes.get, ("classname", "name"))))
            is_skipped = attributes.get("status") in ("notrun", "disabled", "skipped")
            self._marks = {"skipped"} if is_skipped else set()
        elif self._marks is not None:
            if tag in ("skipped", "failure", "error"):
                self._marks.add(tag)
        elif tag in ("failure", "error") or any(
            attributes.get(key, "").strip("0") for key in ("failures", "errors")
        ):
            self.failure_declared = True

    def end(self, tag: str) -> None:
        if tag == "testcase" and self._marks is not None:
            self.ran += self._marks != {"skipped"}
            if self._marks - {"skipped"}:
                self.failures.append(FailedTest("junit", self._name))
            self._marks = None
