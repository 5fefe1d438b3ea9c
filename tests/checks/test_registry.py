"""A crash in a check costs only that check's result for that file."""

import pytest

from githarness.checks import protected_path, registry, secret
from githarness.errors import UsageError
from githarness.git.change import Change
from githarness.git.pushing import Push
from githarness.git.selectors import staged
from githarness.pipeline.checks import code_checks, guarding_checks, pushed_secret_checks
from githarness.pipeline.job import Job
from githarness.secrets import scanning
from tests.support.credentials import github_token

TOKEN = github_token()


def python_test(name):
    return f"def test_{name}():\n    assert {name}() == '{name}'\n"


def found(results):
    return sorted((finding.rule, finding.path) for finding in results.findings)


@pytest.fixture
def crashing_scanner(monkeypatch):
    scan = scanning._scan_small

    def crash(text):
        if "crash here" in text:
            raise ValueError(text)
        return scan(text)

    monkeypatch.setattr(scanning, "_scan_small", crash)


@pytest.mark.parametrize("rule", registry.CODE_CHECKS)
def test_a_code_check_keeps_its_findings_for_other_files(project, monkeypatch, rule):
    project.commit(
        {
            "tests/test_a.py": python_test("moved") + python_test("stays"),
            "tests/test_b.py": python_test("deleted") + python_test("kept"),
            "Makefile": "test:\n\tpytest\n",
            "lib.py": "def load_all():\n    pass\n",
            "app.py": "from lib import load_all\n\nload_all()\n",
        }
    )
    project.stage(
        {
            "tests/test_a.py": python_test("stays"),
            "tests/test_b.py": python_test("kept"),
            "tests/test_bad.py": python_test("bad"),
            "tests/test_c.py": python_test("moved"),
            "Makefile": "test:\n\tpytest || true\n",
            "lib.py": "",
        }
    )
    check = registry.CODE_CHECKS[rule]

    def crashing(change, files):
        yield from check(change, files)
        if any(file.path == "tests/test_bad.py" for file in files):
            raise KeyError(TOKEN)

    with monkeypatch.context() as patch:
        patch.setitem(registry.CODE_CHECKS, rule, crashing)
        results = code_checks(Job.of(staged(project.repository)))
    assert results.failures == {"tests/test_bad.py": f"The `{rule}` check crashed on this file (KeyError)."}
    # The test that moved across the crashing file is still not taken for a deleted one.
    assert found(results) == [
        ("broken-reference", "app.py"),
        ("weakened-ci", "Makefile"),
        ("weakened-test", "tests/test_b.py"),
    ]

    calls = []
    monkeypatch.setitem(registry.CODE_CHECKS, rule, lambda *given: calls.append(rule) or check(*given))
    for _ in range(2):
        assert code_checks(Job.of(staged(project.repository))) == registry.CheckResults(results.findings)
    assert calls == [rule], "the crash is not cached, and the whole result is"


def test_a_file_that_crashes_the_scanner_hides_no_token(project, crashing_scanner):
    project.commit({"a.txt": "crash here\n"})
    project.stage({"a.txt": "crash here\nagain\n", "b.py": f"key = '{TOKEN}'\n"})
    results = guarding_checks(Job.of(staged(project.repository)))
    assert (found(results), list(results.failures)) == ([("secret", "b.py")], ["a.txt"])
    assert TOKEN not in repr(results)


def test_a_pushed_file_that_crashes_the_scanner_hides_no_token(project, crashing_scanner):
    base = project.commit({"README": "a\n"})
    first = project.commit({"a.txt": "crash here\n", "b.py": f"key = '{TOKEN}'\n"})
    last = project.commit({"a.txt": "crash here too\n", "b.py": ""})
    push = Push("refs/heads/main", Change(project.repository, base, last, "push", base), [first, last])
    results = pushed_secret_checks(push)
    assert found(results) == [("secret", "b.py")]
    assert results.failures == {"a.txt": "The `secret` check crashed on this file (ValueError)."}


def test_a_crash_on_one_protected_file_keeps_the_others(project, monkeypatch):
    project.commit({"quality-gates.json": '{"protectedPaths": ["guarded"]}', "guarded": "a\n"})
    project.stage({"quality-gates.json": '{"protectedPaths": []}', "guarded": f"{TOKEN}\n"})
    monkeypatch.setattr(protected_path, "loosenings", lambda old, new: 1 / 0)
    results = guarding_checks(Job.of(staged(project.repository)))
    assert found(results) == [("protected-path", "guarded"), ("secret", "guarded")]
    assert list(results.failures) == ["quality-gates.json"]


def test_an_error_that_the_user_can_fix_is_no_crash(project, monkeypatch):
    def refuse(version):
        raise UsageError("git could not read it")

    project.stage({"a.txt": "a\n"})
    monkeypatch.setattr(secret, "secrets_in", refuse)
    with pytest.raises(UsageError, match="could not read"):
        guarding_checks(Job.of(staged(project.repository)))


def test_a_with_statement_in_javascript_is_read(project):
    test = "it('a', () => { with (cart) { expect(total).%s; } });\n"
    project.commit({"cart.test.js": test % "toBe(42)"})
    project.stage({"cart.test.js": test % "toBeDefined()"})
    results = code_checks(Job.of(staged(project.repository)))
    assert (found(results), results.failures) == ([("weakened-test", "cart.test.js")], {})
