"""`leasewright question`, and what other commands say of open questions."""

import asyncio
import contextlib
import runpy
import threading
from pathlib import Path

import pytest

from tests.support import stores
from tests.support.commands import piped
from tests.support.waiting import until

pytestmark = pytest.mark.quick

CODE = "s3cret-493817"
HOSTILE = "[bold]x[/nope] \x1b]0;title\x07 \u202e\n  1) forged"


@pytest.fixture
def drain():
    app = runpy.run_path("asking.py")["app"]
    return lambda: asyncio.run(stores.drain(app))


@pytest.fixture
def ask(client, drain):
    def ask(task="choose", batch=None, **args):
        job = client.enqueue(task, args, profile="studio", batch=batch)
        drain()
        return client.jobs.get(job.id)

    return ask


@pytest.fixture
def waiting_for_code(client, drain):
    @contextlib.contextmanager
    def waiting():
        job = client.enqueue("code", profile="studio")
        (worker := threading.Thread(target=drain)).start()
        try:
            [question] = until(lambda: client.questions.list(expiring=True))
            yield job, question
        finally:
            client.jobs.cancel_all(task="code")
            worker.join()

    return waiting


def test_a_choice_is_listed_shown_answered_and_used(cli, client, ask, drain):
    job = ask(choices=["red", "green"], batch="march")
    listed = cli("question list --batch march")
    assert listed.out.splitlines()[1].split()[:6] == ["1", "1", "choose", "march", "1", "studio"]
    assert "red, green" in listed.out
    assert "leasewright question answer 1" in listed.err
    assert cli("question list --task pick --json").json == []
    assert cli("question show 1 --json").json["choices"][1]["text"] == "green"
    assert "  2) green\n" in cli("question show 1").out

    cli("question answer 1 blue").refused("'blue' is not a choice", "'red', 'green'")
    cli("question answer 1 --choice 3").refused("from 1 to 2")
    cli("question answer 1 red --choice 2").refused("either")
    cli("question answer 2 red").refused("no question 2")
    assert cli("question answer 1 2").out == "Answered question 1 with: green\n"
    cli("question answer 1 red").refused("already been answered", "'green'")
    cli("question answer 1").refused("no longer open", "green")
    drain()
    assert client.jobs.get(job.id).result == "green"
    assert cli("question list").out == ""
    assert "answered by" in cli("question list --ended").out
    shown = cli("job show 1").out
    assert "1: Which colour? (answered by" in shown
    assert "question 1 answered (by" in shown


def test_numbers_are_not_offered_if_a_choice_is_one(cli, ask):
    ask(choices=["2", "1"])
    assert "  - 2\n  - 1\n" in cli("question show 1").out
    assert cli("question answer 1 1").out.endswith("with: 1\n")


def test_files_of_one_name_are_saved_apart(cli, ask):
    ask("pick")
    assert "--to DIR" in cli("question show 1").err
    shown = cli("question show 1 --to look").out
    saved = {path.name: path.read_text() for path in Path("look/1").iterdir()}
    assert saved == {
        "choice1-same.txt": "first",
        "choice2-same.txt": "second",
        "shown1-brief.txt": "brief",
    }
    assert f"2) same.txt  {Path('look/1/choice2-same.txt')}" in shown
    cli("question answer 1 same.txt").refused("--choice")


def test_a_piped_answer_may_have_lines_and_any_marked_encoding(cli, client, ask, monkeypatch):
    ask()
    monkeypatch.setattr("sys.stdin", piped(""))
    cli("question answer 1").refused("No answer came")
    monkeypatch.setattr("sys.stdin", piped("狐\r\nand owl\r\n".encode("utf-16")))
    assert cli("question answer 1 -").code == 0
    assert client.questions.get(1).answer == "狐\nand owl"


def test_an_expiring_question_comes_first_and_its_answer_is_never_printed(
    cli, client, drain, waiting_for_code
):
    client.enqueue_many("choose", [{"profile": "studio"}] * 51)
    drain()
    with waiting_for_code() as (job, _):
        listed = cli("question list")
        assert "The code" in listed.out.splitlines()[1]
        assert "--after 49" in listed.err
        assert [each["id"] for each in cli("question list --json").json] == [52, *range(1, 52)]
        assert len(cli("question list --json --limit 2").json) == 2

        for words in (f"52 {CODE} {CODE}", f"52 --{CODE}", f"52 --choice {CODE}", CODE):
            refused = cli(f"question answer {words}")
            refused.refused()
            assert CODE not in refused.err
        done = cli(f"question answer 52 {CODE}")
        assert done.out == "Answered question 52.\n"
        assert "51 questions are open" in done.err
        assert client.jobs.wait(job.id).result == len(CODE)
    for words in (f"answer 52 {CODE}", "show 52", "list --ended --json"):
        assert CODE not in str(cli(f"question {words}"))


def test_commands_that_follow_jobs_say_how_to_answer(cli, client, ask, drain):
    ask(batch="march")
    one = "leasewright question answer 1"
    for words in ("job show 1", "job list", "batch show march", "batch list"):
        assert one in str(cli(words)), words
    ask(batch="march", text="And this?")
    for words in ("job wait 1 2", "batch wait march"):
        waited = cli(f"{words} --timeout 0.1")
        assert waited.code == 4
        assert "Waiting: 2 blocked. 2 questions are open. See them with" in waited.err
    assert "question list --batch march" in cli("batch show march").out


def test_a_draining_worker_ends_by_saying_what_is_open(client, spawn):
    client.enqueue_many("choose", [{"profile": "studio"}] * 2)
    last = spawn("worker asking.py --drain").communicate()[1].splitlines()[-1]
    assert last.endswith("2 questions are open. See them with: leasewright question list")


def test_a_terminal_gets_text_as_text_and_asks_until_the_answer_fits(client, ask, terminal):
    ask(text=HOSTILE, choices=["red", HOSTILE], batch="march")
    waiting = terminal("batch wait march", env={"TTY_INTERACTIVE": "1"})
    waiting.expect("1 question is open. Answer it with: leasewright question answer 1")
    listed = terminal("question list")
    asked = terminal("question answer 1")
    asked.expect("Its number or its name: ")
    assert listed.wait() == 0
    asked.type("\n")
    asked.expect("Its number or its name: ")
    asked.type("blue\n")
    assert "'blue' is not a choice" in asked.expect("Its number or its name: ")
    asked.type("2\n")
    assert asked.wait() == 0
    assert client.questions.get(1).answer == HOSTILE
    for drawn in (listed.drawn, asked.drawn):
        assert "[bold]x[/nope]" in drawn
        assert not {"\x07", "\u202e"} & set(drawn)
        assert "\n  1) forged" not in drawn


def test_a_code_is_typed_unseen(client, terminal, waiting_for_code):
    with waiting_for_code() as (job, question):
        given_up = terminal("question answer", question.id)
        given_up.expect("(not shown): ")
        assert not given_up.echoes
        given_up.process.terminate()
        assert (given_up.wait(), given_up.echoes) == (130, True)

        asked = terminal("question answer", question.id)
        asked.expect("(not shown): ")
        asked.type(f"{CODE}\n")
        assert (asked.wait(), asked.echoes) == (0, True)
        assert client.jobs.wait(job.id).result == len(CODE)
    assert CODE not in asked.drawn
