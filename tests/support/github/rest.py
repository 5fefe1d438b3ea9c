"""The REST operations, under the ids that GitHub's OpenAPI description gives them."""

from tests.support.github import diff
from tests.support.github.calls import Refusal

OPERATIONS = {}
REVIEW_STATES = {"COMMENT": "COMMENTED", "APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED"}


def operation(name, scope=None):
    def register(function):
        OPERATIONS[name] = (function, scope)
        return function

    return register


def answer(hub, call):
    function, scope = OPERATIONS[call.operation]
    if "repo" in call.parameters and "{owner}/{repo}".format(**call.parameters) != hub.full_name:
        raise Refusal(404, "Not Found")
    if scope:
        call.token.require(scope, "write" if call.is_write else "read")
    return function(hub, call)


def _found(matches):
    for match in matches:
        return match
    raise Refusal(404, "Not Found")


def _pull(hub, call):
    number = int(call.parameters.get("pull_number") or call.parameters["issue_number"])
    return _found(pull for pull in hub.pulls.values() if pull.number == number)


def _edit(hub, call, collection):
    pull, comment = _found(
        (pull, comment)
        for pull in hub.pulls.values()
        for comment in getattr(pull, collection)
        if comment["id"] == int(call.parameters["comment_id"])
    )
    return pull.edit(comment, call.token.login, call.body["body"])


@operation("users/get-authenticated")
def get_user(hub, call):
    if call.token.login.endswith("[bot]"):
        raise Refusal(403, "Resource not accessible by integration")
    return hub.user_json(call.token.login)


@operation("repos/get-collaborator-permission-level")
def get_permission(hub, call):
    login = call.parameters["username"]
    role = hub.roles.get(login, "none")
    permission = {"maintain": "write", "triage": "read"}.get(role, role)
    return {"permission": permission, "role_name": role, "user": hub.user_json(login)}


@operation("pulls/get", "pull-requests")
def get_pull(hub, call):
    return _pull(hub, call).json()


@operation("pulls/list-files", "pull-requests")
def list_files(hub, call):
    return _pull(hub, call).files()


@operation("pulls/list-review-comments", "pull-requests")
def list_review_comments(hub, call):
    return _pull(hub, call).listed_review_comments()


@operation("pulls/list-reviews", "pull-requests")
def list_reviews(hub, call):
    return _pull(hub, call).reviews


@operation("pulls/create-review", "pull-requests")
def create_review(hub, call):
    pull, login, body = _pull(hub, call), call.token.login, call.body
    commit = body.get("commit_id", pull.head)
    state = REVIEW_STATES.get(body.get("event"))
    if state is None:
        hub.violations.append("A review without `event` stays pending, where nobody sees it.")
        error = "Event is missing"
    elif state != "APPROVED" and not body.get("body"):
        error = "Body is required for this event"
    elif state != "COMMENTED" and login == pull.author:
        error = "Can not approve or request changes on your own pull request"
    elif commit not in hub.remote.read("rev-list", pull.head, f"^{pull.base_sha}").split():
        error = "The commitOID is not part of the pull request"
    else:
        files = pull.files(commit)
        error = next(
            filter(None, (diff.anchor_error(files, each) for each in body.get("comments", []))), None
        )
    if error:
        raise Refusal(422, "Unprocessable Entity", [error])
    return pull.review(login, state, body.get("body", ""), commit, body.get("comments", []))


@operation("pulls/update-review-comment", "pull-requests")
def update_review_comment(hub, call):
    return _edit(hub, call, "review_comments")


@operation("issues/list-comments", "pull-requests")
def list_comments(hub, call):
    return _pull(hub, call).issue_comments


@operation("issues/create-comment", "pull-requests")
def create_comment(hub, call):
    return _pull(hub, call).comment(call.token.login, call.body["body"])


@operation("issues/update-comment", "pull-requests")
def update_comment(hub, call):
    return _edit(hub, call, "issue_comments")


@operation("actions/list-workflow-runs-for-repo", "actions")
def list_runs(hub, call):
    filters = {key: call.parameters[key] for key in ("head_sha", "event", "status") if key in call.parameters}
    runs = [run for run in reversed(hub.workflow_runs) if filters.items() <= run.items()]
    return "workflow_runs", [{key: run[key] for key in run if key != "jobs"} for run in runs]


@operation("actions/list-jobs-for-workflow-run", "actions")
def list_jobs(hub, call):
    return "jobs", _found(
        run["jobs"] for run in hub.workflow_runs if run["id"] == int(call.parameters["run_id"])
    )


@operation("actions/re-run-job-for-workflow-run", "actions")
def rerun_job(hub, call):
    number = int(call.parameters["job_id"])
    run, job = _found((run, job) for run in hub.workflow_runs for job in run["jobs"] if job["id"] == number)
    if run["status"] != "completed":
        raise Refusal(403, "The workflow run containing this job is already running")
    run["status"] = "queued"
    job.update(status="queued", conclusion=None)
    return {}
