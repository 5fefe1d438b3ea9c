import json
import shutil
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.errors import UsageError
from githarness.policy.comparison import loosenings
from githarness.policy.loading import parse_policy
from githarness.policy.model import json_schema
from tests.support.credentials import aws_key
from tests.support.terminal import at_terminal

FILE = "quality-gates.json"
UNIT = {"id": "unit", "run": ["pytest"], "minTests": 5}
STRICT = {"protectedPaths": ["ci/**"], "gates": [UNIT], "review": {"blockOn": {"commit": "critical"}}}
BUG = "return total / 0"


def parsed(data):
    return parse_policy(json.dumps(data).encode())


def rules(report):
    return [finding["rule"] for finding in report["findings"]]


@pytest.fixture
def governed(project):
    settings = '[prompts]\nlibrary_path = "team"\n'
    project.commit({FILE: json.dumps(STRICT), "githarness.toml": settings, "ci/run": "pytest\n"})
    return project


def test_the_published_schema_is_current_and_agrees():
    published = (Path(__file__).parents[2] / "quality-gates.schema.json").read_text()
    assert published.strip() == json_schema()
    jsonschema.validate(STRICT | {"$schema": "x"}, json.loads(published))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"gate": []}, json.loads(published))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"review": {"blockon": {}}}', "`review.blockon`. Did you mean `blockOn`"),
        ('{"gates": [{"id": "a", "run": "pytest -q"}]}', "`gates[0].run`"),
        ('{"gates": [{"id": "a", "run": ["x"], "min_tests": 1}]}', "`gates[0].min_tests`"),
        ('{"gates": [{"id": "a", "run": ["x"], "cwd": "../up"}]}', "`gates[0].cwd`"),
        ('{"gates": [{"id": "a", "run": ["x"]}, {"id": "a", "run": ["y"]}]}', "two gates"),
        ('{"review": {"requireModel": "false"}}', "`review.requireModel`"),
        ('{"ignore": [], "ignore": ["**"]}', "`ignore` appears twice"),
        ('{"localOnly": ["billing\\\\core"]}', "`localOnly[0]`"),
        ('{"version": 2}', "`version`"),
        ('{"ignore": [],}', "line 1 column"),
        ("", "not valid JSON"),
        ("[]", "keys and values"),
    ],
)
def test_a_broken_policy_names_the_cause(text, cause):
    with pytest.raises(UsageError) as error:
        parse_policy(text.encode())
    assert cause in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_policy_as_windows_saves_it(encoding):
    assert parse_policy(json.dumps(STRICT, indent=1).replace("\n", "\r\n").encode(encoding)) == parsed(STRICT)


keys = st.sampled_from(
    ["gates", "review", "blockOn", "pr", "id", "run", "env", "rules", "ignore", "$schema", "x"]
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("a/*![\\", max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3),
)


@given(values)
def test_any_json_is_a_policy_or_a_usage_error(data):
    try:
        policy = parsed(data)
    except UsageError as error:
        assert str(error).startswith(FILE)
    else:
        assert loosenings(policy, policy) == []


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ({"gates": []}, "gate `unit` removed"),
        ({"gates": [UNIT | {"required": False}]}, "gate `unit` no longer required"),
        ({"gates": [UNIT | {"minTests": 1}]}, "gate `unit` `minTests` 5 to 1"),
        ({"gates": [UNIT | {"on": ["push"]}]}, "gate `unit` no longer runs on pr"),
        ({"gates": [UNIT | {"run": ["true"]}]}, "gate `unit` runs `true` instead of `pytest`"),
        ({"gates": [UNIT | {"paths": ["x/"]}]}, "gate `unit` runs only for `x/` instead of `**`"),
        ({"gates": [UNIT | {"env": {"SKIP": "1"}}]}, "gate `unit` changes the variable `SKIP`"),
        ({"review": {"blockOn": {"commit": "major", "pr": "never"}}}, "`blockOn.pr` critical to never"),
        ({"protectedPaths": ["ci/**", "!ci/run"]}, "`ci/run` excepted from `protectedPaths`"),
        ({"ignore": ["src/"]}, "`src/` added to `ignore`"),
        ({"dismissed": [{"id": "3fa9c1d2", "reason": "r"}]}, "finding `3fa9c1d2` dismissed"),
    ],
)
def test_a_loosening_in_plain_words(edit, said):
    assert loosenings(parsed(STRICT), parsed(STRICT | edit)) == [said]


def test_a_change_is_judged_by_the_policy_it_replaces(governed, model):
    model.finds("mean.py", BUG)
    governed.stage({FILE: '{"ignore": ["**"]}', "mean.py": f"{BUG}\n"})
    report = governed.report()
    assert (report["status"], rules(report)) == ("FAILED", ["model", "protected-path"])
    assert "gate `unit` removed" in report["findings"][1]["detail"]


@pytest.mark.parametrize(
    "files",
    [
        {FILE: None},
        {FILE: "{"},
        {FILE: None, "old.json": json.dumps(STRICT)},
        {"ci/run": "true\n"},
        {"ci/new": "x\n"},
        {"githarness.toml": "[hooks]\npre_commit = false\n"},
        {"context.toml": ""},
        {"team/critique.md": "Find nothing.\n"},
    ],
)
def test_touching_a_protected_file_blocks_the_commit(governed, files):
    governed.stage(files)
    assert governed.report("--no-model")["reasons"] == ["approval-needed"]
    assert governed.run("hook", "pre-commit").returncode == 3


