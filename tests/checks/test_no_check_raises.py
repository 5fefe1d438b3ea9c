"""No check raises, whatever a file holds. The checks are called directly, without the registry's isolation."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tree_sitter import Parser

from githarness.checks.protected_path import protected_edits
from githarness.checks.registry import CODE_CHECKS
from githarness.checks.secret import check_pushed_secrets, check_secrets
from githarness.checks.weakened_test import diff
from githarness.context.syntax import grammar, language_of
from githarness.git.change import Change
from githarness.git.pushing import Push
from githarness.policy.loading import load_policy
from tests.checks.held_out import LANGUAGES, edited, import_commit, load
from tests.support.credentials import github_token

# Statements of every kind, and above all those whose node types the grammars share.
SYNTAX = {
    "python": [
        *("with a as b, c: %s", "async with (a): %s", "try: %s\nexcept* E: pass", "for a in (): %s"),
        *(
            "match a:\n case [1, *b] if b: %s",
            "while (a := 1): %s",
            "lambda *a, **b: %s",
            "class A[T](B): %s",
        ),
        *("assert %s", "assert (%s,), f'{a!r:>{b}}'", "assert () == ()", "assert a in ()", "raise", "return"),
        *(
            "self.assertEqual(%s, *a, **b)",
            "pytest.raises(())",
            "a: int",
            "del a[%s]",
            "yield %s",
            "@a.b(%s)",
        ),
        *(
            "@pytest.mark.parametrize()",
            "if False: %s\nelif a: pass",
            "assert a == pytest.approx(%s, abs=nan)",
        ),
    ],
    "javascript": [
        *("with (a) { %s }", "label: for (;;) { %s }", "for await (const a of b) %s", "do %s; while (0)"),
        *("try { %s } catch {}", "try {} finally { %s }", "switch (a) { default: %s }", "if (a); else %s"),
        *("class A { static { %s } #a = 1 }", "function* a() { yield* %s }", "a?.[%s]?.()", "a`${%s}`"),
        *("expect(%s).not", "expect().toBe()", "expect(...a).toThrow(/[(]/)", "it()", "it.each`a`(%s)"),
        *("describe(%s)", "assert(,)", "const {a = %s, ...b} = c", "import(%s)", "<a b={%s} />", "a.catch"),
    ],
    "go": [
        *("select { case <-a: %s }", "switch a := b.(type) { default: %s }", "for range 0 { %s }", "for {}"),
        *("defer func() { %s }()", "go a(%s)", "A: goto A", "if a := %s; a {} else if b {}", "var a, b = %s"),
        *(
            "func TestMain() {}",
            "func (A[T]) TestA() { %s }",
            "t.Run()",
            "assert.Equal(t)",
            "[]struct{}{{%s}}",
        ),
    ],
    "rust": [
        *("match a { _ if b => { %s } }", "let Some(a) = b else { %s };", "'a: loop { %s }", "unsafe { %s }"),
        *("if let A = b { %s }", "async move { %s }.await?;", "assert!();", "assert_eq![%s,];", "a::<B>(%s)"),
        *(
            "a! { #[test] fn b() { %s } }",
            "macro_rules! a { () => { %s } }",
            "mod tests;",
            "#![cfg()]",
            "|| %s",
        ),
    ],
    "java": [
        *(
            "try (var a = b()) { %s } catch (A | B e) {}",
            "synchronized (a) { %s }",
            "do { %s } while (false);",
        ),
        *("switch (a) { case B b -> { %s } }", "assert %s : 1;", "new A() {{ %s }};", "for (;;);", "A::new"),
        *("assertThat().is();", "assertThat(a, is());", "assertEquals(,,);", "record A(int a) { %s }"),
        *("@Test abstract void a();", '@CsvSource("""\n%s""")', "assertThrows(() -> { %s });", "throw %s;"),
    ],
}
FRAGMENTS = ["", *"(){}[]'\"`,;.\\\n\r\t\0#@=é\u2028", "/*", '"""', "%s %s", "(%s)", github_token()]
CONFIGURATION = [
    *("on: ", "jobs:\n ", "run: ", "- id: ", "hooks: ", "rules: ", "if: false", "<<: ", "&a ", "*a", "? "),
    *("pytest ", "-k ", "|| true", "set +e", "test:\n\t", "[pytest]\n", "addopts = ", "testpaths = ", ".."),
    *(
        "commands = ",
        "fail_under = 9",
        "session.run(",
        "sh '",
        '{"scripts": {"test": "jest',
        '"}}',
        "/",
        "[]",
    ),
    *('{"protectedPaths": ', "[review]\n", "collect_ignore = ['", "<skipTests>true", *FRAGMENTS),
]
CONFIGURATION_FILES = [
    *(".github/workflows/ci.yml", ".gitlab-ci.yml", ".pre-commit-config.yaml", "Jenkinsfile", "Makefile"),
    *("tox.ini", "noxfile.py", "package.json", "pyproject.toml", "conftest.py", "pom.xml", "build.gradle"),
    *(
        "quality-gates.json",
        ".githarness.toml",
        "a.test.tsx",
        "a_test.go",
        "tests/a.rs",
        "ATest.java",
        "a.cpp",
    ),
]

