"""`leasewright init`, as a new user runs it."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.delenv("LEASEWRIGHT_HOME")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def module(*arguments):
        command = [sys.executable, "-m", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return module


def test_the_starter_passes_as_written_with_no_asyncio_plugin(run, tmp_path):
    started = run("leasewright", "init")
    assert started.returncode == 0, started.stderr
    assert "pytest test_tasks.py" in started.stdout

    tested = run("pytest", "-q", "-p", "leasewright")  # By its entry point, and no other plugin.
    assert "3 passed" in tested.stdout, tested.stdout
    listed = run("leasewright", "profile", "list", "--json")
    assert (listed.returncode, listed.stdout.strip()) == (0, "[]")


@pytest.mark.parametrize("name", ["tasks.py", "test_tasks.py"])
def test_it_never_overwrites(run, tmp_path, name):
    (tmp_path / name).write_text("mine")
    refused = run("leasewright", "init")

    assert refused.returncode != 0
    assert f"already has {name}" in refused.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}
