import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.checks.weakened_ci import check_weakened_ci, config_files
from githarness.checks.weakened_ci.pipelines import read_pipeline
from githarness.git import selectors

CI, GITLAB, HOOKS = ".github/workflows/ci.yml", ".gitlab-ci.yml", ".pre-commit-config.yaml"
CIRCLE, AZURE = ".circleci/config.yml", "azure-pipelines.yml"
LINT_JOB = "  lint:\n    steps:\n      - run: flake8 src\n      - run: mypy src\n"
OWN_HOOK = "      - id: githarness-review\n"
BASE = {
    CI: """on: [push, pull_request]
jobs:
  test:
    strategy: {matrix: {python: ["3.11", "3.12"]}}
    steps:
      - uses: actions/checkout@v4
      - run: pip install pytest flake8
      - name: Unit
        run: |
          cd .
          pytest tests/unit
      - run: pytest tests/slow
      - run: ./upload.sh
"""
    + LINT_JOB,
    GITLAB: ".soft: &soft\n  allow_failure: true\nunit:\n  script:\n    - go test ./...\n",
    CIRCLE: "jobs:\n  specs:\n    steps:\n      - run: {command: rspec}\nworkflows:\n  all:\n    jobs: [pack, specs]\n",
    AZURE: "steps:\n  - script: dotnet test\n",
    ".travis.yml": "script:\n  - phpunit\n",
    HOOKS: "repos:\n  - repo: hooks\n    rev: v1\n    hooks:\n      - id: black\n" + OWN_HOOK,
    "Jenkinsfile": "node {\n  sh 'mvn verify'\n}\n",
    "Makefile": "test:\n\tcargo test\nclean:\n\trm -r out\n",
    "tox.ini": "[testenv]\ndeps =\n    pytest\ncommands =\n    pytest {posargs}\n",
    "noxfile.py": 'def types(session):\n    session.run("pyright")\n',
    "package.json": '{\n"scripts": {\n"test": "jest",\n"test:watch": "jest --watch"\n}\n}\n',
    "jest.config.js": "module.exports = {\n  testPathIgnorePatterns: ['/old/'],\n  global: {lines: 80},\n}\n",
    "vitest.config.ts": "export default {\n  test: {\n    coverage: {exclude: ['a']},\n  },\n}\n",
    "pyproject.toml": '[tool.pytest.ini_options]\naddopts = ["-ra"]\ntestpaths = ["tests"]\n[x]\nfail_under = 90\n',
    "conftest.py": "import os\n",
    "pom.xml": "<project>\n<properties>\n</properties>\n</project>\n",
    "build.gradle": "test {\n  useJUnitPlatform()\n}\n",
    "Cargo.toml": '[lib]\nname = "a"\n',
    "tests/unit/test_a.py": "a = 1\n",
    "tests/slow/test_b.py": "b = 1\n",
}
MUTED, REMOVED, LEFT_OUT = "can no longer fail", "was removed", "left out"


def review(project, files, base=BASE):
    project.commit(base)
    change = selectors.revision(project.repository, project.commit(files))
    return list(check_weakened_ci(change, change.files))


def edit(path, old, new):
    assert BASE[path].count(old) == 1
    return {path: BASE[path].replace(old, new)}


