"""A workbook that has pictures and hidden rows, in the control room."""

from playwright.sync_api import expect

from tests.support.orders import app
from tests.support.workbooks import inside, over, png, written
from tests.web.control_room import control_room, drain, press


def test_the_preview_asks_about_hidden_rows_and_takes_the_pictures(browser, client, tmp_path):
    client.profiles.add("studio")
    drain(app)
    path = tmp_path / "march.xlsx"
    with written(path, [["prompt", "photo"], ["fox"], ["owl"], ["bee"]]) as sheet:
        over(sheet, "B2", png(1))
        inside(sheet, "B3", png(2))
        sheet.set_row(3, options={"hidden": True})

    with control_room(browser, client) as page:
        page.goto("/new-batch?task=paint")
        page.locator("#chosen").set_input_files(path)
        expect(page.get_by_text("row 4 is hidden or filtered out")).to_be_visible()
        page.get_by_label("Hidden or filtered rows").select_option("skip")
        expect(page.locator("#verdict")).to_have_text("All 2 rows can be sent.")
        expect(page.locator("#preview tbody tr")).to_contain_text(["picture-"] * 2)
        press(page, "Start")
        page.wait_for_url("**/batches/march")
    drain(app)

    client.batches.fetch("march", out := tmp_path / "out", name="{prompt}")
    assert {each.name: each.read_bytes() for each in out.iterdir()} == {
        "fox": png(1),
        "owl": png(2),
    }
