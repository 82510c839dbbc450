#!/usr/bin/env bash
# Runs the demo and the quick tests on the newest Python.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/uv.sh

python=3.15
if ! command -v micromamba >/dev/null; then
    echo "Python $python comes from conda-forge. Install micromamba and run this again." >&2
    exit 1
fi

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

echo "Installing Python $python"
# With a cache of its own, since the install for Wine may be writing to the usual one.
CONDA_PKGS_DIRS=$folder/cache micromamba create --yes --quiet --prefix "$folder/python" \
    --override-channels -c conda-forge "python=$python" >/dev/null
.venv/bin/uv venv --quiet --python "$folder/python/bin/python" "$folder/venv"
# The rest of the group `test` is for tests that are not quick.
.venv/bin/uv pip install --quiet --python "$folder/venv" --constraint constraints.txt \
    --editable '.[mcp,notify,postgres]' --group test-portable aiosmtpd xlsxwriter

PATH=$folder/venv/bin:$PATH:$PWD/.tools/bin
unset PYTHONDONTWRITEBYTECODE
TMPDIR=$folder leasewright demo --jobs 2 --render-seconds 0
pytest -q -p no:cacheprovider -n 3 --dist loadfile -m quick
# Only here can annotations be left unquoted, so this one runs with a browser too.
pytest -q -p no:cacheprovider tests/tasks/test_annotations.py -m "not quick"
