#!/usr/bin/env bash
# Usage: install.sh PYTHON [CACHE_FOLDER]
# Installs this checkout of githarness into a new environment, with every package checked against its hash in
# the lock files, and prints that environment's Python.
set -euo pipefail

folder=$(cd "$(dirname "$0")" && pwd)
home=$(mktemp -d "${RUNNER_TEMP:-${TMPDIR:-/tmp}}/githarness.XXXXXX")
cache=${2:-$home/cache}
# pip, uv and version managers read their configuration from the working directory, which may be the pull request.
cd "$home"

"$1" -I -m venv venv
python="$home/venv/bin/python"
[ -e "$python" ] || python="$home/venv/Scripts/python.exe"
uv_install() { "$python" -I -m uv pip install --quiet --cache-dir "$cache/uv" --python "$python" "$@"; }
{
    "$python" -I -m pip install --quiet --disable-pip-version-check --cache-dir "$cache/pip" \
        --only-binary :all: --require-hashes -r "$folder/installer.txt"
    uv_install --require-hashes -r "$folder/requirements.txt"
    uv_install --no-deps --no-build-isolation --no-index --reinstall-package githarness "$folder/.."
} >&2
echo "$python"
