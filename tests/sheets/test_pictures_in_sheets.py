"""A picture in a cell of a file column is that row's file."""

import tempfile

import pytest

from leasewright.errors import InvalidInput
from tests.support.orders import outcomes
from tests.support.workbooks import inside, over, png, written

PHOTOS = {"fox": png(1), "owl": png(2)}


def write(orders, prompts, place=over, name=""):
    rows = [["prompt", "photo"], *([prompt, name] for prompt in prompts)]
    with written(orders.folder / "orders.xlsx", rows) as sheet:
        for number, prompt in enumerate(prompts, 2):
            place(sheet, f"B{number}", PHOTOS[prompt])
    return "orders.xlsx"


async def test_each_row_runs_once_with_its_own_picture(orders, monkeypatch):
    (scratch := orders.folder / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    fox, _ = orders.send(None, write(orders, ["fox", "owl"]), file_columns=["photo"])
    assert str(fox.files["photo"]).startswith("picture-")
    assert [*scratch.iterdir()] == []
    await orders.run()

    orders.client.batches.fetch("march", orders.folder / "out", name="{prompt}")
    assert {path.name: path.read_bytes() for path in (orders.folder / "out").iterdir()} == PHOTOS
    assert outcomes(orders.send(None, write(orders, ["owl", "fox"], inside))) == [2, 1]
    assert outcomes(orders.send(None, orders.export().name)) == [2, 1]


def test_a_cell_with_a_name_and_a_picture_must_mean_one_file(orders):
    sheet = write(orders, ["fox"], name="fox.png")
    (orders.folder / "fox.png").write_bytes(PHOTOS["owl"])
    with pytest.raises(InvalidInput, match=r"row 2, .*a picture that is not that file"):
        orders.send(None, sheet, file_columns=["photo"])
    (orders.folder / "fox.png").write_bytes(PHOTOS["fox"])
    assert outcomes(orders.send(None, sheet, file_columns=["photo"])) == ["new"]
