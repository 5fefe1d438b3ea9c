name: githarness
description: Review a pull request, run its gates, and give one verdict.

inputs:
  api-key:
    description: The model provider's key. Pass it only in a job that never runs the pull request's code.
  provider:
    description: The provider that the key belongs to. Empty means DeepSeek, or the endpoint in base-url.
  model:
    description: The model, instead of the provider's default.
  base-url:
    description: An OpenAI-compatible endpoint.
  fail-on:
    description: Fail on findings of this severity or worse (critical, major or minor), if stricter than the policy.
  no-model:
    description: "`true` leaves the model out, so that the built-in checks and the gates decide."
    default: "false"
  github-token:
    description: The token that reads the pull request and posts the comments.
    default: ${{ github.token }}
  bot-login:
    description: The account that github-token posts as, unless it is github-actions[bot].
  part:
    description: This job's share of the work (review, gates or verdict). Empty reviews, without gates, and fails on its own verdict.
  gate-results:
    description: For the verdict, the `gates` output of the job that ran the gates.

outputs:
  status:
    description: SUCCEEDED, FAILED or BLOCKED.
    value: ${{ steps.pr.outputs.status }}
  critical:
    description: The number of open Critical findings.
    value: ${{ steps.pr.outputs.critical }}
  major:
    description: The number of open Major findings.
    value: ${{ steps.pr.outputs.major }}
  minor:
    description: The number of open Minor findings.
    value: ${{ steps.pr.outputs.minor }}
  gates:
    description: The gates' results, to pass on as gate-results.
    value: ${{ steps.pr.outputs.gates }}

# The workspace holds the pull request, which must stay data. So every Python runs with -I, which keeps the
# working directory off the import path, and only the last step runs in the workspace: pip, uv and version
# managers read their configuration from the working directory.
runs:
  using: composite
  steps:
    - name: Look for Python, and name the cache
      id: runner
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        FOLDER: ${{ github.action_path }}
      run: |
        echo "lock=$({ python3 -I -V 2>&1 || true; cat "$FOLDER"/*.txt; } | git hash-object --stdin)" >> "$GITHUB_OUTPUT"
        probe='import ensurepip, sys; assert sys.version_info >= (3, 11); print(sys.executable)'
        echo "python=$(python3 -I -c "$probe" 2>/dev/null || true)" >> "$GITHUB_OUTPUT"

    - name: Fetch Python
      id: fetched
      if: steps.runner.outputs.python == ''
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.12"
        update-environment: false

    # The pull request's code can write to the cache from the gates' job, and so to any file of a job that
    # restores it. The jobs that hold the key, comment or give the verdict therefore do without it.
    - name: Cache the dependencies
      if: inputs.part == 'gates'
      uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ runner.temp }}/githarness-cache
        key: githarness-${{ runner.os }}-${{ runner.arch }}-${{ steps.runner.outputs.lock }}

    - name: Install githarness
      id: install
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.runner.outputs.python || steps.fetched.outputs.python-path }}
        FOLDER: ${{ github.action_path }}
      run: |
        python=$(bash "$FOLDER/install.sh" "$PYTHON" "$PWD/githarness-cache")
        echo "python=$python" >> "$GITHUB_OUTPUT"

    - name: Run githarness
      id: pr
      shell: bash
      env:
        GITHARNESS_API_KEY: ${{ inputs.api-key }}
        GITHARNESS_PROVIDER: ${{ inputs.provider }}
        GITHARNESS_MODEL: ${{ inputs.model }}
        GITHARNESS_BASE_URL: ${{ inputs.base-url }}
        GITHARNESS_BOT_LOGIN: ${{ inputs.bot-login }}
        GITHARNESS_GATE_RESULTS: ${{ inputs.gate-results }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
        ACTION_PYTHON: ${{ steps.install.outputs.python }}
        ACTION_PART: ${{ inputs.part }}
        ACTION_FAIL_ON: ${{ inputs.fail-on }}
        ACTION_NO_MODEL: ${{ inputs.no-model }}
      run: |
        set -- pr
        [ -z "$ACTION_PART" ] || set -- "$@" --part "$ACTION_PART"
        [ -z "$ACTION_FAIL_ON" ] || set -- "$@" --fail-on "$ACTION_FAIL_ON"
        case "$ACTION_NO_MODEL" in
          true | True | TRUE) set -- "$@" --no-model ;;
          false | False | FALSE | "") ;;
          *) echo "::error::The input no-model must be true or false."; exit 2 ;;
        esac
        code=0
        "$ACTION_PYTHON" -I -X utf8 -m githarness "$@" || code=$?
        # Only the verdict's job is re-run after a decision, so a red review job would stay red.
        # A run that broke off wrote no counts, and does fail.
        case "$ACTION_PART:$code" in
          review:1 | review:3) grep -q '^critical=' "$GITHUB_OUTPUT" || exit "$code" ;;
          *) exit "$code" ;;
        esac
