"""The pytest fixtures. pytest loads this at start-up, so each one imports what it needs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from leasewright.testing.sandbox import Sandbox


@pytest.fixture
def leasewright_sandbox(monkeypatch: pytest.MonkeyPatch) -> Iterator[Sandbox]:
    """A temporary store with one profile, `test`. A `Client()` made in the test uses it too."""
    from leasewright.testing.sandbox import Sandbox

    with Sandbox() as sandbox:
        for name, value in sandbox.environment.items():
            monkeypatch.setenv(name, value)
        yield sandbox


@pytest.fixture
def leasewright_demo_url() -> Iterator[str]:
    """The address of a fresh demo site on loopback. Any user name signs in with `demo`."""
    from leasewright.demo.site import DemoSite

    with DemoSite(render_seconds=0.2) as site:
        yield site.url
