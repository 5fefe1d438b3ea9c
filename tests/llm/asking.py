"""The question that the model tests ask."""

from pydantic import BaseModel, Field

from tests.support.model import Http


class Item(BaseModel):
    """Not sent."""

    title: str = Field(description="Not sent.", max_length=500)
    line: int | None = None


class Reply(BaseModel):
    findings: list[Item] = []


GOOD = {"findings": [{"title": "Off by one", "line": 3}]}
ANSWER = Reply(**GOOD)


def ask(client, user="Review this.", **options):
    return client.ask("critique", "You review code.", user, Reply, **options)


def refusal(status, message="No.", headers=None, **fields):
    return Http(status, {"error": {"message": message, **fields}}, headers or {})