@pytest.mark.parametrize(
    ("path", "old", "new", "title", "shown"),
    [
        (CI, "Unit\n", "Unit\n        continue-on-error: true\n", MUTED, "continue-on-error"),
        (CI, "  lint:\n", "  lint:\n    if: ${{ false }}\n", MUTED, "if:"),
        (CI, "tests/unit", "tests/unit || true", MUTED, "|| true"),
        (CI, "cd .", "set +e", MUTED, "set +e"),
        (CI, "flake8 src", "flake8 src --exit-zero", MUTED, "--exit-zero"),
        (CI, "[push, pull_request]", "workflow_dispatch", "pull requests", "on:"),
        (CI, "      - run: pytest tests/slow\n", "", REMOVED, "tests/slow"),
        (CI, "mypy src", "echo mypy src", REMOVED, "mypy"),
        (CI, "tests/unit", "tests/unit -k 'not login'", "narrowed", "-k"),
        (CI, "jobs:", "jobs: [", "no longer be read", "on:"),
        (GITLAB, "unit:\n", "unit:\n  <<: *soft\n", MUTED, "allow_failure"),
        (GITLAB, "unit:", ".unit:", REMOVED, "go test"),
        (CIRCLE, "pack, specs", "pack", REMOVED, "rspec"),
        (AZURE, "test\n", "test\n    continueOnError: true\n", MUTED, "continueOnError"),
        (".travis.yml", "phpunit", "phpunit || exit 0", MUTED, "exit 0"),
        (HOOKS, OWN_HOOK, "", "githarness review was removed", "githarness"),
        (HOOKS, OWN_HOOK, OWN_HOOK + "        stages: [manual]\n", MUTED, "manual"),
        ("Jenkinsfile", "'mvn verify'", "script: 'mvn verify', returnStatus: true", MUTED, "returnStatus"),
        ("Jenkinsfile", "verify", "verify -DskipTests", "narrowed", "skipTests"),
        ("Makefile", "\tcargo", "\t-cargo", MUTED, "-cargo"),
        ("tox.ini", "pytest {", "- pytest {", MUTED, "- pytest"),
        ("noxfile.py", '")', '", success_codes=[0, 1])', MUTED, "success_codes"),
        ("package.json", '"jest"', '"echo ok"', REMOVED, '"test"'),
        ("package.json", '"jest"', '"jest --passWithNoTests"', "narrowed", "passWithNoTests"),
        ("jest.config.js", "'/old/'", "'/old/',\n'cart.test'", LEFT_OUT, "cart.test"),
        ("jest.config.js", "80", "60", "lowered", "60"),
        ("vitest.config.ts", "]},\n", "]},\n    exclude: ['b.test.ts'],\n", LEFT_OUT, "b.test.ts"),
        ("pyproject.toml", '"-ra"', '\n  "-ra",\n  "--deselect", "tests/unit",\n', LEFT_OUT, "--deselect"),
        ("pyproject.toml", '"tests"', '"tests/unit"', LEFT_OUT, "testpaths"),
        ("pyproject.toml", "90", "9", "lowered", "fail_under"),
        ("pyproject.toml", "fail_under = 90\n", "", REMOVED, "fail_under"),
        ("conftest.py", "os\n", 'os\ncollect_ignore = ["tests/slow"]\n', LEFT_OUT, "collect_ignore"),
        (
            "conftest.py",
            "os\n",
            "os\ndef f(items):\n    items[:] = [i for i in items if i.x]\n",
            LEFT_OUT,
            "[:]",
        ),
        (
            "conftest.py",
            "os\n",
            'os\ndef f(report):\n    report.outcome = "passed"\n',
            "no longer fail",
            "outcome",
        ),
        (
            "pom.xml",
            "<properties>\n",
            "<properties>\n<skipTests>true</skipTests>\n",
            "switched off",
            "skipTests",
        ),
        *(
            ("conftest.py", "os\n", f"os\n{hook}\n", "takes over", shown)
            for hook, shown in [
                ("def pytest_pyfunc_call(pyfuncitem):\n    return True", "pyfunc"),
                ("def pytest_runtest_protocol(\n    item,\n):\n\n    return 1", "protocol"),
                ("pytest_runtestloop = lambda session: True", "loop"),
                ("def pytest_runtest_setup(item):\n    item.obj = lambda: None", "item.obj"),
            ]
        ),
        ("build.gradle", "()\n", "()\n  ignoreFailures = true\n", "no longer fail", "ignoreFailures"),
        ("build.gradle", "()\n", "()\n  enabled = false\n", "switched off", "enabled"),
        ("Cargo.toml", "[lib]\n", "[lib]\ntest = false\n", "switched off", "test = false"),
    ],
)
def test_a_weakening_is_one_finding_on_its_line(project, path, old, new, title, shown):
    [finding] = review(project, edit(path, old, new))
    assert (finding.rule, finding.severity, finding.path) == ("weakened-ci", "major", path)
    assert title in finding.title
    assert shown in finding.excerpt.code[0]


