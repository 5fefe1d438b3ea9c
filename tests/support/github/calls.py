"""A request to the loopback GitHub, the token that made it, and its refusal."""

from dataclasses import dataclass, field


@dataclass
class Token:
    login: str
    permissions: dict

    def require(self, scope, level):
        if self.permissions.get(scope) not in (level, "write"):
            raise Refusal(403, "Resource not accessible by integration")


@dataclass
class Call:
    operation: str  # OpenAPI's operationId, or graphql/threads, graphql/editor, graphql/resolve
    method: str
    token: Token | None
    parameters: dict
    body: dict | None
    status: int = 0

    @property
    def is_write(self):
        if self.operation.startswith("graphql/"):
            return self.operation == "graphql/resolve"
        return self.method != "GET"


class Refusal(Exception):
    def __init__(self, status, message, errors=(), headers=None):
        self.status, self.headers = status, headers or {}
        self.body = {"message": message, "status": str(status)} | ({"errors": list(errors)} if errors else {})


@dataclass
class Fault:
    operation: str
    refusal: Refusal = field(default_factory=lambda: Refusal(502, "Server Error"))
    stored: bool = False
    times: int = 1
