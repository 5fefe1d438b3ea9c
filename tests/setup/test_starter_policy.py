import json

import pytest

from githarness.policy.loading import parse_policy
from githarness.setup.starter_policy import propose_gates, write_first_policy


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


def test_without_a_known_runner_it_shows_a_gate_that_is_valid(project):
    project.write({"composer.json": "{}", "tests/ATest.php": ""})
    example = write_first_policy(project.repository)[-1]
    assert parse_policy(f"{{{example}}}".encode()).gates[0].run == ["make", "test"]


def test_rspec_is_proposed_where_a_gemfile_has_specs(project):
    project.commit({"Gemfile": "", "site/Gemfile": ""})
    assert propose_gates(project.repository) == []
    project.commit({"spec/uri_spec.rb": ""})
    assert propose_gates(project.repository) == [{"id": "rspec", "run": ["bundle", "exec", "rspec"]}]
