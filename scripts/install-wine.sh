#!/usr/bin/env bash
# Provides Wine, and in .tools/windows a Windows Python with a virtual environment for the tests.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/apt.sh
source scripts/uv.sh
source scripts/wine.sh

fail() {
    echo "$1" >&2
    exit 1
}

# Later ones copy files and read the system's version by calls that Wine 8 lacks.
python=3.11
if [[ ! -f $windows/python/node.exe ]]; then
    command -v micromamba >/dev/null ||
        fail "Windows Python comes from conda-forge. Install micromamba and run this again."
    echo "Installing Windows Python and Node into .tools/windows"
    micromamba create --yes --quiet --prefix "$windows/python" --platform win-64 \
        --override-channels -c conda-forge "python=$python" nodejs=20 >/dev/null &
    conda_job=$!
fi
{ command -v wine && command -v ld; } >/dev/null || apt_install wine wine64 binutils ||
    fail "Could not install Wine. On Debian: sudo apt-get install wine wine64 binutils"
[[ -z ${conda_job:-} ]] || wait "$conda_job"

if [[ ! -f $windows/venv/Scripts/python.exe ]]; then
    winecfg -v win10
    wine "$windows/python/python.exe" -m venv --without-pip "Z:$windows/venv" </dev/null 2>&1 | cat
fi

# Rust's wheels ask this library for random bytes. Wine 8 has the same call under an older name.
random=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
if [[ ! -f $random ]]; then
    printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$windows/random.def"
    ld -m i386pep --shared --entry 0 "$windows/random.def" -o "$random"
fi

packages=$windows/venv/Lib/site-packages
.venv/bin/uv pip install --quiet --python .venv/bin/python --target "$packages" \
    --python-platform windows --python-version "$python" \
    --only-binary :all: --no-binary leasewright \
    --constraint constraints.txt --editable ".[postgres]" --group test-portable
