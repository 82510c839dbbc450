import csv
import io
import json
import os

import pytest
from openpyxl import Workbook

from leasewright import App, AsyncClient, Conflict, File, InvalidInput, LeasewrightError
from tests.support.stores import drain

pytestmark = pytest.mark.quick

app = App()


@app.task
async def paint(job, userId: str, count: int = 1, region: str = "", photo: File | None = None):
    return {"user": userId, "count": count, "photo": photo and photo.read_text()}


@pytest.fixture
def send(client, tmp_path):
    """Writes a batch file and enqueues it."""

    def write_and_send(text, name="rows.csv", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return client.enqueue_file("paint", tmp_path / name, **options)

    client.profiles.add("a", account="team", tags=["pool"])
    client.profiles.add("b")
    (tmp_path / "fox.png").write_text("fox")
    return write_and_send


def test_json_lines_with_every_field(send, client):
    first = {"profile": "a", "args": {"n": 1}, "files": {"one": "fox.png", "many": ["fox.png"]}}
    first |= {"region": "US", "key": "k", "priority": 2, "run_at": "2999-01-01T00:00:00Z"}
    rows = [first, {"account": "team"}, {"tag": "pool", "files": None}, {"args": {"n": "\u2028"}}]
    text = "\ufeff" + "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    jobs = [client.jobs.get(row.id) for row in send(text, "rows.jsonl", profile="b", args={"n": 0})]
    assert [(job.profile, job.account, job.tag, job.args["n"]) for job in jobs] == [
        ("a", "team", None, 1),
        (None, "team", None, 0),
        (None, None, "pool", 0),
        ("b", "b", None, "\u2028"),
    ]
    assert jobs[0].files == {"one": "fox.png", "many": ["fox.png"]}
    assert (jobs[0].region, jobs[0].key, jobs[0].priority) == ("US", "k", 2)
    assert jobs[0].run_at.year == 2999


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"profile": "a"', "not valid JSON"),
        ('{"profile": "a", "profile": "b"}', "twice"),
        ('{"profile": "a", "args": {"n": NaN}}', "NaN"),
        ('{"profile": "a", "prompt": "x"}', "go in args"),
        ('{"profile": "a", "args": [1], "files": {"f": "fox.png"}}', "map names"),
        ('{"profile": "a", "files": {"f": 1}}', "map arguments to paths"),
        ('{"profile": "a", "files": {"f": "absent.png"}}', "absent.png"),
        ('{"profile": "a", "args": {"f": 1}, "files": {"f": "fox.png"}}', "both"),
        ('{"profile": "nobody"}', "nobody"),
        ("[]", "array"),
        ("1", "Expected an object"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_sent(send, client, line, message):
    with pytest.raises(LeasewrightError, match=f"line 3.*{message}"):
        send(f'{{"profile": "a"}}\n\n{line}\n', "rows.jsonl")
    assert client.jobs.list() == []


async def test_a_messy_table_gives_the_jobs_of_a_clean_one(send, client):
    def jobs(rows):
        return [(row.profile, row.args, row.files) for row in rows]

    clean = "profile,userId,count,photo\na,007,2,fox.png\nb,狐,,\n"
    messy = "\ufeffOrders;;;\r\n\r\n PROFILE ;UserID ;Count;Photo\r\n a ;007;2; fox.png\r\n;;;\r\n"
    rehearsed = send(clean, file_columns=["photo"], dry_run=True)
    sent = send(messy + "b;狐;;\r\n", file_columns=["PHOTO"], app=app)
    assert jobs(sent) == jobs(rehearsed)
    await drain(app)
    assert [job.result for job in reversed(client.jobs.list())] == [
        {"user": "007", "count": 2, "photo": "fox"},
        {"user": "狐", "count": 1, "photo": None},
    ]


async def test_an_excel_sheet_through_the_async_client(send, tmp_path):
    book = Workbook()
    sheet = book.create_sheet("Jobs")
    for row in (["Account", "Count"], ["team", 3]):
        sheet.append(row)
    book.save(tmp_path / "rows.xlsx")
    async with AsyncClient() as client:
        (row,) = await client.enqueue_file("paint", tmp_path / "rows.xlsx", sheet="Jobs")
    assert (row.account, row.args) == ("team", {"count": "3"})


def test_another_encoding_is_named_as_the_cause(send):
    text = "profile,userId\na,Zoë\n".encode("cp1252")
    with pytest.raises(InvalidInput, match="--encoding"):
        send(text)
    assert send(text, encoding="cp1252")[0].args == {"userid": "Zoë"}


def test_options_are_told_from_arguments_by_a_prefix(send, caplog):
    (row,) = send(
        "job.tag,region,Job.Region,job.priority,job.key,job.run at,arg.account,User Id\n"
        " pool,north,US,-2.0,k,2999-01-01 10:00,DE89,ada\n",
        args={"user-id": "nobody", "shared": 1},
    )
    assert row.args == {"region": "north", "account": "DE89", "user_id": "ada", "shared": 1}
    assert (row.tag, row.region, row.priority, row.key) == ("pool", "US", -2, "k")
    assert row.run_at.year == 2999
    assert "name the column job.region" in caplog.text


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("profile,n\na,1\nnobody,2\n", {}, r"row 3, column 1 \('profile'\).*nobody"),
        ("profile,n\na,1\n,2\n", {}, "row 3.*exactly one"),
        ("profile,job.priority\na,1\na,high\n", {}, "row 3, column 2.*whole number"),
        ("profile,job.run_at\na,01/02/2030\n", {}, "row 2, column 2.*ISO 8601"),
        ("profile,job.colour\na,1\n", {}, "row 1, column 2.*no such option"),
        ("profile,a b,a_b\na,1,2\n", {}, "row 1, column 3.*means the same"),
        ("profile,f\na,fox.png\na,x.png\n", {"file_columns": ["f"]}, "row 3, column 2.*x.png"),
        ("profile,f\na,fox.png\n", {"file_columns": ["g"]}, "no column 'g'"),
        ("profile,userId,count\na,x,1\na,x,y\n", {"app": app}, "row 3.*count"),
        ("profile,userId,key\na,x,1\n", {"app": app}, "column 3.*job.key"),
        ("profile,userId,photo\na,x,fox.png\n", {"app": app}, "--file-column photo"),
        ("profile,job.key,n\na,k,1\na,k,2\n", {}, "row 3.*earlier job"),
        ('{"profile": "a"}\n{"profile": "b"}\n', {"profile": "a"}, "jsonl"),
        ("profile,n\n", {}, "no rows"),
    ],
)
def test_a_bad_table_names_the_place_and_nothing_is_sent(send, client, text, options, message):
    with pytest.raises(LeasewrightError, match=message):
        send(text, **options)
    assert client.jobs.list() == []


