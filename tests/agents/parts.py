"""Reads a long answer to its end, as an agent is told to."""

import json
import re


def next_part(words):
    tool, answer, part = re.search(r"call (\w+) with answer (\w+) and part (\d+)", words).groups()
    return tool, {"answer": answer, "part": int(part)}


async def read_on(answer, call):
    """`call(tool, arguments)` returns an answer. The result has the pieces of each field joined."""
    whole = {}
    while True:
        for name, piece in answer.items():
            if name not in ("part", "more"):
                whole[name] = whole[name] + piece if name in whole else piece
        if "more" not in answer:
            break
        answer = await call(*next_part(answer["more"]))
    if "result_json" in whole:
        whole["result"] = json.loads(whole.pop("result_json"))
    return whole
