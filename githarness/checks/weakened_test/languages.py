"""Which files and functions each language's test runners collect, and what makes them skip a test."""

import re
from collections.abc import Callable
from posixpath import basename, dirname, join, splitext
from typing import TYPE_CHECKING, NamedTuple

from githarness.context.syntax import language_of
from githarness.file_kinds import is_fixture, is_test, is_vendored
from githarness.git.change import Change, FileVersion
from githarness.languages.nodes import field
from githarness.languages.nodes import text as text_of

if TYPE_CHECKING:
    from githarness.checks.weakened_test.outline import TestItem

# The grammars' names for the same things.
FUNCTIONS = {"function_definition", "function_declaration", "method_declaration", "function_item"}
CLOSURES = {"lambda", "arrow_function", "function_expression", "func_literal", "closure_expression"}
# Runners skip these paths, or by convention look for no tests there.
_UNCOLLECTED = (
    r"(^|/)(\.\w+|_(?!_tests__|tests?/)\w+|testdata|node_modules|src/main|\w*(disabled|skipped|quarantine)\w*"
    r"|archived?|attic|old|backup|broken)/|(^|/)[._][^/]*\.go$"
)
_PLATFORM = r"_(windows|darwin|plan9|js|wasm|aix|solaris|\w+bsd|android|ios|s390x|mips)_test\.go$"
_DEFINITION = (
    r"(?m)\b(?:def|class|fn|struct|enum|trait|type|interface|record|function\*?|func(?: \([^)\n]*\))?|mod"
    r"|export (?:const|let)|pub (?:const|static)) +(\w+)"
    r"|^[ \t]*(?:(?:public|protected|static|async|final) +)+(?:[\w<>\[\],.?]+ +){0,4}(\w+) *\("
    r"|^[ \t]*(\w+)\([^()\n]*\)(?:: [^{\n]+)? \{|^(?:const |exports\.)?(\w+) *="
)
CLOSURES |= {"lambda_expression", "async_block"}
SUITES = {"class_definition", "class_declaration", "mod_item"}
BINDINGS = {"assignment", "variable_declarator", "var_spec", "const_spec", "const_item", "static_item"}
BINDINGS |= {"short_var_declaration", "let_declaration", "assignment_statement", "assignment_expression"}
CALLS = {"call", "call_expression", "method_invocation", "macro_invocation"}
BLOCKS = {"block", "statement_block", "statement_list"}
BRANCHES = {"if_statement", "if_expression", "elif_clause"}
LOOPS = {"for_statement", "for_in_statement", "enhanced_for_statement", "for_expression"}
LOOPS |= {"while_statement", "while_expression"}
TRIES = {"try_statement", "try_with_resources_statement"}
HANDLERS = {"except_clause", "catch_clause"}
MARKS = {"decorator", "attribute_item"}

NEVER = "(?!)"


class TestConventions(NamedTuple):
    """Patterns are kept as text, so that only those in use are ever compiled."""

    test_file: str  # paths that the usual runners collect
    is_test: Callable[["TestItem"], bool]
    disabling: str  # marks that may keep a test from running or failing
    always: str  # those among them that have no condition
    scope_mark: str = NEVER  # statements that mark the file or suite they stand in
    hides: Callable[["TestItem"], bool] = lambda suite: False  # a suite that the runner does not enter
    declaring_call: str = NEVER  # calls that declare a test, a suite or a hook
    inline_tests: str = NEVER  # where tests start inside a source file
    last_name_wins: bool = False


def _python_test(item: "TestItem") -> bool:
    return item.name.startswith("test") and not item.marked(r"@[\w.]*(fixture|property)\b")


def _python_hides(suite: "TestItem") -> bool:
    bases = text_of(field(suite.node, "superclasses"))
    if "Test" in bases or re.search("Mixin|Base|Abstract", suite.name):
        return False
    if any(child.name == "__init__" for child in suite.children):
        return True
    subclassed = rf"class \w+\([^)]*\b{re.escape(suite.name)}\b"
    return not suite.name.startswith("Test") and not re.search(subclassed, suite.file.text)


def _go_test(item: "TestItem") -> bool:
    if item.name.startswith("Example"):
        return bool(re.search(r"(?i)// *(unordered )?output:", item.text))
    runnable = field(item.node, "receiver") or re.search(r"\*\w*\.?[TF]\s*\)", item.header)
    return bool(runnable and re.match(r"(Test|Fuzz)(?![a-z])", item.name))


def _java_test(item: "TestItem") -> bool:
    if item.marked(r"(private|static)$"):
        return False
    if item.marked(r"@([\w.]+\.)?(\w*Test|TestFactory|TestTemplate|Property|Theory)\b"):
        return True
    suite = item.parent
    inherited = suite and (
        suite.marked(r"@Test\b") or ("TestCase" in suite.header and item.name[:4] == "test")
    )
    return bool(inherited and item.marked("public$") and not item.marked("@(Before|After|DataProvider)"))


def _java_hides(suite: "TestItem") -> bool:
    if suite.marked("abstract$"):
        return not re.search("Abstract|Base|Contract", suite.name)
    inner = suite.parent and suite.parent.parent
    return bool(inner and not suite.marked(r"@[\w.]*Nested|static$"))


