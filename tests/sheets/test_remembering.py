"""A later send needs no option, and changes nothing by leaving one out."""

import unicodedata
from datetime import date

import pytest
from pydantic import SecretStr

from leasewright import App, Conflict, File, InvalidInput
from tests.support.orders import outcomes
from tests.support.stores import drain

pytestmark = [pytest.mark.quick, pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)]
BARE = {"profile": None, "app": None}
shop = App()


@shop.task(name="paint")
async def order(
    prompt: str, order_no: str = "none", style: str = "plain", logo: File | None = None
):
    return f"{order_no} {prompt} {style} {logo and logo.read_text()}"


async def results(orders):
    await drain(shop)
    return orders.column("result")


async def test_the_key_column_stays_an_argument_when_the_options_are_left_out(orders):
    text = "Order no,prompt\n017,fox\n018,owl\n"
    orders.send(text, key_column="Order no", app=shop)
    assert outcomes(orders.send(text, **BARE)) == [1, 2]
    assert outcomes(orders.send(text + "019,cat", **BARE)) == [1, 2, "new"]
    assert [orders.client.jobs.get(id).args["order_no"] for id in (1, 3)] == ["017", "019"]
    assert [each[:7] for each in await results(orders)] == ["017 fox", "018 owl", "019 cat"]


async def test_a_task_that_nobody_knew_yet_gets_the_key_column_if_it_takes_it(orders):
    text = "Order no,prompt\n017,fox\n"
    orders.send(text, key_column="Order no", app=None)
    assert await results(orders) == ["017 fox plain None"]
    assert outcomes(orders.send(text + "018,owl", app=shop)) == [1, "new"]
    assert (await results(orders))[1] == "018 owl plain None"


async def test_a_task_that_does_not_take_the_key_column_does_not_get_it(orders):
    orders.send("Order no,prompt\n017,fox\n", key_column="Order no", app=None)
    await orders.run()
    assert orders.column("job.state") == ["succeeded"]


def test_a_kept_column_stays_kept_when_the_task_gains_such_an_argument(orders):
    text = "prompt,style\nfox,ink\n"
    orders.send(text, keep_extra=True)
    assert outcomes(orders.send(text, app=shop)) == outcomes(orders.send(text, **BARE)) == [1]
    assert outcomes(orders.send(text, app=shop, map={"style": "style"})) == ["replaced"]
    assert orders.client.jobs.get(1).args == {"prompt": "fox", "style": "ink"}


@pytest.mark.parametrize(
    ("text", "options"),
    [("No,prompt,Note\n1,fox,x", {"keep_extra": True}), ("No,prompt\n1,fox", {})],
)
async def test_a_column_that_failed_its_rows_can_be_kept_or_deleted(orders, text, options):
    orders.send("No,prompt,Note\n1,fox,x", key_column="No", app=None)
    await orders.run()
    assert orders.column("job.state") == ["failed"]
    assert outcomes(orders.send(text, **options)) == ["replaced"]
    await orders.run()
    assert orders.column("job.state") == ["succeeded"]


async def test_new_rows_get_the_route_arguments_and_files_of_the_last_send(orders, monkeypatch):
    (logo := orders.folder / "logo.png").write_text("logo")
    orders.client.profiles.add("b", region="US")
    shared = {"args": {"style": "ink", "logo": logo}, "profile": "b", "region": "US"}
    orders.send("prompt\nfox", app=shop, **shared)
    logo.unlink()
    assert outcomes(orders.send("prompt\nfox\nowl", **BARE)) == [1, "new"]
    assert await results(orders) == ["none fox ink logo", "none owl ink logo"]
    assert {(job.profile, job.region) for job in orders.client.jobs.list()} == {("b", "US")}
    monkeypatch.setattr("leasewright.upkeep.pruning._SHORTEST_GRACE", 0)
    orders.client.prune(0)
    assert outcomes(orders.send("prompt\nfox\nowl", **BARE)) == [1, 2]
    with pytest.raises(InvalidInput, match=r"row 3: The batch no longer has 'logo\.png'"):
        orders.send("prompt\nfox\ncat", **BARE)


def test_null_takes_back_an_argument_that_was_given_by_mistake(orders):
    orders.send("prompt\nfox", args={"typo": "x", "size": 2}, app=None)
    for expected in (["replaced", "new"], [1, 2]):
        assert outcomes(orders.send("prompt\nfox\nowl", args={"typo": None})) == expected
    assert [job.args.keys() for job in orders.client.jobs.list()] == [{"prompt", "size"}] * 2


