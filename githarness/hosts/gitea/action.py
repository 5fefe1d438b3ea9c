"""A job in Gitea or Forgejo Actions, whose runners set GitHub's variables."""

import os
from functools import cached_property

from githarness.errors import UsageError
from githarness.git.change import Change
from githarness.git.remotes import Fetcher
from githarness.git.repository import Repository
from githarness.hosts.actions import REQUIRED_JOB, ActionsJob
from githarness.hosts.base import CodeHost, Json
from githarness.hosts.ci import optional_variable, variable
from githarness.hosts.gitea.api import GiteaApi, GiteaError
from githarness.hosts.gitea.host import REVIEW_MARKER, GiteaHost, is_built_in, is_outsider
from githarness.hosts.review import PullRequestResult

_TOKENS = ("GITHUB_TOKEN", "GITEA_TOKEN", "FORGEJO_TOKEN")


class GiteaJob(ActionsJob):
    verdict_permission = "write access to the repository"

    def __init__(self) -> None:
        super().__init__()
        if ((self.payload.get("review") or {}).get("content") or "").startswith(REVIEW_MARKER):
            self.has_work = False

    @cached_property
    def _api(self) -> GiteaApi:
        url = os.environ.get("GITHUB_API_URL") or f"{variable('GITHUB_SERVER_URL').rstrip('/')}/api/v1"
        # A runner can put the job's own token in one variable while the workflow puts the bot's in another.
        tokens = dict.fromkeys([variable(*_TOKENS), *filter(None, map(optional_variable, _TOKENS))])
        apis = [GiteaApi(url, token, variable("GITHUB_REPOSITORY")) for token in tokens]
        return next(filter(_has_account, apis), apis[0])

    def check_token(self) -> None:
        # The gates' job has such a token too, so the change's code could write as the bot.
        if is_built_in(self._api.user) and not is_outsider(self.current_pull()):
            raise UsageError(
                "githarness does not comment with the job's own token. Add the Actions secret GITHARNESS_TOKEN: "
                "a bot account's token, with the scopes read:user, write:issue and write:repository."
            )

    def host(self, change: Change) -> CodeHost:
        return GiteaHost(self._api, self.number)

    def remote(self, repository: Repository) -> Fetcher:
        return Fetcher(repository, variable("GITHUB_SERVER_URL"), optional_variable(*_TOKENS))

    def current_pull(self) -> Json:
        return dict(self._api.get(f"pulls/{self.number}"))

    def refresh_verdict(self, head: str, result: PullRequestResult) -> None:
        """The API cannot re-run a job, so this replaces the status that the verdict's job left."""
        if not result.summary or result.summary.gates_pending:
            return
        state = "success" if result.report.status == "SUCCEEDED" else "failure"
        for status in self._api.get(f"commits/{head}/status", limit=50)["statuses"] or ():
            is_verdict = status["context"].endswith(f" / {REQUIRED_JOB} (pull_request)")
            if is_verdict and status["status"] not in ("pending", state):
                update = {"state": state, "description": "Updated after a comment or review"}
                kept = {key: status[key] for key in ("context", "target_url")}
                self._api.write("POST", f"statuses/{head}", kept | update)


def _has_account(api: GiteaApi) -> bool:
    try:
        return not is_built_in(api.user)
    except GiteaError as error:
        if error.may_have_landed:  # an outage, rather than a refusal
            raise
        return False
