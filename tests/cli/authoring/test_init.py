"""`leasewright init`, as a new user runs it."""

import subprocess
import sys

import pytest

from tests.cli.conftest import TASKS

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


def files_in(folder):
    paths = (path for path in folder.rglob("*.py") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("own", "added", "next_step"),
    [
        ({}, {"tasks.py", "test_tasks.py"}, "pytest test_tasks.py"),
        ({"tasks.py": TASKS}, set(), "worker tasks.py"),
        ({"tasks.py": TASKS, "test_tasks.py": "mine"}, set(), "worker tasks.py"),
        ({"tasks.py": "import invoke; open('ran.py', 'w')"}, set(), "worker FILE"),
        ({"tasks/__init__.py": "import invoke"}, set(), "worker FILE"),
        ({"test_tasks.py": "mine"}, {"tasks.py"}, "worker tasks.py"),
    ],
    ids=["empty", "an app", "an app and its test", "Invoke's", "a package", "a test"],
)
def test_it_makes_the_store_and_overwrites_nothing(cli, folder, monkeypatch, own, added, next_step):
    monkeypatch.delenv("LEASEWRIGHT_HOME")
    (folder / "tasks.py").unlink()
    for name, text in own.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    assert cli("profile list").code != 0

    first = cli("init")
    after = files_in(folder)
    assert first.code == 0 and next_step in first.out, first
    assert after.keys() == own.keys() | added and own.items() <= after.items()
    assert ("pytest test_tasks.py" in first.out) == ("test_tasks.py" in added)
    assert ("generate" in first.out) == ("tasks.py" in added)

    cli("profile add main")
    second = cli("init")
    assert second.code == 0 and second.out.startswith("Kept ")
    assert files_in(folder) == after
    assert [profile["name"] for profile in cli("profile list --json").json] == ["main"]
