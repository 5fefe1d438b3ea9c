"""The composite action's own steps, run as a runner runs them."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
import yaml

FOLDER = Path(__file__).parents[2] / "action"
ACTION = yaml.safe_load((FOLDER / "action.yml").read_text())
STEPS = ACTION["runs"]["steps"]


def use_action(job, inputs):
    """The last step's result, with the action's outputs."""
    context = {
        "github.action_path": str(FOLDER),
        "github.token": job.env.pop("GITHUB_TOKEN"),
        "runner.temp": job.env["RUNNER_TEMP"],
    }

    def expand(text):
        def value(match):
            return next(filter(None, map(context.get, match[1].split(" || "))), "")

        return re.sub(r"\$\{\{ (.*?) \}\}", value, text)

    assert set(inputs) <= set(ACTION["inputs"])
    for name, declared in ACTION["inputs"].items():
        context[f"inputs.{name}"] = inputs.get(name, expand(declared.get("default", "")))
    for step in (step for step in STEPS if "run" in step):
        script = job.folder / "step.sh"
        script.write_text(step["run"])
        result = job.execute(
            *("bash", "-c", 'cd "$0" && exec bash --noprofile --norc -eo pipefail "$1"'),
            *(expand(step.get("working-directory", ".")), str(script)),
            env={name: expand(value) for name, value in step.get("env", {}).items()},
        )
        assert result.returncode == 0 or step is STEPS[-1], result.stderr
        context |= {f"steps.{step['id']}.outputs.{name}": value for name, value in result.outputs.items()}
    result.outputs = {name: expand(output["value"]) for name, output in ACTION["outputs"].items()}
    return result


def test_every_script_has_a_shell_and_no_expression_and_every_action_is_pinned():
    for step in STEPS:
        if "run" in step:
            assert step["shell"] == "bash" and "${{" not in step["run"]
        else:
            assert re.search(r"@[0-9a-f]{40}$", step["uses"])


def test_only_the_job_that_runs_the_changes_code_anyway_uses_the_cache():
    (cache,) = [step for step in STEPS if step.get("uses", "").startswith("actions/cache@")]
    assert cache["if"] == "inputs.part == 'gates'"


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
def test_the_three_jobs_give_one_verdict_and_run_nothing_of_the_checkout(github, runner, model, tmp_path):
    imported = tmp_path / "imported"
    module = f"open({str(imported)!r}, 'a').write(__file__)\n"
    shadows = [
        "pip/__init__.py",
        "uv/__init__.py",
        "githarness/__init__.py",
        "venv.py",
        "ensurepip.py",
        "click.py",
    ]
    files = dict.fromkeys(shadows, module) | dict.fromkeys(["uv.toml", "pyproject.toml"], "not TOML")
    github.commit(
        {"quality-gates.json": json.dumps({"gates": [{"id": "smoke", "run": ["git", "--version"]}]})}
    )
    pull = github.open_pull(files | {".python-version": "2.0\n", "pay.py": "total = 1 / 0\n"})
    model.finds("pay.py", "total = 1 / 0", title="Division by zero", severity="major")
    strict = {"fail-on": "major"}
    endpoint = {"api-key": "scripted", "base-url": model.url, "model": "scripted"}

    review = use_action(runner.job(pull), {"part": "review"} | endpoint | strict)
    assert review.returncode == 0, review.stdout + review.stderr
    assert (review.outputs["status"], review.outputs["major"]) == ("FAILED", "1")

    gates = use_action(runner.job(pull, permissions={"contents": "read"}), {"part": "gates"})
    assert gates.returncode == 0, gates.stdout + gates.stderr

    verdict = use_action(
        runner.job(pull), {"part": "verdict", "gate-results": gates.outputs["gates"]} | strict
    )
    assert verdict.returncode == 1, verdict.stdout + verdict.stderr
    assert [verdict.outputs[name] for name in ("status", "critical", "major", "minor")] == [
        "FAILED",
        "0",
        "1",
        "0",
    ]
    (summary,) = pull.issue_comments
    assert "Division by zero" in summary["body"] and "smoke" in summary["body"]
    assert not imported.exists()


@pytest.mark.parametrize(
    "inputs", [{"ACTION_NO_MODEL": "yes"}, {"ACTION_FAIL_ON": "often"}, {"GITHUB_TOKEN": "expired"}]
)
def test_a_review_that_reaches_no_verdict_fails_its_step(github, runner, inputs):
    job = runner.job(github.open_pull({"pay.py": "total = 1\n"}))
    env = {"ACTION_PYTHON": sys.executable, "ACTION_PART": "review"} | inputs
    result = job.execute("bash", "-eo", "pipefail", "-c", STEPS[-1]["run"], env=env)
    assert result.returncode in (2, 3), result.stdout + result.stderr
    assert "critical" not in result.outputs
