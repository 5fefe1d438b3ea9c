"""The three GraphQL operations, recognised by their field names. Replies hold every field that is served."""

import re

from tests.support.github.calls import Refusal

FIELDS = {"resolveReviewThread": "resolve", "reviewThreads": "threads", "editor": "editor"}


def operation(body):
    return next((f"graphql/{name}" for field, name in FIELDS.items() if field in body["query"]), None)


def answer(hub, call):
    function = {"graphql/threads": _threads, "graphql/editor": _editor, "graphql/resolve": _resolve}
    try:
        call.token.require("pull-requests", "read")
        return {"data": function[call.operation](hub, call)}
    except Refusal as refusal:  # GraphQL reports errors inside a 200
        kind = {403: "FORBIDDEN", 404: "NOT_FOUND", 422: "EXCESSIVE_PAGINATION"}[refusal.status]
        return {"data": None, "errors": [{"type": kind, "message": refusal.body["message"]}]}


def _argument(call, field, name):
    """An argument of a field, whether a literal or a variable."""
    match = re.search(rf'\b{field}\s*\([^)]*?\b{name}\s*:\s*(\$?)"?([\w=-]+)', call.body["query"])
    return match and (call.body.get("variables", {}).get(match[2]) if match[1] else match[2])


def _comment(pull, comment):
    login = pull.editors.get(comment["id"])
    editor = login and {"login": login.removesuffix("[bot]")}  # unlike REST, GraphQL drops an app's suffix
    return {"id": comment["node_id"], "databaseId": comment["id"], "editor": editor}


def _threads(hub, call):
    pull = hub.pulls.get(int(_argument(call, "pullRequest", "number")))
    if pull is None:
        raise Refusal(404, "Could not resolve to a PullRequest.")
    size = int(_argument(call, "reviewThreads", "first") or 0)
    if not 1 <= size <= 100:
        raise Refusal(422, "`first` must be between 1 and 100.")
    start = int(_argument(call, "reviewThreads", "after") or 0)
    firsts = [each for each in pull.review_comments if "in_reply_to_id" not in each]
    nodes = [
        {
            "id": f"PRRT_{first['id']}",
            "isResolved": first["id"] in pull.resolved_by,
            "resolvedBy": {"login": pull.resolved_by[first["id"]]}
            if first["id"] in pull.resolved_by
            else None,
            "comments": {"nodes": [_comment(pull, first)]},
        }
        for first in firsts[start : start + size]
    ]
    page = {"hasNextPage": start + size < len(firsts), "endCursor": str(start + size)}
    return {"repository": {"pullRequest": {"reviewThreads": {"nodes": nodes, "pageInfo": page}}}}


def _editor(hub, call):
    for pull in hub.pulls.values():
        for comment in pull.issue_comments + pull.review_comments:
            if comment["node_id"] == _argument(call, "node", "id"):
                return {"node": _comment(pull, comment)}
    raise Refusal(404, "Could not resolve to a node.")


def _resolve(hub, call):
    call.token.require("pull-requests", "write")
    call.token.require("contents", "write")
    thread = _argument(call, "resolveReviewThread", "threadId") or call.body["variables"]["input"]["threadId"]
    for pull in hub.pulls.values():
        for first in pull.review_comments:
            if thread == f"PRRT_{first['id']}":
                pull.resolve(first, call.token.login)
                return {"resolveReviewThread": {"thread": {"id": thread, "isResolved": True}}}
    raise Refusal(404, "Could not resolve to a node.")
