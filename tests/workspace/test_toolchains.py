"""Real runners and real installs. The working tree always holds the opposite of what is staged."""

import json
import os
import subprocess
import sys
import venv

import pytest

from tests.support.gates import needs, results, set_gates, statuses
from tests.support.hooks import snapshot, succeed

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses POSIX layouts")


def judges_the_staged(project, path, good, bad, **options):
    for staged, on_disk, status in [(bad, good, "failed"), (good, bad, "passed")]:
        project.stage({path: staged})
        project.write({path: on_disk})
        assert set(statuses(project, **options)) == {status}


@pytest.mark.parametrize(
    ("where", "layout", "how"),
    [
        ("project/.venv", "src", ["-e", "."]),
        ("project/.venv", "odd", ["-e", "."]),
        ("project/.venv", "src", ["-e", ".", "--config-settings", "editable_mode=strict"]),
        ("project/.venv", "src", ["."]),
        ("active", "odd", ["-e", "."]),
        ("unknown", "odd", ["-e", "."]),
    ],
)
@pytest.mark.slow
def test_python_installs_lead_to_the_copy(project, tmp_path, where, layout, how):
    folder, module = tmp_path / where, f"{layout}/{'thing/' * (layout == 'src')}__init__.py"
    manifest = '[project]\nname = "thing"\nversion = "1"\nscripts = {thing = "thing:main"}\n'
    if layout == "odd":  # makes setuptools write a finder module
        manifest += '[tool.setuptools]\npackages = ["thing"]\npackage-dir = {thing = "odd"}\n'
    good, bad = "def main(): return 0\n", "def main(): return 1\n"
    code = "import thing; assert not thing.main()"
    gates = [["thing"], ["python", "-I", "-c", code]] if where != "unknown" else [["sh", "check.sh"]]
    files = {"pyproject.toml": manifest, module: good, ".gitignore": ".venv\nbuild\n*.egg-info\n"}
    files["check.sh"] = str(folder / "bin/thing")  # only a script names it, so it is not copied
    set_gates(project, *gates, files=files)
    venv.create(folder, symlinks=True)
    install = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "-q", *how]
    subprocess.run(install, cwd=project.root, check=True)
    before = snapshot(folder)
    judges_the_staged(
        project, module, good, bad, env={"VIRTUAL_ENV": str(folder)} if where == "active" else {}
    )
    assert snapshot(folder) == before
    if where == "unknown":
        project.git("rm", "-qf", "--cached", module)
        assert "not part of the change" in results(project)[0]["reason"]


@pytest.mark.parametrize("where", ["project/.venv", "unknown"])
@pytest.mark.parametrize(
    "manifest",
    [
        {"pyproject.toml": '[project]\nname = "My.Thing"'},
        {"setup.cfg": "[metadata]\nname = my-thing"},
        {"setup.py": "setup(name='my-thing')"},
    ],
)
def test_an_installed_wheel_of_the_project_is_never_what_is_tested(project, tmp_path, where, manifest):
    folder, good = tmp_path / where, "X = 1\n"
    command = [str(folder / "bin/python"), "-c", "import thing; assert thing.X == 1"]
    set_gates(project, command, files=manifest | {"src/thing/__init__.py": good})
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    installed = {"thing/__init__.py": good, "my_thing-1.dist-info/RECORD": "thing/__init__.py,,\n"}
    project.write({packages / name: content for name, content in installed.items()})
    judges_the_staged(project, "src/thing/__init__.py", good, "X = 2\n")
    project.stage({"src/thing/__init__.py": None})
    assert statuses(project) == ["blocked"]


@needs("npm")
def test_workspace_links_lead_to_the_copy_even_through_a_dependency(project):
    test = "require('node:test')('it', () => require('assert').equal(require('%s'), 1))"
    files = {
        ".gitignore": "node_modules\n",
        "package.json": json.dumps({"workspaces": ["packages/*"]}),
        "packages/lib/package.json": '{"name": "@own/lib", "version": "1.0.0"}',
        "packages/lib/index.js": "module.exports = 1",
        "direct.js": test % "@own/lib",
        "packages/lib/indirect.js": test % "nested",
    }
    set_gates(
        project, ["node", "--test", "direct.js"], ["node", "--test", "packages/lib/indirect.js"], files=files
    )
    assert project.execute("npm", "install", "--offline", "--no-audit").returncode == 0
    project.write({"packages/lib/node_modules/nested/index.js": "module.exports = require('@own/lib')"})
    judges_the_staged(project, "packages/lib/index.js", "module.exports = 1", "module.exports = 2")


PYTEST = {"test_a.py": "import pytest\ndef test_a(): pass\n@pytest.mark.skip\ndef test_b(): pass\n"}
NODE = {
    "web/package.json": '{"scripts": {"test": "node --test"}}',
    "web/a.test.js": "const t = require('node:test'); t('a', () => {}); t.skip('b', () => {})",
    "web/empty.test.js": "",
}
GO = {
    "go.mod": "module a\ngo 1.18\n",
    "a_test.go": 'package a\nimport "testing"\nfunc TestA(t *testing.T) {}\nfunc TestB(t *testing.T) { t.Skip() }\n',
}
CARGO = {
    "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": "#[test] fn a() { assert!(1 == 1) }\n#[test] #[ignore] fn b() {}\n",
}


@pytest.mark.parametrize(
    "files",
    [PYTEST, *(pytest.param(f, marks=needs(p)) for f, p in [(NODE, "npm"), (GO, "go"), (CARGO, "cargo")])],
    ids=["pytest", "npm", "go", "cargo"],
)
def test_init_proposes_a_gate_that_counts(project, files):
    project.commit(files)
    succeed(project, "init")
    project.git("add", ".")
    assert project.report()["exit"] == 0
    (gate,) = results(project)
    assert (gate["status"], gate["tests"]) == ("passed", 1), gate


def test_init_keeps_a_policy(project):
    project.write({"quality-gates.json": "{}"} | PYTEST)
    succeed(project, "init")
    assert (project.root / "quality-gates.json").read_text() == "{}"


@needs("go")
def test_go_counts_with_any_flags(project):
    flags = [[], ["-json"], ["-run", "None"]]
    set_gates(project, *(["go", "test", *each, "./..."] for each in flags), files=GO)
    assert [(g["status"], g["tests"]) for g in results(project)] == [
        ("passed", 1),
        ("passed", 1),
        ("failed", 0),
    ]


@needs("cargo")
def test_cargo_keeps_its_build_but_never_a_stale_one(project):
    set_gates(project, ["cargo", "test"], files=CARGO)
    good = CARGO["src/lib.rs"]
    judges_the_staged(project, "src/lib.rs", good, good.replace("1 == 1", "1 == 2"))
    assert "Compiling" not in results(project)[0]["output"]
