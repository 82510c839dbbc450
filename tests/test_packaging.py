"""The package as users get it: built, then installed far from the checkout with no extras."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

from tests.support.programs import missing
from tests.support.servers import HOST, free_port, is_listening
from tests.support.waiting import until

ROOT = Path(__file__).parents[1]
TOKEN = "t" * 40

# The first install may have to download every dependency.
pytestmark = pytest.mark.timeout(600)


@pytest.fixture(autouse=True)
def plain_python(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    # Or every process would compile the fresh install again.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


def run(*command, cwd=None, **env):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def uv():
    program = shutil.which("uv", path=Path(sys.executable).parent) or missing("uv is not installed")
    # uv does not read pip's choice of index.
    asked = [sys.executable, "-m", "pip", "config", "get", "global.index-url"]
    index = (
        os.environ.get("UV_DEFAULT_INDEX")
        or os.environ.get("PIP_INDEX_URL")
        or subprocess.run(asked, capture_output=True, text=True).stdout.strip()
    )
    env = {"UV_DEFAULT_INDEX": index} if index else {}
    return lambda *arguments: run(program, "--quiet", *arguments, **env)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What a commit of the working tree would hold."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Test"]):
        run(*git, *arguments, cwd=folder, GIT_CONFIG_GLOBAL=os.devnull)
    return folder


@pytest.fixture(scope="module")
def wheel(uv, repository, tmp_path_factory):
    """Built by way of the source distribution, so that is checked too."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, repository)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def venv(uv, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    uv("venv", "--python", sys.executable, folder)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git"])
def leasewright(request, uv, venv, wheel, repository):
    """The installed command. The two installs share their dependencies, which saves compiling."""
    source = wheel if request.param == "wheel" else f"leasewright @ git+{repository.as_uri()}"
    uv("pip", "install", "--python", venv, "--constraint", ROOT / "constraints.txt", source)
    (origin,) = venv.glob("lib/*/site-packages/leasewright-*/direct_url.json")
    assert ("vcs_info" in origin.read_text()) == (request.param == "git")
    yield venv / "bin" / "leasewright"
    uv("pip", "uninstall", "--python", venv, "leasewright")


def test_the_wheel_holds_every_file_of_the_package_and_the_licence(wheel, repository):
    source = repository / "src"
    wanted = {str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        shipped = set(archive.namelist())

    assert {name for name in shipped if ".dist-info/" not in name} == wanted
    for part in ("/py.typed", "/licenses/LICENSE", "/templates/", "/static/", "/versions/0001"):
        assert any(part in name for name in shipped), part


def test_the_demo_runs(leasewright, tmp_path):
    arguments = ["demo", "--jobs", "2", "--render-seconds", "0", "--json"]
    outcome = json.loads(run(leasewright, *arguments, cwd=tmp_path))
    shutil.rmtree(outcome["folder"])
    assert outcome["ok"] is True


SCHEDULED = """
from leasewright import App, Schedule

app = App()


@app.task(schedule=Schedule("0 9 29 2 *", timezone="Europe/Berlin", profile="studio"))
async def greet():
    return "hello"
"""


@pytest.mark.parametrize(
    ("env", "logged"),
    [
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{HOST}:{free_port()}"}, "needs the otel extra"),
        ({"PYTHONTZPATH": ""}, "is done"),
    ],
    ids=["an OTLP endpoint", "no zone files"],
)
def test_a_worker_runs_a_job_on_a_machine_with(leasewright, tmp_path, env, logged):
    (tmp_path / "tasks.py").write_text(SCHEDULED)
    run(leasewright, "profile", "add", "studio")
    run(leasewright, "enqueue", "greet", "--profile", "studio")
    command = [leasewright, "worker", tmp_path / "tasks.py", "--drain"]
    worker = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert worker.returncode == 0 and logged in worker.stderr, worker.stderr
    assert json.loads(run(leasewright, "job", "show", "1", "--json"))["result"] == "hello"


def test_the_server_runs(leasewright, tmp_path):
    run(leasewright, "profile", "add", "studio", cwd=tmp_path)
    port = free_port()
    env = os.environ | {"LEASEWRIGHT_TOKEN": TOKEN}
    with (
        subprocess.Popen([leasewright, "serve", f"--port={port}"], cwd=tmp_path, env=env) as server,
        httpx.Client(
            base_url=f"http://{HOST}:{port}",
            headers={"Authorization": f"Bearer {TOKEN}"},
            trust_env=False,
            timeout=60,
        ) as http,
    ):
        try:
            until(lambda: is_listening(port) or server.poll() is not None, timeout=120)
            page = http.get("/profiles").raise_for_status().text
            assert "studio" in page
            linked = re.findall(r'"(/static/[^"]+)"', page)
            assert linked and all(http.get(url).is_success for url in linked)
        finally:
            server.terminate()
    assert server.returncode == 0


def test_shell_completion_prints_and_completes(leasewright):
    assert "complete" in run(leasewright, _LEASEWRIGHT_COMPLETE="source_bash")
    typed = {"COMP_WORDS": "leasewright wor", "COMP_CWORD": "1"}
    assert run(leasewright, _LEASEWRIGHT_COMPLETE="complete_bash", **typed).split() == ["worker"]
