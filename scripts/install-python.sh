#!/usr/bin/env bash
# Makes .venv and installs the package in it, with a dependency group unless that is "demo".
set -euo pipefail
cd "$(dirname "$0")/.."
group=$1

find_python() {
    for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    echo "Leasewright needs Python 3.11 or later. Install it, or run make with PYTHON=PATH." >&2
    return 1
}

if [[ ! -x .venv/bin/pip ]]; then
    python=$(find_python)
    "$python" -m venv .venv
fi

echo "Installing Python packages for $group into .venv"
# uv installs several times faster than pip, but does not read pip's choice of index.
[[ -x .venv/bin/uv ]] || .venv/bin/pip install --quiet --disable-pip-version-check uv
index=${PIP_INDEX_URL:-$(.venv/bin/pip config get global.index-url 2>/dev/null || true)}
[[ -z $index ]] || export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$index}

case $group in
    demo) wanted=(--editable .) ;;
    *) wanted=(--editable '.[all]' --group "$group") ;;
esac
.venv/bin/uv pip install --quiet --python .venv/bin/python --constraint constraints.txt "${wanted[@]}"
