# Make `githarness`, the last job, a required check.
# TODO: fill in __OWNER__ and __COMMIT__ below: the repository that holds githarness, and a commit's SHA.
name: githarness

on:
  pull_request:
    # `edited` is for a change of base branch. Other edits run in full too, so that the newest run has a verdict.
    types: [opened, synchronize, reopened, ready_for_review, edited]
  merge_group:
  # Anyone can comment. Such a run checks out the default branch and reads the pull request only as data.
  issue_comment: # zizmor: ignore[dangerous-triggers]
    types: [created]
  pull_request_review_comment:
    types: [created]
  pull_request_review:
    types: [submitted, dismissed]

permissions: {}

jobs:
  # Holds the key. Add no step that installs, builds or runs the pull request's code.
  review:
    name: review
    if: >-
      !endsWith(github.event_name, '_comment') ||
      ((github.event.issue.pull_request || github.event.pull_request) &&
      github.event.sender.type != 'Bot' &&
      (contains(github.event.comment.body, '/githarness') || contains(github.event.comment.body, '@githarness')))
    runs-on: ubuntu-latest
    timeout-minutes: 20
    concurrency:
      group: githarness-review-${{ github.event.pull_request.number || github.event.issue.number || github.ref }}
      cancel-in-progress: false
    permissions:
      contents: read # `write` also lets it resolve the threads of fixed findings
      pull-requests: write # to comment
      actions: write # to re-run the `githarness` job after a decision
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: __OWNER__/githarness/action@__COMMIT__
        with:
          part: review
          api-key: ${{ secrets.GITHARNESS_API_KEY }}

  # Runs the pull request's code. Give it no secret.
  gates:
    name: gates
    if: github.event_name == 'pull_request' || github.event_name == 'merge_group'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    outputs:
      gates: ${{ steps.gates.outputs.gates }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      # Install here whatever the gates in quality-gates.json need.
      - uses: __OWNER__/githarness/action@__COMMIT__
        id: gates
        with:
          part: gates

  githarness:
    # A skipped job counts as passing, so a run that gives no verdict gives this job another name. GitHub shows a
    # skipped job's name as written, so the steps are skipped instead, unless the whole run is.
    name: ${{ (github.event_name == 'pull_request' || github.event_name == 'merge_group') && 'githarness' || 'no verdict' }}
    if: always() && (github.event_name != 'issue_comment' || needs.review.result != 'skipped')
    needs: [review, gates]
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
      pull-requests: write # to update the summary
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
        if: github.event_name == 'pull_request' || github.event_name == 'merge_group'
      # If you set `fail-on`, `no-model` or `bot-login`, set it here and in `review` alike.
      - uses: __OWNER__/githarness/action@__COMMIT__
        if: github.event_name == 'pull_request' || github.event_name == 'merge_group'
        with:
          part: verdict
          gate-results: ${{ needs.gates.outputs.gates }}