_PYTHON = TestConventions(
    test_file=r"(^|/)(test(?!ing\.)[^/]*|[^/]*_tests?)\.py$",
    is_test=_python_test,
    disabling=r"(?i)\b(skip(if|unless|test|_\w+)?|xfail|expectedFailure|importorskip|nottest)\b|__test__",
    always=r"\b(skip|SkipTest|expectedFailure)\b|(?i:skipif\(\s*(True|1)\b|skipUnless\(\s*False)|__test__",
    scope_mark=r"pytestmark\b|(\w+\.)?__test__ *= *False|(\w+ = )?pytest\.\w*skip\(|raise [\w.]*Skip",
    hides=_python_hides,
    last_name_wins=True,
)
_SCRIPT = TestConventions(
    test_file=r"[._-](test|spec|cy)\.\w+$|(^|/)(__tests__/|test(-[^/]*)?\.\w+$)",
    is_test=lambda item: False,
    disabling=(
        r"^x|^[\w.]*\.(skip|todo|skipIf|runIf|fails|failing|fixme|fail)\b|^\(|^return"
        r"|^\{.*\b(skip|todo|fails|expectFailure)\b(?!: *false)"
    ),
    always=r"^x|\.(skip|todo)\b(?! *[:)])|skipIf\(true|runIf\(false|(skip|todo): *(true|['\"])|^return",
    scope_mark=r"return;?$|(this|test)\.(skip|fixme)\((\)|true)",
    declaring_call=(
        r"(?:QUnit\.|Deno\.|t\.)?[xf]?(?:(?P<suite>(?:test\.)?describe|context|suite|module)"
        r"|(?P<hook>(?:test\.)?(?:before|after)(?:Each|All)?)|it|test|specify|(?<=QUnit\.)(?:skip|todo|only))"
        r"(?:\s*\.\w+\s*(?:[(`<][\s\S]*)?)*$|\(.*\b(?:(?P<chosen>describe)|it|test)\.skip\b.*\)$"
    ),
)
_GO = TestConventions(
    test_file=r"_test\.go$",
    is_test=_go_test,
    disabling=r"//go:build|// \+build",
    always=r"build.*\b(ignore|never|false|skip|disabled)\b",
    scope_mark=r"//go:build|// \+build",
)
_RUST = TestConventions(
    test_file=r"\.rs$",
    is_test=lambda item: item.marked(
        r"#\[(cfg_attr\(.*, *)?(\w+::)*(\w*test|test_case|test_matrix|quickcheck)\b"
    ),
    disabling=r"#!?\[(ignore|cfg_attr\(.*\bignore\b|cfg\((?!test\)))",
    always=r"\[ignore|any\(\)|\b(?i:false|never)\b|not\((test|all\(\))\)",
    scope_mark=r"#!\[cfg",
    inline_tests=r"#\[(cfg\(.*\btest\b.*\]\s*(pub\S* )?mod\b|[\w:]*test\b)|\bmod tests?\b",
)
_JAVA = TestConventions(
    test_file=r"(^|/)(Test\w*|\w*(Tests?|TestCase|IT))\.java$",
    is_test=_java_test,
    disabling=r"@([\w.]+\.)?(Disabled|Ignore|Enabled)|\benabled *= *false|invocationCount *= *0",
    always=r"(Disabled|Ignore)\b|\benabled *= *false",
    hides=_java_hides,
)
_LANGUAGES = {"python": _PYTHON, "go": _GO, "rust": _RUST, "java": _JAVA}
_LANGUAGES |= dict.fromkeys(("javascript", "typescript", "tsx"), _SCRIPT)


def conventions_for(path: str) -> TestConventions | None:
    return _LANGUAGES.get(language_of(path) or "")


def is_test_file(path: str) -> bool:
    """Whether the whole file is test code. Rust keeps tests in source files too, so its names prove nothing."""
    language = conventions_for(path)
    return is_test(path) or bool(language and language is not _RUST and re.search(language.test_file, path))


def holds_tests(version: FileVersion | None) -> bool:
    language = version and conventions_for(version.path)
    if not version or not language or is_fixture(version.path) or is_vendored(version.path):
        return False
    return is_test_file(version.path) or (
        language is _RUST and bool(re.search(language.inline_tests, version.text))
    )


def is_out_of_reach(change: Change, old: str, new: str) -> bool:
    """Whether a runner that found tests at one path would miss them at the other."""
    language = conventions_for(old)
    if old == new or not language:
        return False
    if re.search(language.test_file, old) and not re.search(language.test_file, new):
        return True
    if any(re.search(pattern, new) and not re.search(pattern, old) for pattern in (_UNCOLLECTED, _PLATFORM)):
        return True
    stem, extension = splitext(basename(new))
    if extension == ".rs":
        is_root = basename(dirname(new)) == "tests" or stem in ("main", "lib", "mod")
        return not is_root and not _is_declared(change, new, stem)
    if extension == ".go" or not is_test(f"{dirname(old)}/") or is_test(f"{dirname(new)}/"):
        return False
    subject = re.sub(r"^test_|[._](test|spec)$", "", stem)
    return not change.version_in(change.head, join(dirname(new), subject + extension))


def _is_declared(change: Change, path: str, module: str) -> bool:
    declaration = re.compile(rf"\bmod {re.escape(module)};|{re.escape(module)}\.rs\"")
    folder = dirname(path)
    parents = (f"{folder}.rs", *(join(folder, name) for name in ("mod.rs", "lib.rs", "main.rs")))
    versions = (change.version_in(change.head, candidate) for candidate in (path, *parents))
    found = [version for version in versions if version]
    existed = change.version_in(change.base, path)
    return bool(existed) or any(declaration.search(version.text) for version in found)


def defined_names(text: str) -> list[str]:
    return [match[match.lastindex or 0] for match in re.finditer(_DEFINITION, text)]
