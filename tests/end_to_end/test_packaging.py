"""githarness as users get it: installed from a wheel, from a git URL, or by pre-commit."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import Project

pytestmark = pytest.mark.slow
CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def source(tmp_path):
    """The working files, committed to a repository of their own."""
    copy = Project(tmp_path / "source")
    for name in ("githarness", "prompts", "templates"):
        shutil.copytree(CHECKOUT / name, copy.root / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore", ".pre-commit-hooks.yaml"):
        shutil.copy(CHECKOUT / name, copy.root)
    copy.git("add", "-A")
    copy.commit()
    return copy


def pip(*arguments, python=sys.executable):
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "-q", *arguments], check=True)


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_installed_copy_sets_up_a_repository_and_reviews_a_commit(source, project, model, tmp_path, form):
    requirement = f"git+{source.root.as_uri()}"
    if form == "wheel":
        pip("wheel", "--no-deps", "--wheel-dir", tmp_path, source.root)
        (requirement,) = tmp_path.glob("*.whl")
    environment = tmp_path / "an environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    pip("install", "--no-compile", requirement, python=environment)
    shutil.rmtree(source.root)

    result = project.execute(str(environment / "bin/githarness"), "init", "--yes")
    assert result.returncode == 0, result.stderr
    assert str(environment) in (project.root / ".git/githarness-launcher").read_text()
    model.finds("pay.py", "total = 1 / 0", title="Division by zero")
    project.stage({"pay.py": "total = 1 / 0\n"})
    result = project.execute("git", "commit", "-m", "Pay")
    assert result.returncode == 0, result.stderr
    assert "Division by zero" in result.stderr


def test_pre_commit_installs_it_and_shows_findings_on_an_allowed_commit(source, project, model):
    config = f"repos:\n- repo: {source.root}\n  rev: '{source.git('rev-parse', 'HEAD')}'\n"
    config += "  hooks:\n  - id: githarness-review\n"
    project.commit({".pre-commit-config.yaml": config, "pay.py": "total = 1\n"})
    assert project.execute("pre-commit", "install").returncode == 0
    model.finds("pay.py", "total = 1 / 0", title="Division by zero")
    project.write({"pay.py": "total = 1 / 0\n"})
    result = project.execute("git", "commit", "-a", "-m", "Pay")
    assert result.returncode == 0, result.stderr
    assert "Division by zero" in result.stderr
    assert "git ran it" in project.run("doctor", "--offline").stdout

    project.write({"pay.py": None})
    result = project.execute("git", "commit", "-a", "-m", "Remove")
    assert "Passed" in result.stderr and "Skipped" not in result.stderr


def test_the_demo_goes_from_finding_to_fix_to_push(project):
    result = project.execute(sys.executable, str(CHECKOUT / "examples/demo.py"))
    assert result.returncode == 0, result.stdout + result.stderr
    assert "config.py:1" in result.stderr and "1 open (1 Major)" in result.stdout
    assert "githarness: 1 fixed" in result.stderr and "main -> main" in result.stderr
