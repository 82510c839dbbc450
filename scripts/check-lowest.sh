#!/usr/bin/env bash
# Installs the lowest version of each dependency that pyproject.toml allows, and runs jobs on those.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/uv.sh

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

echo "Installing the lowest declared versions"
.venv/bin/uv venv --quiet --python .venv/bin/python "$folder"
# Not the extra `mcp`, which would raise several of them.
.venv/bin/uv pip install --quiet --python "$folder" --resolution lowest-direct \
    --editable '.[postgres,otel]'
.venv/bin/uv pip install --quiet --python "$folder" pytest pytest-asyncio pytest-timeout

PATH=$folder/bin:$PATH:$PWD/.tools/bin
unset PYTHONDONTWRITEBYTECODE
TMPDIR=$folder leasewright demo --jobs 2 --render-seconds 0
# Between them, these use the libraries that the demo does not.
pytest -q -p no:cacheprovider tests/cli/test_main.py tests/web/test_metrics.py \
    tests/worker/test_tracing.py tests/browser/test_playwright_internals.py
