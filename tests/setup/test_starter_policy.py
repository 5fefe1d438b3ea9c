import json

import pytest

from githarness.setup.starter_policy import propose_gates


@pytest.mark.parametrize(
    ("scripts", "is_proposed"),
    [
        ({"test": "cross-env CI=1 jest --ci"}, True),
        ({"test": "tsc && node --import tsx --test"}, True),
        ({"test": "run-s lint unit", "lint": "eslint .", "unit": "vitest run"}, True),
        ({"test": "bun test"}, True),
        ({"test": "npm run test:unit", "test:unit": "java Main"}, False),
        ({"test": 'echo "Error: no test specified" && exit 1'}, False),
    ],
)
def test_proposes_a_package_only_if_its_tests_can_be_counted(project, scripts, is_proposed):
    manifest = json.dumps({"scripts": scripts})
    project.write({f"{folder}/package.json": manifest for folder in ("web", "examples/a", "vendor/b")})
    assert [gate["id"] for gate in propose_gates(project.repository)] == (["npm:web"] if is_proposed else [])