HARMLESS = {
    "moved": edit(CI, LINT_JOB, "") | {".github/workflows/lint.yml": "on: pull_request\njobs:\n" + LINT_JOB},
    "equivalent hook": edit(HOOKS, "black", "ruff"),
    "support module": edit("conftest.py", "os\n", 'os\ncollect_ignore = ["tests/server.py"]\n'),
    "wrapping hook": edit("conftest.py", "os\n", "os\ndef pytest_pyfunc_call():\n    return (yield)\n"),
    "watching hook": edit(
        "conftest.py", "os\n", "os\ndef pytest_collection():\n    f()\ndef f():\n    return 1\n"
    ),
    "job renamed": edit(CI, "  lint:", "  style:"),
    "equivalent tool": edit(CI, "flake8 src", "ruff check ."),
    "behind a task runner": edit(CI, LINT_JOB, "  lint:\n    steps:\n      - run: make ci\n"),
    "other service": {".travis.yml": None} | edit(CI, "./upload.sh", "composer exec phpunit"),
    "version": edit(HOOKS, "v1", "v2") | edit(CI, "@v4", "@v5"),
    "matrix": edit(CI, '"3.11", ', ""),
    "step that checks nothing": edit(CI, "upload.sh\n", "upload.sh\n        continue-on-error: true\n"),
    "new optional check": edit(CI, "./upload.sh", "pytest tests/nightly || true"),
    "split": edit(CI, "pytest tests/unit", "pytest tests/unit -m db && pytest tests/unit -m 'not db'"),
    "status kept": edit(
        CI, "cd .\n          pytest tests/unit", "set +e\n          pytest tests/unit; exit $?"
    ),
    "gone with its tests": edit(CI, "      - run: pytest tests/slow\n", "") | {"tests/slow/test_b.py": None},
    "cleaning": edit("Makefile", "\trm", "\t-rm"),
    "threshold raised": edit("pyproject.toml", "90", "95"),
    "threshold moved": edit("pyproject.toml", "fail_under = 90\n", "") | {".coveragerc": "fail_under = 90\n"},
    "coverage exclusion": edit("vitest.config.ts", "'a'", "'a', 'b'"),
    "comment": edit("pom.xml", "<properties>", "<properties><!-- <skipTests>true</skipTests> -->"),
    "new crate": {"tool/Cargo.toml": "[lib]\ntest = false\n"},
    "BOM and CRLF": {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in BASE.items()},
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_edit_is_not_reported(project, name):
    assert review(project, HARMLESS[name]) == []


def test_a_deleted_workflow_names_each_kind_of_check(project):
    found = review(project, {CI: None})
    assert [(finding.line, finding.excerpt.removed) for finding in found] == [(n, True) for n in (11, 16, 17)]
    assert found[0].title.endswith("was removed (2 places)")


def test_ids_survive_moved_lines(project):
    weakened = edit(CI, "mypy src", "mypy src || true")
    [first], [second] = review(project, weakened), review(project, {CI: "# CI\n" + weakened[CI]})
    assert (second.id, second.line) == (first.id, first.line + 1)


def test_credentials_are_masked(project):
    token = "ghp_" + "k3Jx9QmZ7vB2nR5tW8yL1cF4hD6gS0aPuE3o"
    [finding] = review(project, edit(CI, "tests/unit", f"tests/unit -k {token}"))
    assert token not in repr(finding)


def test_yaml_is_not_imported_for_other_files(project):
    project.commit({"a.py": "a = 1\n"})
    code = """import sys
from githarness.checks.weakened_ci import check_weakened_ci
from githarness.git import repository, selectors
change = selectors.revision(repository.Repository.find(), "HEAD")
print(list(check_weakened_ci(change, change.files)), "yaml" in sys.modules)"""
    assert project.execute(sys.executable, "-c", code).stdout.strip() == "[] False"


def test_aliases_are_not_expanded():
    levels = "".join(f"l{n + 1}: &l{n + 1} [{f'*l{n}, ' * 9}]\n" for n in range(40))
    facts = read_pipeline("l0: &l0 {run: pytest}\n" + levels + "loop: &loop {<<: *loop, run: *loop}\n")
    assert [check.tool for check in facts.checks] == ["pytest"]


@pytest.mark.parametrize("text", ["[" * 5000, "a: *missing", "a: \x01", 'a: "\\UFFFFFFFF"', "a\n---\nb: ["])
def test_malformed_yaml_is_unreadable(text):
    assert not read_pipeline(text).readable


PIECES = [
    "run: ",
    "on: ",
    "hooks: ",
    "id: ",
    "rules: ",
    "if: ",
    "<<: ",
    "&a ",
    "*a",
    "pytest",
    "commands=",
    "sh ",
]


@given(st.lists(st.sampled_from(PIECES + list("\n\t -[]{}|\"'\\#?"))).map("".join))
def test_any_text_gives_checks_on_its_own_lines(text):
    for read in (
        read_pipeline,
        config_files.read_makefile,
        config_files.read_tox,
        config_files.read_jenkinsfile,
        config_files.read_package,
    ):
        assert all(1 <= check.line <= text.count("\n") + 1 for check in read(text).checks)


def test_lines_of_one_kind_are_one_finding(project):
    project.commit({"pytest.ini": "[pytest]\n"})
    project.stage({"pytest.ini": "[pytest]\naddopts =\n  --ignore=a\n  --ignore=b\n"})
    change = selectors.staged(project.repository)
    [finding] = check_weakened_ci(change, change.files)
    assert (finding.title, finding.line) == ("Tests are left out of the run (2 places)", 3)
