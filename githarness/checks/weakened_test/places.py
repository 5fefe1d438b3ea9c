"""Which files hold tests, and which changes to them are worth parsing. Nothing here needs a syntax tree."""

import re
from collections import Counter
from collections.abc import Sequence
from posixpath import basename, dirname, join, splitext

from githarness.checks.weakened_test.languages import language_for
from githarness.checks.weakened_test.tokens import WORD
from githarness.git.change import Change, FileChange, FileVersion
from githarness.text import split_lines

_TEST_FOLDER = r"(^|/)(\w+[_-])?(tests?|specs?|__tests__|e2e|testing|test_?utils?|test[A-Z]\w*)/(?!src/)"
_SUPPORT = r"(?i)(^|/)(conftest|test[_-]?(util|helper)s?)\.\w+$"
_PARKED = (
    r"(^|/)(\.\w+|_(?!_tests__|tests?/)\w+|testdata|node_modules|src/main|\w*(disabled|skipped|quarantine)\w*"
    r"|archived?|attic|old|backup|broken)/|(^|/)[._][^/]*\.go$"
)
_FIXTURES = r"(^|/)(testdata|fixtures|__fixtures__|node_modules|vendor)/"
_PLATFORM = r"_(windows|darwin|plan9|js|wasm|aix|solaris|\w+bsd|android|ios|s390x|mips)_test\.go$"
# What a new line needs in order to change the meaning of the lines around it.
_RISKY = (
    r"(?im)skip|only|ignore|abled|xfail|expected|assum|todo|panic|recover|suppress|raises|throws|__test__|build"
    r"|cfg|fixture|exit|timeout|spawn|TestMain|__init__|/\*|\"\"\"|'''|\b(x?describe|if|while|for|try|catch|class"
    r"|return|continue|break|del|go|done)\b|\|\||\bor\b|^\s*[\w.]+ :?= [\w.]+;?$|^\s*[@#].*\n(?!\s*[^@#\s])"
    r"|^\s*def (?!test)|^\s*(const|let) \w+ = (async )?\(|^\s*(assert|expect)[\w.]* = "
)
_DEFINITION = (
    r"(?m)\b(?:def|class|fn|struct|enum|trait|type|interface|record|function\*?|func(?: \([^)\n]*\))?|mod"
    r"|export (?:const|let)|pub (?:const|static)) +(\w+)"
    r"|^[ \t]*(?:(?:public|protected|static|async|final) +)+(?:[\w<>\[\],.?]+ +){0,4}(\w+) *\("
    r"|^[ \t]*(\w+)\([^()\n]*\)(?:: [^{\n]+)? \{|^(?:const |exports\.)?(\w+) *="
)


def is_test_file(path: str) -> bool:
    """Whether all of it is tests and their support."""
    language = language_for(path)
    named = language and not path.endswith(".rs") and re.search(language.test_file, path)
    return bool(
        named or re.search(_TEST_FOLDER, path) or re.search(_SUPPORT, path) or path.endswith("tests.rs")
    )


def holds_tests(version: FileVersion | None) -> bool:
    language = version and language_for(version.path)
    if not version or not language or re.search(_FIXTURES, version.path):
        return False
    return is_test_file(version.path) or (
        version.path.endswith(".rs") and bool(re.search(language.inline_tests, version.text))
    )


def may_weaken(file: FileChange) -> bool:
    if not file.old:
        return file.path.endswith("_test.go") and "func TestMain(" in file.latest.text
    if not holds_tests(file.old):
        return False
    if not file.new or file.old.path != file.new.path or any(edit.old for edit in file.edits):
        return True
    lines = split_lines(file.new.text)
    added = ["\n".join(lines[edit.new.start - 1 : edit.new.stop - 1]) + "\n" for edit in file.edits]
    if any(re.search(_RISKY, block) for block in added):
        return True
    defined = Counter(_definitions(file.new.text))
    return any(defined[name] > 1 for block in added for name in _definitions(block))


def is_out_of_reach(change: Change, old: str, new: str) -> bool:
    """Whether a runner that found tests at one path would miss them at the other."""
    language = language_for(old)
    if old == new or not language:
        return False
    if re.search(language.test_file, old) and not re.search(language.test_file, new):
        return True
    if any(re.search(pattern, new) and not re.search(pattern, old) for pattern in (_PARKED, _PLATFORM)):
        return True
    stem, extension = splitext(basename(new))
    if extension == ".rs":
        is_root = basename(dirname(new)) == "tests" or stem in ("main", "lib", "mod")
        return not is_root and not _is_declared(change, new, stem)
    if extension == ".go" or not re.search(_TEST_FOLDER, old) or re.search(_TEST_FOLDER, new):
        return False
    subject = re.sub(r"^test_|[._](test|spec)$", "", stem)
    return not change.version_in(change.head, join(dirname(new), subject + extension))


def _is_declared(change: Change, path: str, module: str) -> bool:
    declaration = re.compile(rf"\bmod {re.escape(module)};|{re.escape(module)}\.rs\"")
    folder = dirname(path)
    parents = (f"{folder}.rs", *(join(folder, name) for name in ("mod.rs", "lib.rs", "main.rs")))
    versions = (change.version_in(change.head, each) for each in (path, *parents))
    found = [version for version in versions if version]
    existed = change.version_in(change.base, path)
    return bool(existed) or any(declaration.search(version.text) for version in found)


def removed_names(files: Sequence[FileChange]) -> set[str]:
    """Names that the change takes out of the code under test."""
    before: set[str] = set()
    after: set[str] = set()
    for file in files:
        old, new = _product_code(file.old), _product_code(file.new)
        before.update(_definitions(old))
        # Fields, options and parameters: a compound word is unlikely to be in a test by chance.
        compounds = (
            word for word in set(WORD.findall(old)) if re.search("[a-zA-Z]_[a-zA-Z]|[a-z][A-Z]", word)
        )
        # An error that is no longer raised here still exists.
        before.update(word for word in compounds if not word.endswith(("Error", "Exception")))
        after.update(WORD.findall(new))
        if old and not file.new:
            before.add(splitext(basename(file.path))[0])
    return before - after - {"__init__", "index", "main", "mod", "assert_eq"}


def _product_code(version: FileVersion | None) -> str:
    language = version and language_for(version.path)
    if not version or not language or is_test_file(version.path):
        return ""
    tests = re.search(language.inline_tests, version.text)
    return version.text[: tests.start() if tests else None]


def _definitions(text: str) -> list[str]:
    return [match[match.lastindex or 0] for match in re.finditer(_DEFINITION, text)]
