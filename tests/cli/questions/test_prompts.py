"""`run` asks at the terminal, where a person is one of several who may answer."""

import json
import re
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.waiting import until

pytestmark = pytest.mark.quick

RUN = "run asking.py --profile studio"


def test_a_job_that_waits_is_asked_here_with_its_files(client, spawn, terminal):
    picking = client.enqueue("pick", profile="studio")
    other = client.enqueue("choose", profile="studio")
    assert spawn("worker asking.py --drain").wait() == 0

    run = terminal("run asking.py --job", picking.id)
    shown = run.expect("Its number or its name: ")
    second = Path(re.search(r"2\) same.txt  (.*)", shown)[1])
    assert second.read_text() == "second"
    run.type("same.txt\n")
    assert "2 choices are called" in run.expect("Its number or its name: ")
    run.type("2\n")

    assert run.wait() == 0
    assert run.drawn.endswith('"second"\n')
    assert not second.exists()
    assert "Which colour" not in run.drawn
    assert [each.job for each in client.questions.list()] == [other.id]


def test_an_answer_from_elsewhere_ends_the_prompt_and_drops_what_was_typed(client, terminal):
    run = terminal(f"{RUN} twice")
    run.expect("Its number or its name: ")
    run.type("ye")
    # Longer than the task's time limit.
    asked = client.questions.get(1).asked_at.timestamp()
    until(lambda: time.time() > asked + 1.5)
    client.questions.answer(1, "no")
    assert "Question 1 was answered by" in run.expect("Second?")
    run.expect("Its number or its name: ")
    run.type("s\n")
    run.expect("'s' is not a choice")
    run.expect("Its number or its name: ")
    run.type("YES\n")
    assert run.wait() == 0
    assert client.jobs.get(1).result == ["no", "yes"]
    assert "A worker would stop it" not in run.drawn


def test_ctrl_c_at_a_hidden_prompt_leaves_the_echo_on(client, terminal):
    run = terminal(f"{RUN} code")
    run.expect("(not shown): ")
    assert not run.echoes
    run.type("4938\x03")
    assert (run.wait(), run.echoes) == (130, True)
    assert "4938" not in run.drawn
    assert client.questions.list() == []


def test_the_prompt_ends_with_the_wait(terminal):
    run = terminal(f"{RUN} code --arg wait=1s")
    assert (run.wait(), run.echoes) == (0, True)
    assert run.drawn.endswith('"too late"\n')


def test_in_the_background_it_leaves_the_terminal_alone(client, terminal):
    """Or the system would stop it, and it would lose its lease."""
    shell = (
        "import subprocess, sys; "
        "sys.exit(subprocess.call([sys.executable, '-m', 'leasewright', *sys.argv[1:]], "
        "process_group=0))"
    )
    run = terminal(f"{RUN} code", program=["-c", shell])
    run.expect("leasewright question answer 1")
    client.questions.answer(1, "1234")
    assert (run.wait(), client.jobs.get(1).result) == (0, 4)


def test_piped_lines_answer_in_turn(spawn):
    out, _ = spawn(f"{RUN} twice", stdin=subprocess.PIPE).communicate("no\n\n1")
    assert json.loads(out) == ["no", "yes"]


def test_a_line_after_a_wrong_one_is_not_taken_for_the_same_question(client, spawn):
    Path("lines").write_text("nope\nyes\n")
    with Path("lines").open() as lines:
        run = spawn(f"{RUN} twice", stdin=lines)
    for id in (1, 2):
        told = next(line for line in run.stderr if "No answer can come from here" in line)
        assert told.endswith(f"leasewright question answer {id}\n")
        client.questions.answer(id, "no")
    assert json.loads(run.communicate()[0]) == ["no", "no"]


def test_a_rehearsal_with_no_input_says_how_to_answer(client, spawn):
    run = spawn(f"{RUN} order --rehearse")
    told = next(line for line in run.stderr if "No answer can come from here" in line)
    assert told.endswith("leasewright question answer 1\n")
    asked = client.questions.get(1).asked_at.timestamp()
    until(lambda: time.time() > asked + 1.5)
    client.questions.answer(1, "12")
    rest = run.stderr.read()
    assert (run.wait(), Path("answers").read_text()) == (0, "12")
    assert "Nothing was submitted" in rest
    assert "A worker would stop it" not in rest