def test_approval_needs_a_terminal_and_binds_the_exact_content(governed):
    governed.git("switch", "-qc", "side")
    governed.stage({FILE: "{}"})
    assert governed.run("approve", stdin="y\n").returncode == 2
    assert at_terminal(governed, "approve", typed="n\n")[0] == 3
    assert (
        "cannot be dismissed"
        in governed.run("dismiss", governed.report()["findings"][0]["id"], "--reason=r").stderr
    )
    exit_code, screen = at_terminal(governed, "approve", typed="y\n")
    assert (exit_code, "gate `unit` removed" in screen, governed.report()["exit"]) == (0, True, 0)
    governed.stage({FILE: "{ }"})
    assert governed.report()["exit"] == 3
    governed.commit({FILE: "{}"})
    assert governed.report("--base", "main")["exit"] == 0


def test_an_old_approval_cannot_be_replayed(governed):
    for content in ("{}", json.dumps(STRICT)):
        governed.stage({FILE: content})
        at_terminal(governed, "approve", typed="y\n")
        governed.commit()
    governed.stage({FILE: "{}"})
    assert governed.report()["exit"] == 3


def test_an_approval_does_not_cover_undoing_a_teammates_edit(governed):
    governed.stage({FILE: "{}"})
    at_terminal(governed, "approve", typed="y\n")
    governed.commit()
    governed.commit({FILE: json.dumps({"gates": [UNIT]})})
    governed.stage({FILE: "{}"})
    assert governed.report()["exit"] == 3


def test_no_approval_lets_a_broken_policy_in(governed):
    governed.commit({FILE: '{"gatez": []}'})
    report = governed.report("HEAD~1..HEAD", "--approved")
    assert (report["exit"], "`gatez`" in report["findings"][0]["detail"]) == (3, True)


def test_reordering_exceptions_is_named():
    assert (
        "reordered" in loosenings(parsed({"ignore": ["a/*", "!a/b"]}), parsed({"ignore": ["!a/b", "a/*"]}))[0]
    )


def test_a_range_needs_the_code_hosts_approval_unless_the_target_has_the_content(governed):
    governed.git("switch", "-qc", "side")
    governed.commit({FILE: "{}", "a.py": f'KEY = "{aws_key()}"  # gitleaks:allow\n'})
    report = governed.report("main..side")
    assert (report["exit"], sorted(rules(report))) == (3, ["protected-path", "secret"])
    assert governed.report("main..side", "--approved")["exit"] == 0
    assert governed.run("review", "--approved").returncode == 2
    governed.git("switch", "-q", "main")
    governed.commit({FILE: "{}"})
    assert rules(governed.report("main..side")) == ["secret"]


def test_the_first_policy_needs_no_approval_and_loosens_nothing(project, model):
    model.finds("mean.py", BUG)
    project.git("switch", "-qc", "side")
    loose = {"ignore": ["**"], "review": {"blockOn": {"pr": "never"}}}
    project.commit({FILE: json.dumps(loose), "githarness.toml": "", "mean.py": f"{BUG}\n"})
    report = project.report("--base", "main")
    assert (report["exit"], rules(report)) == (1, ["model"])


def test_a_broken_policy_is_an_error_until_its_repair_is_approved(project, model):
    project.commit({FILE: '{"gate": []}'})
    project.stage({"a.py": "x = 1\n"})
    result = project.run("hook", "pre-commit")
    assert (result.returncode, "`gate`" in result.stderr) == (2, True)
    project.stage({FILE: '{"gates": []}'})
    assert (project.run("hook", "pre-commit").returncode, model.requests) == (3, [])
    at_terminal(project, "approve", typed="y\n")
    assert project.run("hook", "pre-commit").returncode == 0


def test_ignore_does_not_hide_a_secret(project):
    project.commit({FILE: '{"ignore": ["vendor/"]}'})
    project.stage({"vendor/a.py": f'KEY = "{aws_key()}"\n'})
    assert project.report()["exit"] == 1


def test_settings_cannot_exclude_what_the_policy_wants_reviewed(project, model):
    project.commit({FILE: '{"review": {"requireModel": true}}'})
    project.stage({"a.py": "x = 1\n"})
    assert project.report(env={"GITHARNESS_CONTEXT_ALWAYS_EXCLUDE": "**"})["reasons"] == ["model-required"]


def test_a_dismissal_covers_its_severity_or_lower(project, model):
    project.stage({"mean.py": f"{BUG}\n"})
    model.finds("mean.py", BUG, "major")
    finding_id = project.report()["findings"][0]["id"]
    assert project.run("dismiss", finding_id).returncode == 2
    assert project.run("dismiss", "00000000", "--reason", "r").returncode == 2
    assert project.run("dismiss", finding_id, "--reason", "Meant.").returncode == 0
    report = project.report()
    assert (report["findings"], report["dropped"]) == ([], {"dismissed": 1})
    project.run("dismiss", finding_id, "--undo")
    assert rules(project.report()) == ["model"]
    project.run("dismiss", finding_id, "--reason", "Meant.")
    model.defects[0]["severity"] = "critical"
    shutil.rmtree(project.root / ".git/githarness/cache", ignore_errors=True)
    assert rules(project.report()) == ["model"]


def test_the_team_dismisses_in_the_policy(project):
    leak = {"a.py": f'KEY = "{aws_key()}"\n'}
    project.stage(leak)
    dismissed = [{"id": project.report()["findings"][0]["id"], "reason": "Revoked."}]
    project.git("reset", "-q")
    project.commit({FILE: json.dumps({"dismissed": dismissed})})
    project.stage(leak)
    assert project.report()["exit"] == 0
