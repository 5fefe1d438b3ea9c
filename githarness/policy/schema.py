"""Prints the policy's JSON Schema: `python -m githarness.policy.schema > quality-gates.schema.json`."""

import json

from githarness.policy.model import POLICY_FILE, Policy


def json_schema() -> str:
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(header | Policy.model_json_schema() | {"title": POLICY_FILE}, indent=2)


if __name__ == "__main__":
    print(json_schema())
