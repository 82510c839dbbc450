"""The windows of `profile login` and `record` have the profile's browser options."""

import os
import shlex
import subprocess

import pytest

from leasewright.browser.chromium.finder import find_browser
from tests.cli.profiles.test_login import screen  # noqa: F401
from tests.conftest import LOOPBACK_ONLY
from tests.support.certificates import assert_let_in, settings_for, strict_intranet, write_extension
from tests.support.proxy import ForwardProxy
from tests.support.waiting import until

REPORT = """<script>
new MutationObserver(() => document.title && fetch(`/${innerWidth}-${document.title[0]}`))
    .observe(document, {childList: true, subtree: true})
</script>"""


@pytest.mark.parametrize("command", ["profile login me {}", "record {} --profile me"])
def test_the_window_is_let_in(client, screen, spawn, folder, command):  # noqa: F811
    # The Inspector's browser gets the same executable, but none of our flags.
    flags = shlex.join([str(find_browser(None, headless=False)), LOOPBACK_ONLY])
    (wrapper := folder / "chromium").write_text(f'#!/bin/sh\nexec {flags} "$@"\n')
    wrapper.chmod(0o755)
    env = os.environ | {"DISPLAY": screen, "LEASEWRIGHT_BROWSER": str(wrapper)}
    # With a certificate the driver looks up the names, so the proxy keeps it on loopback.
    with strict_intranet() as site, ForwardProxy() as proxy:
        more = {"viewport": "700x400", "extensions": [write_extension(folder / "counter")]}
        client.profiles.add("me", proxy=proxy.url, **settings_for(site), **more)
        words = command.format(site.url("/start", body=REPORT))
        window = spawn(words, env=env, stdin=subprocess.PIPE)
        assert any("is open" in line for line in window.stderr)
        until(lambda: site.requests("/700-f"))
        _, errors = window.communicate("\n")
    assert window.returncode == 0, errors
    assert_let_in(site, "/start", "/700-f")
