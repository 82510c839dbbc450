"""A batch that has no files yet, and a row that is made again, from the command line."""

import asyncio

import pytest

from tests.support.shots import Studio
from tests.support.stores import drain

pytestmark = pytest.mark.quick


def test_nothing_is_written_until_there_are_files(cli, client, folder):
    Studio(client, folder).send("a fox")
    assert cli("batch fetch may --to out").err.strip() == "Batch may has no files yet."
    assert cli("job fetch 1 --to out").code == 1
    assert not (folder / "out").exists()


def test_a_row_is_made_again_at_the_price_that_is_said(cli, client, folder):
    studio = Studio(client, folder)
    studio.send("a fox")
    asyncio.run(drain(studio.app))
    done = cli("batch make-again may 2")
    assert (done.out.strip(), done.err.strip()) == ("2", "Row 2 will be made again for 10 credits.")
    cli("batch make-again may 2").refused("job 2 has not ended")
    asyncio.run(drain(studio.app))
    assert studio.sold == ["a fox"] * 2
