#!/usr/bin/env bash
# Provides a browser: one that is installed, else Playwright's download, else the system package.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/apt.sh

# Prints what is wrong, and fails, unless a browser is found and can load its libraries.
check_browser() {
    .venv/bin/python - <<'PYTHON'
import os
import subprocess
import sys

from leasewright.browser.finder import find_browser
from leasewright.errors import BrowserError

try:
    browser = find_browser(os.environ.get("LEASEWRIGHT_BROWSER"), headless=True)
except BrowserError as error:
    sys.exit(str(error))
started = subprocess.run([browser, "--version"], capture_output=True, text=True)
if started.returncode:
    sys.exit(
        f"{browser} does not start: {started.stderr.strip()}\n"
        "Install its libraries with: sudo .venv/bin/playwright install-deps chromium"
    )
PYTHON
}

if [[ -n ${LEASEWRIGHT_BROWSER:-} ]]; then
    check_browser
    exit
fi
check_browser 2>/dev/null && exit

echo "Downloading Chromium with: .venv/bin/playwright install chromium"
if PLAYWRIGHT_DOWNLOAD_CONNECTION_TIMEOUT=${PLAYWRIGHT_DOWNLOAD_CONNECTION_TIMEOUT:-5000} \
    .venv/bin/playwright install chromium >/dev/null 2>&1; then
    check_browser 2>/dev/null && exit
    if [[ $EUID == 0 ]] || sudo -n true 2>/dev/null; then
        .venv/bin/playwright install-deps chromium || true
    fi
else
    echo "The download failed, so trying the system's package"
    # Debian's headless shell starts faster; other systems do not package it.
    apt_install chromium chromium-headless-shell || apt_install chromium || true
fi
check_browser
