import json
import signal

import pytest

from tests.support.system import ask_to_stop
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("studio")


def read_until(process, words):
    assert any(words in line for line in process.stderr), f"The process never said: {words}"


@pytest.fixture
def submitting(client, spawn, folder):
    """A worker whose job stays in `submit` while the file `hold` is there."""
    (folder / "hold").touch()
    client.enqueue("order", profile="studio")
    worker = spawn("worker tasks.py")
    until((folder / "submitting").exists)
    return worker


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_a_submit_finish(client, submitting, folder, number):
    ask_to_stop(submitting, number)
    read_until(submitting, "Stopping after")
    (folder / "hold").unlink()
    assert submitting.wait() == 0
    assert client.jobs.get(1).receipt == "receipt-1"
    assert client.profiles.get("studio").holder is None


def test_a_second_signal_leaves_a_doubt_for_a_person(cli, client, submitting):
    ask_to_stop(submitting)
    read_until(submitting, "Stopping after")
    ask_to_stop(submitting)
    assert submitting.wait() == 0
    assert client.jobs.get(1).state == "in_doubt"
    cli("job resolve 1").refused("--not-submitted")
    assert cli("job resolve 1 --receipt 007").code == 0
    assert client.jobs.get(1).receipt == "007"


def test_json_logs_carry_the_job(cli):
    cli("enqueue echo --profile studio --arg text=hello")
    done = cli("worker tasks.py --drain --log-format json")
    records = [json.loads(line) for line in done.err.splitlines()]
    (last,) = [record for record in records if record.get("state") == "succeeded"]
    assert (last["job"], last["task"], last["profile"]) == (1, "echo", "studio")


def test_draining_says_what_is_left(cli):
    cli("enqueue echo --profile studio --region US")
    done = cli("worker tasks.py --drain")
    assert done.code == 0
    assert "Left in the queue: 1 blocked" in done.err
    assert "\x1b" not in done.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("broken.py", "line 1"),
        ("tasks.py --browsers 0", "browsers"),
        ("tasks.py --turn x", "--turn"),
    ],
)
def test_a_worker_that_cannot_start_says_why(cli, folder, words, message):
    (folder / "broken.py").write_text("import nothing_of_this_name")
    cli(f"worker {words}").refused(message)


def test_wait_reports_in_plain_lines_until_a_worker_comes(cli, spawn):
    waiting = spawn("enqueue echo --profile studio --arg text=a --wait")
    read_until(waiting, "Waiting: 1 queued. Job 1 is waiting for a worker")
    cli("worker tasks.py --drain")
    assert (waiting.stdout.read(), waiting.wait()) == ("1\n", 0)


def test_a_terminal_gets_live_progress(client, on_terminal):
    client.enqueue("order", {"polls": 20}, profile="studio")
    code, drawn = on_terminal("job wait 1 --timeout 1")
    assert (code, "0/1" in drawn) == (4, True)
    code, drawn = on_terminal("worker tasks.py --drain")
    assert (code, "Queue:" in drawn, "succeeded" in drawn) == (0, True, True)
