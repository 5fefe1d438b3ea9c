# githarness reviews itself. After `make test`: .venv/bin/pre-commit install
default_install_hook_types: [pre-commit, pre-push]
repos:
  - repo: local
    hooks:
      - id: githarness-review
        name: githarness
        entry: .venv/bin/githarness hook pre-commit
        language: system
        stages: [pre-commit]
        pass_filenames: false
        always_run: true
        verbose: true
      - id: githarness-pipeline
        name: githarness
        entry: .venv/bin/githarness hook pre-push
        language: system
        stages: [pre-push]
        pass_filenames: false
        always_run: true
        verbose: true
