"""What can be checked of deploy/ without a container engine or a cluster."""

import json
import shutil
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from githarness.server.config import PREFIX, Config
from tests.support.programs import output_of

DEPLOY = Path(__file__).parents[2] / "deploy"
KUBERNETES = "1.33"


@pytest.fixture
def folder(tmp_path):
    copy = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))
    shutil.copy(copy / "env.example", copy / ".env")
    return copy


def services(folder, *overlays):
    files = [f"--file={name}" for name in ("compose.yaml", *overlays)]
    return json.loads(output_of("docker-compose", *files, "config", "--format=json", cwd=folder))["services"]


def test_compose_has_no_default_password(folder):
    with pytest.raises(AssertionError, match=r"PASSWORD.*set it in \.env"):
        services(folder)


def test_compose_configures_the_server_and_loosens_only_workers(folder):
    filled = (folder / ".env").read_text().replace("PASSWORD=", "PASSWORD=abc").replace("''", "'one\ntwo'")
    (folder / ".env").write_text(filled)
    plain, loosened = services(folder), services(folder, "compose.sandbox.yaml")
    given = {
        name.removeprefix(PREFIX).lower(): value for name, value in plain["worker"]["environment"].items()
    }
    assert given.keys() - Config.model_fields.keys() == {"postgres_password", "redis_password"}
    assert (given["database_url"], given["app_key"]) == (
        "postgresql://githarness:abc@postgres/githarness",
        "one\ntwo",
    )
    assert [port["host_ip"] for each in plain.values() for port in each.get("ports", ())] == ["127.0.0.1"]
    assert [name for name in plain if plain[name] != loosened[name]] == ["worker"]
    assert {"no-new-privileges:true", "seccomp=unconfined"} <= set(loosened["worker"]["security_opt"])


@pytest.mark.parametrize("variant", ["kubernetes", "kubernetes-sandbox"])
def test_manifests_fit_the_schema_and_run_unprivileged(variant):
    objects = list(yaml.safe_load_all(output_of("kubectl", "kustomize", DEPLOY / variant)))
    for each in [*objects, yaml.safe_load((DEPLOY / "kubernetes" / "autoscaler.yaml").read_text())]:
        kubernetes_validate.validate(each, KUBERNETES, strict=True)
    pods = [each["spec"]["template"]["spec"] for each in objects if each["kind"] == "Deployment"]
    rights = [pod["securityContext"] | pod["containers"][0]["securityContext"] for pod in pods]
    assert all(each["runAsNonRoot"] and each["capabilities"] == {"drop": ["ALL"]} for each in rights)
    profiles = [each["seccompProfile"]["type"] for each in rights]
    assert profiles == ["RuntimeDefault", "Unconfined" if "sandbox" in variant else "RuntimeDefault"]