@pytest.mark.parametrize("skipping_at_first", [True, False])
def test_skipping_survives_twins_reordering_and_new_rows(each_client, tmp_path, skipping_at_first):
    def send(header, values, skip_sent=True):
        (tmp_path / "rows.csv").write_text("\n".join([header, *values]))
        return each_client.enqueue_file(
            "paint", tmp_path / "rows.csv", profile="a", skip_sent=skip_sent
        )

    each_client.profiles.add("a")
    x1, x2, y = (row.id for row in send("n", "xxy", skipping_at_first))
    second = send(" N", "zyxxx")
    assert [row.new for row in second] == [True, False, False, False, True]
    assert [row.id for row in second[1:4]] == [y, x1, x2]
    assert not any(row.new for row in send("n", "xzxyx"))
    assert len(each_client.jobs.list()) == 5
    assert all(row.new for row in send("n", "xy", skip_sent=False))


@pytest.mark.parametrize("skipping_at_first", [True, False])
def test_a_changed_file_makes_a_new_row(send, tmp_path, skipping_at_first):
    def is_new(skip_sent=True):
        return send("profile,f\na,fox.png", file_columns=["f"], skip_sent=skip_sent)[0].new

    assert is_new(skipping_at_first)
    assert not is_new()
    (tmp_path / "fox.png").write_text("another fox")
    assert is_new()


def test_the_key_of_a_row_never_changes(send, client):
    cipher = client._connection.backend().cipher
    (row,) = send("profile,n,f\na,1,fox.png", file_columns=["f"], skip_sent=True)
    assert row.key == f"row-1:{cipher.keyed('f1812d1b2a12bd03e4dd49a8bc3fc24a')}:1"
    client.jobs.cancel(row.id)
    client.prune(0)
    assert not send("profile,n,f\na,1,fox.png", file_columns=["f"], skip_sent=True)[0].new


def test_a_dry_run_refuses_what_a_real_one_would(send, client):
    client.enqueue("paint", profile="b", key="k")
    with pytest.raises(Conflict, match="row 2"):
        send("profile,job.key\na,k", dry_run=True)
    assert [row.new for row in send("profile,job.key\na,x\na,x", dry_run=True)] == [True, False]


async def test_an_export_spreads_objects_and_has_no_formula(send, client, tmp_path):
    client.enqueue("paint", {"userId": "=cmd()", "count": -2}, profile="a")
    await drain(app)
    client.enqueue("other", {"@odd": True}, profile="a")
    assert client.jobs.export(tmp_path / "out.csv") == 2
    text = (tmp_path / "out.csv").read_text(encoding="utf-8")
    done, waiting = csv.DictReader(io.StringIO(text.removeprefix("\ufeff")))
    assert text.startswith("\ufeff")
    assert (done["args.userId"], done["result.user"]) == ("'=cmd()", "'=cmd()")
    assert (done["result.count"], waiting["args.@odd"], waiting["state"]) == (
        "-2",
        "true",
        "queued",
    )


def test_an_export_replaces_only_a_regular_file(send, client, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InvalidInput, match="not a regular file"):
        client.jobs.export(tmp_path / "pipe")


def test_a_profile_or_account_is_found_in_any_letter_case(send):
    first = send("profile,account,userId\na,,1\n,team,2\n", skip_sent=True)
    again = send("profile,account,userId\nA,,1\n,Team,2\n", skip_sent=True)
    assert [(row.id, row.new) for row in again] == [(row.id, False) for row in first]
    assert send('{"profile": "B"}', "rows.jsonl")[0].profile == "b"


def test_letter_case_makes_no_second_account(client):
    client.profiles.add_many([{"name": "a", "account": "shop"}, {"name": "b", "account": "Shop"}])
    client.profiles.add("c")
    assert client.profiles.set("c", account="SHOP").account == "shop"
    assert client.accounts.get("shop").profiles == ["a", "b", "c"]
