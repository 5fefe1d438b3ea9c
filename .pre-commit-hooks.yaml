- id: githarness-review
  name: githarness
  description: Review the staged change.
  entry: githarness hook pre-commit
  language: python
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
  pass_filenames: false
  always_run: true # a commit that only deletes files can break things too
  verbose: true # pre-commit hides a passing hook's output, and with it the warnings

- id: githarness-pipeline
  name: githarness
  description: Judge what is pushed, with the gates, the review and the agents.
  entry: githarness hook pre-push
  language: python
  stages: [pre-push]
  minimum_pre_commit_version: "3.2.0"
  pass_filenames: false
  always_run: true
  verbose: true
