#!/usr/bin/env python3
"""Rewrite openapi.json with the request half of the operations that the loopback GitHub serves.

npm pack @octokit/openapi@24.0.0 && tar xzf octokit-openapi-24.0.0.tgz
python -m tests.support.github.extract_openapi package
"""

import json
import sys
from pathlib import Path

from tests.support.github.rest import OPERATIONS

PROSE = {"description", "example", "examples", "title"}


def inline(node, description, names=False):
    """`node` as plain JSON Schema: references resolved, prose dropped, `nullable` spelled as a type."""
    if isinstance(node, list):
        return [inline(item, description) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, *steps = node["$ref"].split("/")
        return inline(description[steps[0]][steps[1]][steps[2]], description)
    plain = {
        key: inline(value, description, names=key == "properties")
        for key, value in node.items()
        if names or not (key in PROSE or key.startswith("x-"))
    }
    if plain.pop("nullable", False) and "type" in plain:
        plain["type"] = [plain["type"], "null"]
    return plain


def main(package):
    description = json.loads((package / "generated/api.github.com.json").read_bytes())
    operations = {}
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            if operation["operationId"] in OPERATIONS:
                body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
                parameters = inline(operation.get("parameters", []), description)
                operations[operation["operationId"]] = {
                    "method": method.upper(),
                    "path": path,
                    "status": int(min(operation["responses"])),
                    "parameters": {each["name"]: each["schema"] for each in parameters},
                    "body": inline(body.get("schema"), description),
                }
    extract = {
        "source": f"github/rest-api-description, as @octokit/openapi {description['info']['version']}",
        "license": (package / "LICENSE").read_text(encoding="utf-8"),
        "operations": operations,
    }
    Path(__file__).with_name("openapi.json").write_text(
        json.dumps(extract, indent=1) + "\n", encoding="utf-8"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
