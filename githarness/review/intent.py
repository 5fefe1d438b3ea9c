"""What the author says that a change does. The reviewer is shown it as a claim to test."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from githarness.git.change import Change
from githarness.git.history import messages_with_paths
from githarness.git.remotes import current_branch
from githarness.review.guidance import lines_within, quoted
from githarness.secrets import mask
from githarness.text import pattern, shorten, split_lines
from githarness.tools.visibility import Visibility

_TRAILER = r"(?i)([\w-]+-by|change-id): "
_MOST_COMMITS = 20


@dataclass(frozen=True)
class Intent:
    branch: str | None = None
    title: str = ""  # of a pull request, as is `body`
    body: str = ""
    messages: Sequence[str] = ()

    def completed(self, change: Change, visibility: Visibility) -> "Intent":
        """With what git knows, masked as the change is. A commit that touches a withheld file describes that too."""
        repository = change.repository
        head = repository.commit(change.head)
        is_checked_out = head in (None, repository.commit("HEAD"))
        since = repository.commit(change.base) or change.trusted
        branch = self.branch or (current_branch(repository) if is_checked_out else None)
        commits = messages_with_paths(repository, head, since, _MOST_COMMITS) if head else []
        masked = partial(mask, known=change.files[0].latest.known_credentials())
        return Intent(
            branch and masked(branch),
            masked(self.title),
            masked(self.body),
            [
                masked(message)
                for message, paths in commits
                if not any(map(visibility.withheld_reason, paths))
            ],
        )

    def text(self, tokens: int) -> str:
        """Every line is quoted, so that none can pose as a heading. Each text gets an equal share of `tokens`."""
        texts = [f"Commit: {message}" for message in self.messages]
        if self.title or self.body:
            texts.insert(0, f"Pull request: {self.title}\n{self.body}")
        lines = [f"Branch: {self.branch}"] if self.branch and self.branch not in ("main", "master") else []
        for index, text in enumerate(texts):
            share = tokens // 2 if texts[1:] and not index else tokens // (2 * len(texts) - 2 or 1)
            kept = (line for line in split_lines(text) if line.strip() and not pattern(_TRAILER).match(line))
            lines += lines_within([shorten(line, max(40, 2 * share)) for line in kept], share)
        return quoted("The author's words, a claim to test", lines) if lines else ""
