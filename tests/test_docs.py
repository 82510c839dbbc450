"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import textwrap
from pathlib import Path

import pytest

from tests.support.manual import (
    BLOCK,
    blocks,
    commands,
    own_code,
    pages,
    parse_commands,
    run_examples,
)

ROOT = Path(__file__).parent.parent
PAGES = pages(ROOT)


def pages_with(test):
    return pytest.mark.parametrize("page", list(filter(test, PAGES)), ids=lambda page: page.name)


@pages_with(own_code)
def test_the_examples_run(page, client, site, tmp_path):
    run_examples(page, client, site, tmp_path)


@pages_with(lambda page: any(source for source, _ in blocks(page, "python")))
def test_excerpts_are_still_in_their_files(page):
    def flat(code):
        return "\n".join(line.strip() for line in textwrap.dedent(code).strip().splitlines())

    for source, code in blocks(page, "python"):
        assert not source or flat(code) in flat((ROOT / source).read_text())


@pages_with(lambda page: any(commands(page)))
def test_the_commands_parse(page):
    parse_commands(page)


@pages_with(bool)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