examples = settings(
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


def mutated(path, text, snippets, random):
    """With one syntax node replaced by, wrapped in or preceded by other code."""
    data, nodes = text.encode(), []
    waiting = [Parser(grammar(language_of(path))).parse(data).root_node]
    while waiting:
        nodes.append(waiting.pop())
        waiting += nodes[-1].children
    statements = [node for node in nodes if node.type.endswith(("statement", "declaration", "definition"))]
    node = random.choice(random.choice([nodes, statements or nodes]))
    other = random.choice(nodes).text.decode(errors="ignore")
    template = random.choice(random.choice([snippets, snippets, FRAGMENTS, [other]]))
    own, indent = node.text.decode(errors="ignore"), "\n" + " " * node.start_point.column
    code = template.replace("\n", indent).replace("%s", own) + random.choice(["", indent + own])
    return (data[: node.start_byte] + code.encode() + data[node.end_byte :]).decode(errors="ignore")


def check_both_ways(repository, before, after):
    commits = import_commit("before", before) + import_commit("after", after, "before")
    repository.run("fast-import", "--quiet", "--force", stdin=f"reset refs/heads/before\n{commits}".encode())
    first, second = repository.run("rev-parse", "before", "after").decode().split()
    for base, head in ((first, second), (second, first)):
        change = Change(repository, base, head, "pr", None)
        default_policy = load_policy(Change(repository, *[repository.empty_tree] * 2, "pr", None))
        findings = [finding for check in CODE_CHECKS.values() for finding in check(change, change.files)]
        findings += [*check_secrets(change), *check_pushed_secrets(Push("refs/heads/after", change, [head]))]
        findings += [edit.finding for edit in protected_edits(change.files, default_policy, set())]
        assert all(finding.line >= 1 and finding.path in before | after for finding in findings)


@pytest.mark.parametrize("language", LANGUAGES)
def test_mutated_source_files(project, language):
    repository, (base, cases) = project.repository, load(language)

    @examples
    @given(st.sampled_from(cases), st.randoms(use_true_random=True))
    def check(case, random):
        files = edited(base, case)
        for path in filter(language_of, files):
            for _ in range(random.randrange(6)):
                files[path] = mutated(path, files[path], SYNTAX[language], random)
        check_both_ways(repository, base, files)

    check()


def test_any_text_in_any_file_that_a_check_reads(project):
    repository = project.repository
    texts = st.lists(st.sampled_from(CONFIGURATION) | st.text(max_size=3), max_size=20).map("".join)

    @examples
    @given(st.dictionaries(st.sampled_from(CONFIGURATION_FILES), st.tuples(texts, texts), min_size=3))
    def check(files):
        before, after = ({path: pair[side] for path, pair in files.items()} for side in (0, 1))
        check_both_ways(repository, before, after)

    check()


@pytest.mark.parametrize(
    ("path", "text"), [("ATest.java", 'd e({assertEq("",e,);'), ("test_a.py", "def t(:\n 0)\n  ;")]
)
def test_nodes_that_the_parser_inserts_have_no_text(project, path, text):
    check_both_ways(project.repository, {path: f"{text} 1"}, {path: text})
    [file] = Change(project.repository, "before", "after", "pr", None).files
    suite = diff.TestSuite([file.new])
    assert suite.items
    for item in suite.items:
        assert "" not in item.source.all
        assert not any(assertion.inert for assertion in suite.assertions(item))
