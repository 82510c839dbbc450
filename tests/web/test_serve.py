"""`leasewright serve` as a process, and `Server` in a program."""

import json
import re
import signal
import subprocess
import sys

import pytest

from leasewright import Client
from leasewright.errors import InvalidInput, NotFound
from leasewright.web.server import Server
from tests.web.serving import body, caller


def test_serve_makes_a_token_logs_json_without_it_and_stops_on_sigterm(client, tmp_path):
    client.profiles.add("studio")
    tasks = tmp_path / "tasks.py"
    tasks.write_text("import leasewright\napp = leasewright.App()\n@app.task\nasync def t(n): ...")
    command = [sys.executable, "-m", "leasewright", "serve", "--port", "0", "--app", tasks]
    command += ["--log-format", "json", "--allow-host", "jobs.example.com"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            first = process.stdout.readline()
            url = re.search(r"http://127\.0\.0\.1:\d+", first)[0]
            token = (tmp_path / "home" / "token").read_text().strip()
            headers = {"Authorization": f"Bearer {token}", "Host": "jobs.example.com"}
            with caller(f"{url}/api/v1", headers=headers) as api:
                assert body(api.post("/profiles/studio/pause"))["paused"]
                body(api.post("/jobs", json={"task": "t", "profile": "studio"}), 422)
                with api.stream("GET", "/events/stream"):
                    process.send_signal(signal.SIGTERM)
                    log = first + process.communicate(timeout=60)[0]
        finally:
            process.kill()
    assert process.returncode == 0
    assert {json.loads(line)["level"] for line in log.splitlines()} == {"info"}
    assert token not in log
    assert (tmp_path / "home" / "token").stat().st_mode & 0o077 == 0


def test_a_port_in_use_or_a_bad_host_name_is_one_clear_error(api, client):
    with pytest.raises(InvalidInput, match="--port"), Server(client, port=api.base_url.port):
        pass
    with pytest.raises(InvalidInput, match="not a host name"):
        Server(client, allowed_hosts=["https://jobs.example.com"])


def test_the_wrong_folder_gets_no_token(tmp_path, monkeypatch):
    monkeypatch.delenv("LEASEWRIGHT_HOME")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(NotFound, match="no Leasewright store"):
        Server(Client())
    assert not any(tmp_path.iterdir())
