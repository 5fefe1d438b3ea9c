"""Each project's own runner, really run in the sandbox."""

import json

import pytest

from githarness.workspace.create import cache_folder
from tests.agents.proof.scenes import BROKEN, RIGHT, TEST, WRONG, policy, prove, script, writes
from tests.support.gates import needs

GO = (
    {"svc/go.mod": "module shop\n\ngo 1.18\n"},
    ("svc/shop.go", "package shop\n\nfunc Double(n int) int {\n@\n}\n", "\treturn n * 3", "\treturn n * 2"),
    "svc/double_test.go",
    'package shop\n\nimport "testing"\n\nfunc TestDouble(t *testing.T) {\n'
    '\tif got := Double(2); got != 4 {\n\t\tt.Fatalf("got %d", got)\n\t}\n}\n',
    ("Double(2)", "Absent(2)"),
)
CARGO = (
    {"Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n'},
    ("src/lib.rs", "pub fn double(n: i32) -> i32 {\n@\n}\n", "    n * 3", "    n * 2"),
    "tests/double.rs",
    "#[test]\nfn doubles() {\n    assert_eq!(shop::double(2), 4);\n}\n",
    ("shop::double", "shop::absent"),
)
SCRIPT = ("web/shop.js", "exports.double = (n) => {\n@\n};\n", "  return n * 3;", "  return n * 2;")
CHECK = "test('doubles', () => {\n  require('node:assert').equal(double(2), 4);\n});\n"
NODE = (
    {"web/package.json": "{}"},
    SCRIPT,
    "web/double.test.js",
    f"const test = require('node:test');\nconst {{ double }} = require('./shop.js');\n{CHECK}",
    ("const { double }", "const {{ double }"),
)
PYTEST = (
    policy(["python", "-m", "pytest", "tests"]),
    ("shop.py", BROKEN.replace(WRONG, "@"), WRONG, RIGHT),
    "tests/test_total.py",
    TEST,
    ("import total", "import absent"),
)


def proves(project, model, files, source, test_path, test, spoilt):
    path, text, wrong, right = source
    project.commit(files)
    project.stage({path: text.replace("@", wrong)})
    script(model, {test_path: test}, suggestion=right, path=path, quote=wrong)
    model.script["critique"] = model.critique
    finding = prove(project)[1]
    assert finding["evidence"] == "reproduced", finding["proof"]
    model.script["test_engineer"] = writes({test_path: test.replace(*spoilt)})
    assert "does not import, compile or start" in prove(project)[1]["proof"]["note"]
    return finding["proof"]


@pytest.mark.parametrize(
    ("case", "command", "failure"),
    [
        pytest.param(PYTEST, "python -m pytest", "assert 3 == 5", id="pytest"),
        pytest.param(GO, "go test", "got 6", id="go", marks=[needs("go"), pytest.mark.slow]),
        pytest.param(CARGO, "cargo test", "left: 6", id="cargo", marks=needs("cargo")),
        pytest.param(NODE, "node --test", "6 == 4", id="node", marks=needs("node")),
    ],
)
def test_a_failure_is_proof_and_a_broken_test_is_not(project, model, case, command, failure):
    proof = proves(project, model, *case)
    assert proof["command"].startswith(command)
    assert failure in proof["output"]
    assert str(cache_folder()) not in proof["output"]
    assert "node:internal" not in proof["output"]


@pytest.mark.slow
@needs("npm")
@pytest.mark.parametrize(
    ("runner", "version", "imports"),
    [
        ("jest", "29", "const { double } = require('./shop.js');\n"),
        ("vitest", "2", "import { test } from 'vitest';\nimport { double } from './shop.js';\n"),
    ],
    ids=["jest", "vitest"],
)
def test_runners_from_npm(project, model, runner, version, imports):
    manifest = json.dumps({"devDependencies": {runner: version}})
    files = {"web/package.json": manifest, ".gitignore": "node_modules\npackage-lock.json\n"}
    project.write(files)
    installed = project.execute("npm", "install", "--no-audit", "--no-fund", cwd="web")
    assert installed.returncode == 0, installed.stderr
    test = imports + "test('doubles', () => {\n  if (double(2) !== 4) throw Error(`got ${double(2)}`);\n});\n"
    proof = proves(project, model, files, SCRIPT, "web/double.test.js", test, ("./shop.js", "./absent.js"))
    assert proof["command"].startswith(runner)
    assert "got 6" in proof["output"]
