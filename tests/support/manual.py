"""Runs the examples of a page of the manual, and parses its commands, on today's source."""

import os
import re
import shlex
import subprocess
import sys

from leasewright.demo.site import reference_image
from tests.support.commands import whole_command
from tests.support.stores import add_signed_in

BLOCK = re.compile(r"(?:<!-- from: (\S+) -->\n+)?^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
RUNNER = """
import ast, asyncio, inspect
code = compile(open("page.py").read(), "page.py", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
result = eval(code, {"__name__": "__main__"})
if inspect.iscoroutine(result):
    asyncio.run(result)
"""


def pages(root):
    return [root / "README.md", *sorted((root / "docs").glob("*.md"))]


def blocks(page, language):
    found = BLOCK.findall(page.read_text())
    return [(source, code) for source, kind, code in found if kind == language]


def own_code(page):
    return "\n".join(code for source, code in blocks(page, "python") if not source)


def run_examples(page, client, site, folder):
    add_signed_in(client, site)
    (folder / "fox.png").write_bytes(reference_image(1))
    (folder / "page.py").write_text(own_code(page))
    done = subprocess.run(
        [sys.executable, "-c", RUNNER],
        cwd=folder,
        env=os.environ | {"SITE": site.url},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def commands(page):
    for _, code in blocks(page, "sh"):
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("leasewright "):
                words = shlex.split(line, comments=True)
                end = next((n for n, word in enumerate(words) if word[0:1] in "|>&<"), len(words))
                yield words[1:end]


def parse_commands(page):
    root = whole_command()
    for words in commands(page):
        command = root
        while words and words[0] in getattr(command, "commands", {}):
            command, words = command.commands[words[0]], words[1:]
        context = command.context_class(command)
        _, left_over, _ = command.make_parser(context).parse_args(list(words))
        assert not left_over, f"{command.name} does not take {left_over}"
