import subprocess
import sys

import pytest

BUG = "return total / 0"
FILLER = "".join(f"value_{n} = {n}\n" for n in range(30))
GOOD = "def mean(total, count):\n    return total / count\n"
BAD = f"def mean(total, count):\n    {BUG}\n"


@pytest.fixture
def staged(project, model):
    project.commit({"mean.py": FILLER + GOOD, "use.py": "from mean import mean\n\nprint(mean(1, 2))\n"})
    project.stage({"mean.py": FILLER + BAD})
    model.finds("mean.py", BUG, suggestion="    return total / count")
    return project


def test_the_same_change_is_free_and_gives_the_same_findings(staged, model):
    first, again = staged.report(), staged.report()
    assert (again["findings"], again["files"], again["usage"]["calls"]) == (
        first["findings"],
        first["files"],
        0,
    )
    assert staged.report("--no-cache")["usage"]["calls"] == 2


def test_a_cached_run_loads_no_sdk(staged):
    staged.report()
    imports = staged.execute(sys.executable, "-X", "importtime", "-m", "githarness", "review").stderr
    assert "pydantic" in imports
    assert not any(name in imports for name in ("openai", "jinja2", "genai_prices", "githarness.gates"))


def test_a_rebase_that_moves_the_lines_reuses_the_result(staged):
    before = staged.report()["findings"][0]
    staged.commit({"mean.py": "import os\nimport re\n" + FILLER + GOOD})
    staged.commit({"mean.py": "import os\nimport re\n" + FILLER + BAD})
    report = staged.report("HEAD~1..HEAD")
    assert (report["usage"]["calls"], report["findings"]) == (0, [before | {"line": 34, "endLine": 34}])


def test_only_the_edited_file_is_sent_again(staged, model):
    staged.stage({"other.py": "x = 1\n"})
    staged.report()
    staged.stage({"other.py": "x = 2\n"})
    assert len(staged.report()["findings"]) == 1
    assert BUG not in model.requests[-1].text


@pytest.mark.parametrize(
    ("env", "committed"),
    [
        ({"GITHARNESS_MODEL": "another"}, {}),
        ({"GITHARNESS_MODE": "standard"}, {}),
        ({"GITHARNESS_PROJECT_REPLY_LANGUAGE": "French"}, {}),
        ({}, {"AGENTS.md": "Never divide.\n"}),
        ({}, {"use.py": "from mean import mean\n\nprint(mean(1, 0))\n"}),
    ],
)
def test_whatever_affects_the_answer_is_asked_again(staged, env, committed):
    staged.report()
    for path, text in committed.items():
        staged.stage({path: text})
        staged.git("commit", "-qm", "x", path)
    assert staged.report(env=env)["usage"]["calls"] == 2


@pytest.mark.parametrize("stage", ["critique", "reflection"])
def test_a_failure_is_not_cached(staged, model, stage):
    working, model.script[stage] = model.script[stage], "No."
    assert staged.report()["status"] == "BLOCKED"
    model.script[stage] = working
    assert staged.report()["findings"][0]["evidence"] == "confirmed"


def test_concurrent_runs_and_a_damaged_cache_are_harmless(staged):
    command = [sys.executable, "-m", "githarness", "review", "--fail-on", "critical"]
    runs = [subprocess.Popen(command, cwd=staged.root) for _ in range(3)]
    assert [run.wait() for run in runs] == [1, 1, 1]
    for path in (staged.root / ".git/githarness/cache").glob("*/*"):
        path.write_bytes(path.read_bytes()[:-3] + b"xyz")
    report = staged.report()
    assert (report["usage"]["calls"], len(report["findings"])) == (2, 1)


@pytest.mark.parametrize("grown", ["    return 1 - 1\n", "    return 1\n\n    unreachable()\n"])
def test_context_that_grew_is_asked_again(project, model, grown):
    user = "from unit import unit\n\nprint({})\n"
    project.commit({"unit.py": "def unit():\n    return 1\n", "a.py": user.format("1")})
    project.stage({"a.py": user.format("1 / unit()")})
    project.report()
    project.stage({"unit.py": f"def unit():\n{grown}"})
    project.git("commit", "-qm", "x", "unit.py")
    assert project.report()["usage"]["calls"] == 1


def test_an_always_included_file_that_grew_is_asked_again(staged):
    env = {"GITHARNESS_CONTEXT_ALWAYS_INCLUDE": "use.py"}
    staged.report(env=env)
    staged.stage({"use.py": (staged.root / "use.py").read_text() + "print(mean(1, 0))\n"})
    staged.git("commit", "-qm", "x", "use.py")
    assert staged.report(env=env)["usage"]["calls"] == 2


def test_the_same_edit_in_a_twin_function_is_asked_again(project, model):
    def twins(first, second):
        padding = "    step()\n" * 4
        return {
            "a.py": f"def read():\n{padding}    {first}\n{padding}def erase():\n{padding}    {second}\n{padding}"
        }

    project.commit(twins("check()", "check()"))
    project.commit(twins("pass", "check()"))
    project.report("HEAD")
    project.commit(twins("pass", "pass"))
    assert project.report("HEAD")["usage"]["calls"] == 1


def test_a_finding_on_a_twin_line_stays_on_its_line(project, model):
    code = "def run():\n    release()\n" + "    step()\n" * 5 + "    release()\n    return {}\n"
    project.commit({"a.py": code.format(1)})
    project.stage({"a.py": code.format(2)})
    model.finds("a.py", "    release()", line=2)
    assert [project.report()["findings"][0]["line"] for _ in range(2)] == [2, 2]


@pytest.mark.parametrize("where", [("a.sh", "cat $PORT_FILE"), ("b.txt", "PORT=80")])
def test_a_finding_that_is_fixed_in_another_file_goes(project, model, where):
    project.commit({"b.txt": "PORT=80\n"})
    project.stage({"a.sh": "cat $PORT_FILE\n"} | ({"b.txt": "PORT=81\n"} if "a.sh" in where else {}))
    model.script["critique"] = lambda _: {"findings": model.defects}
    model.finds(*where, title="b.txt does not set it")
    assert len(project.report()["findings"]) == 1
    model.defects.clear()
    project.stage({"b.txt": "PORT_FILE=p\n"})
    assert project.report()["findings"] == []
