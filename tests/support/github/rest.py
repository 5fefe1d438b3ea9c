"""The REST operations, under the ids that GitHub's OpenAPI description gives them."""

from tests.support.github import diff
from tests.support.github.calls import Refusal
from tests.support.github.pull import MAX_BODY, Pull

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


@operation("pulls/list", "pull-requests")
def list_pulls(hub, call):
    return [pull.json() for pull in hub.pulls.values() if pull.state == call.parameters.get("state", "open")]


@operation("pulls/create", "pull-requests")
def create_pull(hub, call):
    body, branches = call.body, hub.remote.read("branch", "--format=%(refname:short)").split()
    errors = [{"field": key, "code": "invalid"} for key in ("base", "head") if body[key] not in branches]
    if any(
        (pull.branch, pull.base, pull.state) == (body["head"], body["base"], "open")
        for pull in hub.pulls.values()
    ):
        message = f"A pull request already exists for {call.parameters['owner']}:{body['head']}."
        errors.append({"code": "custom", "message": message})
    if len(body.get("body", "")) > MAX_BODY:
        errors.append({"code": "custom", "message": f"body is too long (maximum is {MAX_BODY} characters)"})
    if errors:
        raise Refusal(422, "Validation Failed", [{"resource": "PullRequest"} | each for each in errors])
    number = len(hub.pulls) + 1
    pull = hub.pulls[number] = Pull(
        hub, number, call.token.login, body["base"], False, body.get("draft", False)
    )
    pull.title, pull.body = body["title"], body.get("body")
    pull.branch, pull.head = body["head"], hub.tip(body["head"])
    hub.remote.point(f"refs/pull/{number}/head", pull.head)
    return pull.json()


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


@operation("pulls/create-reply-for-review-comment", "pull-requests")
def create_reply(hub, call):
    pull = _pull(hub, call)
    first = _found(
        comment
        for comment in pull.review_comments
        if comment["id"] == int(call.parameters["comment_id"]) and "in_reply_to_id" not in comment
    )
    return pull.reply(first, call.token.login, call.body["body"])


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


@operation("apps/get-repo-installation", "app")
def get_installation(hub, call):
    return {"id": hub.app.installation_id, "app_id": hub.app.id, "app_slug": hub.app.slug}


@operation("apps/create-installation-access-token", "app")
def create_installation_token(hub, call):
    if int(call.parameters["installation_id"]) != hub.app.installation_id:
        raise Refusal(404, "Not Found")
    return {"token": hub.token(hub.app.permissions, hub.app.login), "expires_at": "2100-01-01T00:00:00Z"}


@operation("checks/create", "checks")
def create_check(hub, call):
    hub.check_runs.append({"id": next(hub.ids), "external_id": "", "conclusion": None} | call.body)
    return hub.check_runs[-1]


@operation("checks/update", "checks")
def update_check(hub, call):
    check = _found(each for each in hub.check_runs if each["id"] == int(call.parameters["check_run_id"]))
    check.update(call.body)
    return check


@operation("checks/list-for-ref", "checks")
def list_checks(hub, call):
    wanted = (call.parameters["ref"], call.parameters["check_name"])
    return "check_runs", [each for each in hub.check_runs if (each["head_sha"], each["name"]) == wanted]
