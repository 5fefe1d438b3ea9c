"""Routing and checking of requests by GitHub's own OpenAPI description (see extract_openapi.py)."""

import json
import re
from functools import cache
from pathlib import Path

from jsonschema import Draft4Validator


@cache
def operations():
    return json.loads(Path(__file__).with_name("openapi.json").read_bytes())["operations"]


def route(method, path):
    """The operation's id and its path parameters; (None, {}) if the extract has no such operation."""
    for name, operation in operations().items():
        pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", operation["path"])
        if operation["method"] == method and (match := re.fullmatch(pattern, path)):
            return name, match.groupdict()
    return None, {}


def violations(name, parameters, body):
    """How a request departs from the description. Unknown keys count, although GitHub ignores them."""
    operation = operations()[name]
    declared = operation["parameters"]
    typed = {
        key: int(value) if declared.get(key, {}).get("type") == "integer" and value.isdigit() else value
        for key, value in parameters.items()
    }
    checks = [({"properties": declared}, typed)]
    if operation["body"] and (body is not None or "required" in operation["body"]):
        checks.append((operation["body"], body))
    return [
        error.message
        for schema, value in checks
        for error in Draft4Validator(_closed(schema)).iter_errors(value)
    ]


def _closed(schema):
    if "items" in schema:
        return schema | {"items": _closed(schema["items"])}
    if "properties" not in schema:
        return schema
    properties = {name: _closed(each) for name, each in schema["properties"].items()}
    return {"additionalProperties": False} | schema | {"properties": properties}
