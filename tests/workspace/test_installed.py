"""A gate gets its own copy of what is installed, wherever that is, and no route leads back."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.workspace.files import remove
from githarness.workspace.mirror import Mirror
from githarness.workspace.redirection import Redirection
from tests.support.gates import needs, results, set_gates, statuses
from tests.support.hooks import executable, snapshot
from tests.support.project import Project

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses POSIX layouts")
REWRITES = "import dep; assert dep.X == 1; open(dep.__file__, 'w').write('X = 22')"


def sh(line):
    return ["sh", "-c", line]


def install_dep(environment):
    (packages,) = {path.resolve() for path in environment.glob("lib/*/site-packages")}
    (packages / "dep.py").write_text("X = 1\n")


def passes_twice_and_spares(project, folder, **options):
    before = snapshot(folder)
    for _ in range(2):
        assert set(statuses(project, **options)) == {"passed"}
    assert snapshot(folder) == before


@pytest.mark.parametrize("how", ["inside", "active", "on PATH", "named"])
def test_a_gate_rewrites_only_its_own_environment(project, tmp_path, how):
    folder = project.root / ".venv" if how == "inside" else tmp_path / "an env"
    python = str(folder / "bin/python") if how == "named" else "python"
    again = "import sys, venv; venv.create(sys.prefix, symlinks=True)"
    set_gates(project, [python, "-c", REWRITES], [python, "-c", again])
    venv.create(folder, symlinks=True)
    install_dep(folder)
    env = {"active": {"VIRTUAL_ENV": str(folder)}, "on PATH": {"PATH": f"{folder}/bin:{os.environ['PATH']}"}}
    passes_twice_and_spares(project, folder, env=env.get(how, {}))


@pytest.mark.parametrize("where", ["project/node_modules/leaf", "node_modules/leaf", "linked"])
def test_a_gate_rewrites_only_its_own_packages(project, tmp_path, where):
    seen = "../node_modules/leaf" if where == "node_modules/leaf" else "node_modules/leaf"
    set_gates(project, sh(f"cd {seen} && grep mine a && echo gate > a && rm b && mkdir c"))
    project.write({tmp_path / where / name: "mine" for name in "ab"})
    if where == "linked":
        (project.root / "node_modules").mkdir()
        (project.root / "node_modules/leaf").symlink_to("../../linked")
    passes_twice_and_spares(project, tmp_path / where)


@needs("node")
def test_node_finds_the_packages_of_every_parent_folder(tmp_path):
    project = Project(tmp_path / "a/b/c/project")
    set_gates(project, ["node", "-e", "require('assert').equal(require('far') + require('near'), 3)"])
    versions = {"a/node_modules/far": 1, "a/node_modules/near": 9, "a/b/c/node_modules/near": 2}
    project.write({tmp_path / name / "index.js": f"module.exports = {n}" for name, n in versions.items()})
    assert statuses(project) == ["passed"]


@pytest.mark.parametrize("route", ["link", "wrapper", "launcher", "variable", "argument"])
def test_routes_to_the_working_tree_lead_to_the_copy(project, tmp_path, route):
    tool, programs = project.root / "tool", tmp_path / "programs"
    programs.mkdir()
    if route == "link":
        (programs / "tool").symlink_to(tool)
    elif route == "wrapper":
        executable(programs / "tool", f'#!/bin/sh\nexec "{tool}" "$@"\n')
    elif route == "launcher":
        executable(programs / "tool", '#!/bin/sh\nbasedir=$(dirname "$0")\nexec "$basedir/../project/tool"\n')
    set_gates(
        project,
        sh({"variable": "${OPTION#*=}/tool", "argument": f"cd {tool.parent}; ./tool"}.get(route, "tool")),
    )
    executable(tool, "#!/bin/sh\necho staged\n")
    project.git("add", "tool")
    executable(tool, "#!/bin/sh\necho unstaged\n")
    env = {"PATH": f"{programs}:{os.environ['PATH']}", "OPTION": f"--root={project.root}"}
    assert results(project, env=env)[0]["output"] == "staged\n"
    if route == "link":
        project.git("rm", "-qf", "--cached", "tool")
        (gate,) = results(project, env=env)
        assert gate["status"] == "blocked" and "not part of the change" in gate["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "files"),
    [
        pytest.param(tool, files, marks=needs(tool), id=tool)
        for tool, files in {
            "poetry": {
                "pyproject.toml": '[project]\nname = "a"\nversion = "1"\n[tool.poetry]\npackage-mode = false'
            },
            "pipenv": {"Pipfile": "[packages]\n"},
            "hatch": {
                "pyproject.toml": '[project]\nname = "a"\nversion = "1"',
                "hatch.toml": "envs.default.detached = true",
            },
        }.items()
    ],
)
def test_environment_managers_find_the_copy(project, tool, files):
    set_gates(project, [tool, "run", "python", "-c", REWRITES], files=files)
    made = project.execute(tool, "run", "python", "-c", "import sys; print(sys.prefix)")
    folder = Path(made.stdout.splitlines()[-1])
    assert not folder.is_relative_to(project.root)
    install_dep(folder)
    passes_twice_and_spares(project, folder.parent)


def test_an_active_conda_environment_is_copied(project, tmp_path):
    folder = tmp_path / "envs/shop"
    project.write({folder / "conda-meta/history": "", folder / "lib/python3/site-packages/dep.py": "X = 1"})
    set_gates(project, sh("cd $CONDA_ENVS_PATH/shop && rm $CONDA_PREFIX/lib/*/*/dep.py"))
    passes_twice_and_spares(project, folder, env={"CONDA_PREFIX": str(folder)})


def test_a_sparse_partial_clone_fetches_only_what_a_gate_names(project, tmp_path):
    files = {"app/a": "a", "far/b": "b", "web/c": "c"}
    clean = sh("cat app/a && test ! -e f?r && git status --porcelain")
    set_gates(project, clean, {"run": ["cat", "c"], "cwd": "web"}, files=files)
    project.git("config", "uploadpack.allowFilter", "true")
    project.git(
        "clone", "-q", "--filter=blob:none", "--sparse", project.root.as_uri(), str(tmp_path / "clone")
    )
    project.root = tmp_path / "clone"
    project.git("sparse-checkout", "set", "app")
    report = project.report("HEAD~0..HEAD", command="gates")
    assert [(gate["status"], gate["output"]) for gate in report["gates"]] == [
        ("passed", "a"),
        ("passed", "c"),
    ]
    assert "without 1 file outside your sparse checkout" in report["notes"][0]
    missing = project.git("rev-list", "--objects", "--missing=print", "HEAD")
    assert f"?{project.git('rev-parse', 'HEAD:far/b')}" in missing


def listing(folder):
    return {
        path.relative_to(folder): os.readlink(path)
        if path.is_symlink()
        else path.is_file() and path.read_text()
        for path in folder.rglob("*")
    }


EDITS = st.tuples(
    st.sampled_from(["source", "copy"]),
    st.sampled_from(["a", "b", "a/a", "a/b"]),
    st.sampled_from(["1", "22", "folder", "link", "remove"]),
)


@given(st.lists(st.lists(EDITS, max_size=4), max_size=4))
def test_a_mirror_equals_its_source_after_any_edits_to_either(tmp_path_factory, rounds):
    top = tmp_path_factory.mktemp("mirror")
    for name in ("source", "copy", "outside"):
        (top / name).mkdir()
    for edits in rounds:
        for side, name, action in edits:
            path = top / side / name
            if path.parent.is_symlink() or not path.parent.is_dir():
                continue
            if not (action.isdigit() and path.is_file()):
                remove(path)
            if action.isdigit():
                path.write_text(action)
            elif action == "folder":
                path.mkdir()
            elif action == "link":
                path.symlink_to(top / "outside")
        expected = listing(top / "source")
        Mirror(top / "source", top / "copy", top / "record", Path.readlink).update()
        assert listing(top / "copy") == listing(top / "source") == expected and not listing(top / "outside")


def test_a_mirror_copies_only_what_changed_even_under_the_same_size_and_time(tmp_path, monkeypatch):
    source, copy = tmp_path / "source", tmp_path / "copy"
    source.mkdir()
    for name in "ab":
        (source / name).write_text("old")
    Mirror(source, copy, tmp_path / "record", Path.readlink).update()
    subprocess.run(sh("sleep 0.05; printf new > a; touch -r ../source/a a"), cwd=copy, check=True)
    copied, copystat = [], shutil.copystat
    monkeypatch.setattr(shutil, "copystat", lambda *paths: (copied.append(paths[0]), copystat(*paths)))
    Mirror(source, copy, tmp_path / "record", Path.readlink).update()
    assert copied == [str(source / "a")] and (copy / "a").read_text() == "old"


@given(
    st.sampled_from(["", "-I", "--root=", "cd '", "/usr/lib:", "file://"]),
    st.sampled_from(["", "/", "/a", "' x"]),
)
def test_only_whole_paths_are_redirected(before, after):
    redirect = Redirection([Path("/no such/app"), Path("/shop")], Path("/copy"), [], {})
    for origin in redirect.origins:
        assert redirect.text(f"{before}{origin}{after}") == f"{before}/copy{after}"
    for other in ("/shopping", "/other/shop", "http://host/shop", "http://shop", "./shop"):
        assert redirect.text(f"{before}{other}{after}") == f"{before}{other}{after}"


def test_the_pre_commit_frameworks_environment_is_not_the_projects(project, tmp_path):
    venv.create(own := tmp_path / "py_env-python3", symlinks=True)
    set_gates(project, ["python3", "-c", "import os, pytest; assert 'VIRTUAL_ENV' not in os.environ"])
    env = {
        "PRE_COMMIT": "1",
        "VIRTUAL_ENV": str(own),
        "PATH": f"{own}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    assert statuses(project, env=env) == ["passed"]


@pytest.mark.parametrize(
    "spelling", ["{root}", "~/project", "$HOME/project", '"$HOME"/project', "${{UNSET:-{root}}}", "{link}"]
)
def test_a_path_in_a_tracked_file_leads_to_the_copy(project, tmp_path, spelling):
    (tmp_path / "link").symlink_to(project.root)
    path = spelling.format(root=project.root, link=tmp_path / "link")
    files = {"check.sh": f"cd {path} && touch built && grep good {path}/value", "value": "good"}
    clean = ["git", "diff", "--exit-code"]
    set_gates(project, clean, ["sh", "check.sh"], clean, files=files | {"README.md": path})
    project.stage({"value": "bad"})
    project.write({"value": "good"})
    for _ in range(2):
        report = project.report(command="gates", env={"HOME": str(tmp_path), "PWD": str(tmp_path / "link")})
        assert [gate["status"] for gate in report["gates"]] == ["passed", "failed", "passed"]
        assert report["notes"][0].endswith("led to the copy in: check.sh.")
    assert not (project.root / "built").exists()
    project.stage({"value": "good too"})
    assert statuses(project, env={"HOME": str(tmp_path), "PWD": str(tmp_path / "link")})[1] == "passed"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("root = [/srv/shop, '/srv/shop/a b']", "root = [/copy, '/copy/a b']"),
        ("cc -I/srv/shop/include file:///srv/shop", "cc -I/copy/include file:///copy"),
        ("/srv/shop-old /srv/shop.git /mnt/srv/shop https://host/srv/shop $OUT/srv/shop", None),
        ("get('/usr/no-such-page')", None),
        ("cd /usr/bin", "cd /copy/bin"),
    ],
)
def test_only_paths_to_the_working_tree_are_rewritten(tmp_path, text, expected):
    (file := tmp_path / "script").write_text(text)
    redirect = Redirection([Path("/srv/shop"), Path("/usr")], Path("/copy"), [], {})
    assert redirect.rewrite_spelled_out(file) == bool(expected)
    assert file.read_text() == (expected or text)


def test_output_names_files_as_the_project_does(project):
    set_gates(project, sh("echo $PWD/.venv/lib/dep.py"), sh("yes $PWD/a | head -9000"))
    short, long = (gate["output"] for gate in results(project))
    assert short == ".venv/lib/dep.py\n" and long.endswith("a\n" * 100)
