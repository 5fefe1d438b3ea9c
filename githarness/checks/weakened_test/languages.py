"""What each language's runners collect, and what makes them pass a test by."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from githarness.checks.weakened_test.tokens import field, text_of
from githarness.context.syntax import language_of

if TYPE_CHECKING:
    from githarness.checks.weakened_test.outline import Unit

# The grammars' names for the same things.
FUNCTIONS = {"function_definition", "function_declaration", "method_declaration", "function_item"}
CLOSURES = {"lambda", "arrow_function", "function_expression", "func_literal", "closure_expression"}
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


class Language(NamedTuple):
    """Patterns are kept as text, so that only those in use are ever compiled."""

    test_file: str  # paths that the usual runners collect
    is_test: Callable[["Unit"], bool]
    disabling: str  # marks that may keep a test from running or failing
    always: str  # those among them that have no condition
    scope_mark: str = NEVER  # statements that mark the file or suite they stand in
    hides: Callable[["Unit"], bool] = lambda suite: False  # a suite that the runner does not enter
    declaring_call: str = NEVER  # calls that declare a test, a suite or a hook
    inline_tests: str = NEVER  # where tests start inside a source file
    last_name_wins: bool = False


def _python_test(unit: "Unit") -> bool:
    return unit.name.startswith("test") and not unit.marked(r"@[\w.]*(fixture|property)\b")


def _python_hides(suite: "Unit") -> bool:
    bases = text_of(field(suite.node, "superclasses"))
    if "Test" in bases or re.search("Mixin|Base|Abstract", suite.name):
        return False
    if any(child.name == "__init__" for child in suite.children):
        return True
    subclassed = rf"class \w+\([^)]*\b{re.escape(suite.name)}\b"
    return not suite.name.startswith("Test") and not re.search(subclassed, suite.file.text)


def _go_test(unit: "Unit") -> bool:
    if unit.name.startswith("Example"):
        return bool(re.search(r"(?i)// *(unordered )?output:", unit.text))
    runnable = field(unit.node, "receiver") or re.search(r"\*\w*\.?[TF]\s*\)", unit.header)
    return bool(runnable and re.match(r"(Test|Fuzz)(?![a-z])", unit.name))


def _java_test(unit: "Unit") -> bool:
    if unit.marked(r"(private|static)$"):
        return False
    if unit.marked(r"@([\w.]+\.)?(\w*Test|TestFactory|TestTemplate|Property|Theory)\b"):
        return True
    suite = unit.parent
    inherited = suite and (
        suite.marked(r"@Test\b") or ("TestCase" in suite.header and unit.name[:4] == "test")
    )
    return bool(inherited and unit.marked("public$") and not unit.marked("@(Before|After|DataProvider)"))


def _java_hides(suite: "Unit") -> bool:
    if suite.marked("abstract$"):
        return not re.search("Abstract|Base|Contract", suite.name)
    inner = suite.parent and suite.parent.parent
    return bool(inner and not suite.marked(r"@[\w.]*Nested|static$"))


_PYTHON = Language(
    test_file=r"(^|/)(test(?!ing\.)[^/]*|[^/]*_tests?)\.py$",
    is_test=_python_test,
    disabling=r"(?i)\b(skip(if|unless|test|_\w+)?|xfail|expectedFailure|importorskip|nottest)\b|__test__",
    always=r"\b(skip|SkipTest|expectedFailure)\b|(?i:skipif\(\s*(True|1)\b|skipUnless\(\s*False)|__test__",
    scope_mark=r"pytestmark\b|(\w+\.)?__test__ *= *False|(\w+ = )?pytest\.\w*skip\(|raise [\w.]*Skip",
    hides=_python_hides,
    last_name_wins=True,
)
_SCRIPT = Language(
    test_file=r"[._-](test|spec|cy)\.\w+$|(^|/)(__tests__/|test(-[^/]*)?\.\w+$)",
    is_test=lambda unit: False,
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
_GO = Language(
    test_file=r"_test\.go$",
    is_test=_go_test,
    disabling=r"//go:build|// \+build",
    always=r"build.*\b(ignore|never|false|skip|disabled)\b",
    scope_mark=r"//go:build|// \+build",
)
_RUST = Language(
    test_file=r"\.rs$",
    is_test=lambda unit: unit.marked(
        r"#\[(cfg_attr\(.*, *)?(\w+::)*(\w*test|test_case|test_matrix|quickcheck)\b"
    ),
    disabling=r"#!?\[(ignore|cfg_attr\(.*\bignore\b|cfg\((?!test\)))",
    always=r"\[ignore|any\(\)|\b(?i:false|never)\b|not\((test|all\(\))\)",
    scope_mark=r"#!\[cfg",
    inline_tests=r"#\[(cfg\(.*\btest\b.*\]\s*(pub\S* )?mod\b|[\w:]*test\b)|\bmod tests?\b",
)
_JAVA = Language(
    test_file=r"(^|/)(Test\w*|\w*(Tests?|TestCase|IT))\.java$",
    is_test=_java_test,
    disabling=r"@([\w.]+\.)?(Disabled|Ignore|Enabled)|\benabled *= *false|invocationCount *= *0",
    always=r"(Disabled|Ignore)\b|\benabled *= *false",
    hides=_java_hides,
)
_LANGUAGES = {"python": _PYTHON, "go": _GO, "rust": _RUST, "java": _JAVA}
_LANGUAGES |= dict.fromkeys(("javascript", "typescript", "tsx"), _SCRIPT)


def language_for(path: str) -> Language | None:
    return _LANGUAGES.get(language_of(path) or "")
