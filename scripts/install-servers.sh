#!/usr/bin/env bash
# Provides the programs that tests start. Tests skip what is still missing, except in CI.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/apt.sh

has() {
    local path=$PATH:/usr/sbin:$PWD/.tools/bin folder
    for folder in /usr/lib/postgresql/*/bin; do path+=:$folder; done
    PATH=$path command -v "$1" >/dev/null
}

has_full_chromium() {
    has chromium || .venv/bin/python -c '
from leasewright.browser.chromium.finder import find_browser
find_browser(None, headless=False)' 2>/dev/null
}

install_from_conda_forge() {
    local verb=create
    has micromamba || return 1
    [[ ! -d .tools/conda-meta ]] || verb=install
    echo "Installing into .tools: $*"
    micromamba "$verb" --yes --quiet --prefix "$PWD/.tools" --override-channels -c conda-forge "$@"
}

report_missing() {
    echo "Could not install $1. Tests that need it will be skipped. $2" >&2
    [[ -z ${CI:-} ]]
}

system=""
has initdb || system+=" postgresql"
has pgbouncer || system+=" pgbouncer"
has redis-server || system+=" redis-server"
has faketime || system+=" faketime"
has Xvfb || [[ $(uname) == Darwin ]] || system+=" xvfb xauth"
has xdotool || [[ $(uname) == Darwin ]] || system+=" xdotool"
has soffice || system+=" libreoffice-calc-nogui"
has npm || system+=" npm"
has_full_chromium || system+=" chromium"

conda=""
has weed || conda+=" seaweedfs"
has temporal || conda+=" temporalio-cli"

{
    [[ -z $conda ]] || install_from_conda_forge $conda ||
        report_missing "${conda# }" "Install micromamba and run this again, or put weed and temporal on PATH."
} &
conda_job=$!
status=0
[[ -z $system ]] || apt_install $system ||
    report_missing "${system# }" "On Debian: sudo apt-get install$system" || status=1
wait "$conda_job"
packages="xlsx@0.18.5 @modelcontextprotocol/sdk@1.32.3 @modelcontextprotocol/client@2.6.0"
for package in $packages; do
    [[ ! -d .tools/node_modules/${package%@*} ]] || continue
    # All at once, since npm removes those that it is not asked for.
    npm install --silent --no-save --ignore-scripts --prefix .tools $packages ||
        report_missing "$packages" "Install npm and run this again." || status=1
    break
done
exit "$status"
