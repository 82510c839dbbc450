import shutil

import pytest


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("leasewright.browser.downloads.dead_ends.PATIENCE", 0.3)
    monkeypatch.setattr("leasewright.browser.downloads.dead_ends.LONG_PATIENCE", 0.6)
    monkeypatch.setattr("leasewright.browser.downloads.click._QUIET_IF_UNTRACED", 0.5)


@pytest.fixture(autouse=True)
def no_stray_files(scratch):
    """The browser keeps a file that nobody asked for until it closes, and tests share it."""
    yield
    for folder in scratch.glob("*/downloads"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
