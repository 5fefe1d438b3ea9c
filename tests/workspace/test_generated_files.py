"""What installing a project leaves beside its tracked files."""

import json
import sys


def gate(code):
    return json.dumps({"gates": [{"id": "check", "run": [sys.executable, "-c", code]}]})


def test_an_ignored_version_file_is_borrowed_but_no_other(project):
    check = "import os, shop._version; assert not os.path.exists('shop/local.py')"
    project.commit(
        {"quality-gates.json": gate(check), "shop/__init__.py": "", ".gitignore": "_version.py\nlocal.py\n"}
    )
    project.write({"shop/_version.py": "VERSION = '1'\n", "shop/local.py": ""})
    assert project.report(command="gates")["gates"][0]["status"] == "passed"


def test_vitest_may_write_into_its_own_package_without_changing_the_users(project):
    record = "node_modules/vitest/dist/record"
    manifest = '{"scripts": {"test": "vitest --typecheck"}}'
    project.commit(
        {"quality-gates.json": gate(f"open('{record}', 'w').write('new')"), "package.json": manifest}
    )
    project.write({record: "old"})
    assert project.report(command="gates")["gates"][0]["status"] == "passed"
    assert (project.root / record).read_text() == "old"
