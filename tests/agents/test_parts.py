"""How a long answer is divided, with no client."""

import json
import random

import pytest

from leasewright import NotFound
from leasewright.agents.answers import Answers
from leasewright.agents.tool import Call
from tests.agents.parts import next_part, read_on

pytestmark = pytest.mark.quick


def size(answer):
    return len(json.dumps(answer, ensure_ascii=False).encode())


async def parts_of(answer):
    answers = Answers()
    parts = [answers.fit(answer)]

    async def call(_, arguments):
        parts.append(answers.fit(await answers.tool.run(Call(arguments, ""))))
        return parts[-1]

    assert await read_on(parts[0], call) == answer
    assert max(map(size, parts)) <= 32_000
    return parts


async def test_any_answer_fits_and_joins_again():
    chance = random.Random(1)

    def text(*lengths):
        letters = chance.choice(["a", 'a\n"\\', "注\n", "😀\0\u2028"])
        return "".join(chance.choices(letters, k=chance.choice(lengths)))

    for _ in range(40):
        rows = [text(0, 10, 900) for _ in range(chance.choice([0, 3, 150]))]
        result = chance.choice([None, text(0, 40_000), rows, {"rows": rows}, [1, text(40_000)]])
        warnings = [text(4_000) for _ in range(chance.choice([0, 20]))]
        answer = {"result": result, "warnings": warnings, "job": 7, "state": "succeeded"}
        first, *_ = await parts_of(answer)
        assert (first["job"], first["state"]) == (7, "succeeded")


@pytest.mark.parametrize("rest", [{"result": []}, {"result": ""}, {"result": {"a": "b" * 20_000}}])
async def test_wherever_a_part_ends(rest):
    for length in (*range(30_940, 31_010), *range(31_950, 32_010)):
        await parts_of({"value": "a" * length, "next_start": length} | rest)


async def test_an_answer_at_the_limit_is_left_whole():
    assert len(await parts_of({"value": "a" * (32_000 - size({"value": ""}))})) == 1


async def test_a_snapshot_is_divided_between_lines_and_its_next_start_comes_last():
    tree = "".join(f'- link "{"注文" * 40}" [ref=e{n}]\n' for n in range(200))
    first, last = await parts_of({"snapshot": tree, "next_start": len(tree), "tab": "1"})
    assert first["tab"] == "1" and first["snapshot"].endswith("]\n")
    assert "next_start" not in first and last["next_start"] == len(tree)


async def test_only_the_latest_answers_are_kept_and_the_one_being_read():
    answers = Answers()

    def another():
        tool, arguments = next_part(answers.fit({"result": "a" * 40_000})["more"])
        assert tool == answers.tool.name == "get_part"
        return arguments

    read, unread = another(), another()
    for _ in range(50):
        another()
        assert (await answers.tool.run(Call(read, "")))["part"] == "2 of 2"
    with pytest.raises(NotFound, match="Call get_job"):
        await answers.tool.run(Call(unread, ""))
    with pytest.raises(NotFound, match="is part 2"):
        await answers.tool.run(Call(read | {"part": 3}, ""))


async def test_a_list_is_divided_between_items_unless_one_is_too_long():
    names = set()
    for length in range(30_975, 30_995):
        parts = await parts_of({"job": 1, "result": ["a" * length] * 2})
        names |= parts[-1].keys()
    assert names == {"part", "result", "result_json"}
