"""What tightens holds at once. What loosens holds once it is approved, except for confinement."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.errors import UsageError
from githarness.globs import matches, union
from githarness.policy.comparison import loosenings
from githarness.policy.edits import applied, tightened
from githarness.policy.loading import parse_policy
from tests.pipeline.pushing import BUG, BUGGY, Pusher
from tests.support.credentials import github_token
from tests.support.gates import script
from tests.support.project import Project
from tests.support.terminal import at_terminal

FILE = "quality-gates.json"
PASSING, FAILING = ({"id": "unit", "run": script(code)} for code in ("pass", "raise SystemExit(1)"))
PRIVATE = {"billing/rates.py": "PRIVATE_FORMULA = 1\n", "open.py": "open_code = 1\n"}
OFF = {"githarness.toml": "[hooks]\npre_commit = false\npre_push = false\n"}
LEAK = {"deploy.py": f'TOKEN = "{github_token()}"\n'}


def policy(**keys):
    return {FILE: json.dumps(keys)}


def parsed(data):
    return parse_policy(json.dumps(data).encode())


@pytest.fixture
def pusher(project, model, monkeypatch):
    monkeypatch.setenv("GITHARNESS_SKIP", "agents")
    return Pusher(project, "plain")


def approve(project):
    assert at_terminal(project, "approve", typed="y\n")[0] == 0


lists = st.lists(st.sampled_from(["a/", "a/*", "*.py", "!a/b.py", "!*.py", "b.py"]), max_size=3)
paths = st.sampled_from(["a/b.py", "a/c", "b.py", "c"])
policies = st.fixed_dictionaries(
    {},
    optional={
        "ignore": lists.map(lambda patterns: ["x", *patterns]),
        "protectedPaths": lists.map(lambda patterns: ["x", *patterns]),
        "gates": st.sampled_from([[], [PASSING], [FAILING], [PASSING | {"required": False}]]),
        "limits": st.fixed_dictionaries({"maxFiles": st.integers(1, 9000)}),
        "review": st.fixed_dictionaries(
            {
                "requireModel": st.booleans(),
                "blockOn": st.fixed_dictionaries({"pr": st.sampled_from(["minor", "never"])}),
            }
        ),
    },
).map(parsed)


@given(st.lists(lists, max_size=3), paths)
def test_a_union_matches_what_any_list_matches(several, path):
    assert matches(union(several), path) == any(matches(patterns, path) for patterns in several)


@given(policies, policies, paths)
def test_an_unapproved_edit_loosens_nothing(current, proposed, path):
    result = tightened(current, proposed)
    assert matches(result.ignore, path) <= matches(current.ignore, path)
    assert matches(result.protected_paths, path) >= matches(current.protected_paths, path)
    same_lists = {"ignore": current.ignore, "protected_paths": current.protected_paths}
    assert loosenings(current, result.model_copy(update=same_lists)) == []
    assert applied(current, current, proposed).model_dump() == proposed.model_dump()


@pytest.mark.parametrize(
    "pattern",
    [
        "billing\\**",
        "billing\\*.py",
        "app\\[id]",
        "../billing",
        "a/./b",
        "a//b",
        "C:/billing",
        "~/billing",
        "!a",
        "/",
        "a[b",
    ],
)
def test_a_pattern_that_cannot_match_is_an_error(pattern):
    with pytest.raises(UsageError, match="localOnly"):
        parsed({"localOnly": [pattern]})


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("app/\\[id\\]/**", "app/[id]/a"),
        ("\\#a", "#a"),
        ("./a", "a"),
        ("*.[ch]", "a.c"),
        (".env", ".env"),
        ("a\\ b", "a b"),
    ],
)
def test_escapes_still_match(pattern, path):
    assert matches(parsed({"localOnly": [pattern]}).local_only, path)


@pytest.mark.parametrize("where", ["staged", "on disk", "base", "default branch", "excepted", "broken"])
def test_any_policy_in_sight_confines(pusher, project, model, where):
    confining = policy(localOnly=["billing/*"])
    pusher.publish(confining if where in ("base", "excepted") else policy())
    if where == "default branch":
        pusher.publish(confining)
        project.git("switch", "-q", "--detach", "HEAD^")
    edits = {
        "staged": confining,
        "base": policy(),
        "excepted": policy(localOnly=["billing/*", "!billing/rates.py"]),
        "broken": policy(localOnly=["billing/*"], gatez=[]),
    }
    project.stage(PRIVATE | edits.get(where, {}))
    project.write(confining if where == "on disk" else {})
    if where in ("base", "excepted"):
        approve(project)
    project.report()
    assert "open_code" in model.all_text and "PRIVATE_FORMULA" not in model.all_text


def test_an_unreadable_local_only_confines_everything(project, model):
    project.commit(policy())
    project.stage(PRIVATE | policy(localOnly=["billing\\**"]))
    assert "every file counts as `localOnly`" in project.report()["notes"][0]
    assert not model.requests


def test_local_only_holds_at_the_push_that_adds_it(pusher, project, model):
    pusher.set_policy()
    pusher.commit(policy(localOnly=["billing/**"]) | PRIVATE)
    approve(project)
    pusher.passes()
    assert "open_code" in model.all_text and "PRIVATE_FORMULA" not in model.all_text


def test_a_new_gate_runs_from_the_push_that_adds_it(pusher, project):
    pusher.set_policy()
    pusher.branch("topic", policy(gates=[FAILING]))
    assert project.report("HEAD", command="gates")["reasons"] == ["gate-failed"]
    approve(project)
    assert "1 gate failed" in pusher.stops()
    pusher.publish()
    pusher.commit({"more.py": "more = 1\n"})
    assert "1 gate failed" in pusher.stops()


def test_a_stricter_threshold_holds_at_once(project, model):
    model.finds("mean.py", BUG)
    project.commit(policy())
    project.stage(policy(review={"blockOn": {"commit": "critical"}}) | {"mean.py": BUGGY})
    assert project.report()["status"] == "FAILED"


def test_an_old_branch_does_not_bring_back_a_removed_gate(pusher, project):
    pusher.set_policy(gates=[FAILING])
    pusher.set_policy()
    pusher.branch("topic", policy(gates=[FAILING], ignore=["x"]), start="main^")
    approve(project)
    assert "gate" not in pusher.passes().replace(FILE, "")


@pytest.mark.parametrize("repair", [policy(gates=[PASSING]), policy(), {FILE: None}])
def test_an_approved_repair_of_a_gate_lets_its_branch_through(pusher, project, repair):
    pusher.set_policy(gates=[FAILING])
    pusher.branch("topic", repair)
    assert "githarness approve" in pusher.stops()
    assert project.report("--base", "main", command="gates")["exit"] == 1
    assert project.report("--base", "main", "--approved", command="gates")["exit"] == 0
    approve(project)
    pusher.passes()
    pusher.commit({"more.py": "more = 1\n"})
    pusher.passes()


@pytest.mark.parametrize("remote_has", ["nothing", "no policy", "a policy"])
def test_the_advice_on_an_oversized_push_works(project, model, monkeypatch, remote_has):
    monkeypatch.setenv("GITHARNESS_SKIP", "model")
    pusher = Pusher(project, "plain", published=remote_has != "nothing")
    if remote_has == "a policy":
        pusher.set_policy()
    pusher.commit({"data/rows.csv": "1\n" * 200_001})
    assert "`ignore`" in pusher.stops()
    pusher.commit(policy(ignore=["data/"]))
    if remote_has == "a policy":
        approve(project)
    pusher.passes()


def test_only_the_bases_settings_turn_a_hook_off(pusher, project):
    project.write(OFF)
    project.stage(LEAK)
    assert project.run("hook", "pre-commit").returncode == 1
    project.stage(OFF)
    assert project.run("hook", "pre-commit").returncode == 1
    project.commit()
    assert "Credential added" in pusher.stops()
    pusher.publish()
    project.stage({"other.py": LEAK["deploy.py"]})
    assert "turns this hook off" in project.run("hook", "pre-commit").stdout
    project.commit()
    assert "not reviewed" in pusher.passes()


def test_an_offline_partial_clone_that_lacks_a_policy_confines_everything(pusher, tmp_path, model):
    pusher.git("push", "-q", "--no-verify", "origin", "HEAD:refs/heads/old")
    pusher.set_policy(localOnly=["billing/"])
    pusher.git("-C", pusher.remote, "config", "uploadpack.allowFilter", "true")
    pusher.git(
        "clone", "-q", "--filter=blob:none", "-b", "old", f"file://{pusher.remote}", str(tmp_path / "c")
    )
    clone = Project(tmp_path / "c")
    clone.git("remote", "set-url", "origin", str(tmp_path / "gone"))
    clone.stage(PRIVATE)
    assert (clone.report()["exit"], model.requests) == (0, [])


def test_each_ref_at_one_commit_gets_the_gates_for_what_it_gains(pusher):
    pusher.set_policy(gates=[FAILING | {"paths": ["core/**"]}, PASSING | {"id": "lint"}])
    pusher.branch("a-topic", {"core/a.py": "a = 1\n"})
    pusher.publish()
    pusher.commit({"notes.txt": "Notes\n"})
    output = pusher.stops("origin", "a-topic", "a-topic:refs/heads/release")
    assert "1 gate failed" in output and output.count("lint") == 1


def test_one_refs_settings_do_not_turn_the_hook_off_for_another(pusher, project):
    pusher.branch("topic", LEAK)
    pusher.git("switch", "-q", "--orphan", "pages")
    pusher.publish(OFF)
    pusher.commit({"index.html": "Hello\n"})
    assert "Credential added" in pusher.stops("origin", "pages", "topic")


def lone_branch(pusher, folder, *options):
    """Go on in a clone that has the current branch alone."""
    branch = pusher.git("branch", "--show-current")
    pusher.git(
        "clone", "-q", "--single-branch", "-b", branch, *options, f"file://{pusher.remote}", str(folder)
    )
    pusher.project.root = folder
    assert pusher.project.run("install", "--pre-push").returncode == 0


@pytest.mark.parametrize("start", [["-c", "old", "main^"], ["--orphan", "pages"]])
def test_a_shallow_clone_gets_the_default_branchs_gates_unless_it_is_unrelated(pusher, tmp_path, start):
    pusher.publish({"a.py": "a = 1\n", "b.py": "b = 1\n"})
    pusher.set_policy(gates=[FAILING])
    pusher.git("switch", "-q", *start)
    pusher.commit({"one.txt": "1\n"})
    pusher.publish({"two.txt": "2\n"})
    lone_branch(pusher, tmp_path / "clone", "--depth=1")
    pusher.commit({"three.txt": "3\n"})
    assert "gate" not in pusher.passes() if "pages" in start else "1 gate failed" in pusher.stops()


def test_the_remotes_default_branch_confines_an_unrelated_history(pusher, tmp_path, model):
    pusher.set_policy(localOnly=["billing/"])
    pusher.git("switch", "-q", "--orphan", "other")
    pusher.publish({"one.txt": "1\n"})
    lone_branch(pusher, tmp_path / "clone")
    pusher.commit(PRIVATE)
    pusher.passes()
    assert "open_code" in model.all_text and "PRIVATE_FORMULA" not in model.all_text


def test_a_push_that_changes_no_file_says_what_was_scanned(pusher):
    pusher.commit({"one.txt": "1\n"})
    pusher.commit({"one.txt": None})
    assert "Scanned 2 commits for secrets." in pusher.passes()