def test_each_row_keeps_the_route_and_arguments_that_it_was_sent_with(orders):
    orders.client.profiles.add("b")
    orders.send("prompt\nfox", app=shop, args={"style": "ink"})
    orders.send("prompt\nowl", app=shop, args={"style": "oil", "order_no": "2"}, profile="b")
    assert outcomes(orders.send("prompt\nfox\nowl", **BARE)) == [1, 2]
    corrected = orders.export().read_text("utf-8-sig").replace("fox", "cat")
    assert outcomes(orders.send(corrected, **BARE)) == ["replaced", 2]
    job = orders.client.jobs.get(1)
    assert (job.profile, job.args) == ("a", {"prompt": "cat", "style": "ink"})


async def test_an_option_that_is_given_again_changes_only_rows_that_cannot_have_paid(orders):
    orders.client.profiles.add("b")
    orders.send("prompt\nfox")
    assert outcomes(orders.send("prompt\nfox", profile="b")) == ["replaced"]
    await orders.run()
    with pytest.raises(Conflict, match="changed in where it runs") as caught:
        orders.send("prompt\nfox", profile="a", dry_run=True)
    assert [*caught.value.rows] == [f"{orders.folder / 'orders.csv'}, row 2"]


def test_a_new_row_is_given_no_route_on_a_guess(orders):
    orders.client.profiles.add("b")
    orders.send("prompt,profile\nfox,a\nowl,b", profile=None)
    with pytest.raises(InvalidInput, match="row 3: A job needs exactly one of a profile"):
        orders.send("prompt,profile\nfox,a\ncat,", profile=None)


def test_the_order_of_dates_is_remembered(orders):
    dated = App()

    @dated.task(name="paint")
    async def due(day: date): ...

    orders.send("day\n03/04/2026", app=dated, dates="day-first")
    assert outcomes(orders.send("day\n03/04/2026\n05/06/2026", app=dated)) == [1, "new"]


def test_a_shared_secret_is_remembered_and_not_stored_in_clear(orders, tmp_path):
    orders.send("prompt\nfox", args={"style": SecretStr("hunter2-hunter2")}, app=None)
    (_, row) = orders.send("prompt\nfox\nowl", **BARE)
    assert row.args["style"] == orders.client.jobs.get(row.id).args["style"] == "***"
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*.db*"))
    assert b"owl" in stored and b"hunter2" not in stored


async def test_a_known_row_takes_a_missing_file_from_its_job_and_a_new_row_does_not(orders):
    (pictures := orders.folder / "pics").mkdir()
    for name in ("1.png", "2.png"):
        (pictures / name).write_text(f"photo {name}")
    sheet = "No,prompt,photo\n1,fox,pics/1.png\n2,{},{}\n".format
    orders.send(sheet("bad", "pics/2.png"), key_column="No", file_columns="photo")
    await orders.run()
    pictures.rename(orders.folder / "moved")
    for text in (sheet("owl", "other/2.png"), sheet("owl", "pics/2.png") + "3,cat,pics/1.png"):
        with pytest.raises(InvalidInput, match="does not exist"):
            orders.send(text, profile=None)
    assert outcomes(orders.send(sheet("owl", "pics/2.png"), profile=None)) == [1, "replaced"]
    await orders.run()
    assert b"".join(orders.client.jobs.stream(2, "picture.txt")) == b"photo 2.png"


def test_two_files_for_an_argument_that_takes_one_are_counted(orders):
    (orders.folder / "a.png").write_text("a")
    with pytest.raises(InvalidInput, match="photo: it takes one file, and was given a list of 2"):
        orders.send('prompt,photo\nfox,"a.png\na.png"', file_columns="photo")


def test_a_file_is_found_in_any_letter_case_and_spelling_of_accents(orders):
    (orders.folder / "Pics").mkdir()
    decomposed = unicodedata.normalize("NFD", "café.png")
    for name in ("p01.png", decomposed, "Twin.png", "twin.PNG"):
        (orders.folder / "Pics" / name).write_text(name)
    text = "prompt,photo\na,pics/P01.PNG\nb,Pics/café.png\nc,Pics/Twin.png\n"
    rows = orders.send(text, file_columns="photo")
    assert [row.files["photo"].read_text() for row in rows] == ["p01.png", decomposed, "Twin.png"]
    with pytest.raises(InvalidInput, match=r"could be 'Twin\.png' or 'twin\.PNG'"):
        orders.send(text + "d,Pics/TWIN.png")
