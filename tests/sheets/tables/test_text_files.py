"""Text files as Excel saves them, and cells of any length that a row may have."""

import json

import pytest

from leasewright import InvalidInput
from leasewright.sheets.tables import read_table

pytestmark = pytest.mark.quick

ROW_LIMIT = 4_000_000


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_unicode_text_needs_no_option(client, tmp_path, encoding):
    def saved(name, text):
        (tmp_path / name).write_bytes(f"\ufeff{text}".replace("\n", "\r\n").encode(encoding))
        return tmp_path / name

    client.profiles.add_from_file(saved("profiles.txt", "name\ttabs\n店\t3\n"))
    client.enqueue_file("draw", saved("rows.txt", 'profile\tprompt\n店\t"a 🦊,\nin Köln"\n'))
    line = json.dumps({"profile": "店", "args": {"prompt": "ثعلب"}}, ensure_ascii=False)
    client.enqueue_file("draw", saved("rows.jsonl", line))

    assert client.profiles.get("店").tabs == 3
    assert [job.args["prompt"] for job in client.jobs.list()] == ["ثعلب", "a 🦊,\nin Köln"]


def test_a_file_that_belies_its_mark_is_refused(tmp_path):
    (tmp_path / "rows.txt").write_bytes("prompt\nfox\n".encode("utf-16")[:-1])
    with pytest.raises(InvalidInput, match="not text in the UTF-16 encoding"):
        list(read_table(tmp_path / "rows.txt"))


@pytest.mark.parametrize("piece", ["x", "x" * 999 + "\n"], ids=["one line", "many lines"])
def test_only_the_row_has_a_limit(tmp_path, piece):
    def read(length):
        cell = (piece * (length // len(piece) + 1))[: length - len('1,""')]
        (tmp_path / "rows.csv").write_text(f'a,b\n1,"{cell}"\n2,y\n')
        return [row.cells["b"] for row in read_table(tmp_path / "rows.csv")] == [cell, "y"]

    assert read(ROW_LIMIT)
    with pytest.raises(InvalidInput, match="2 is longer than 4,000,000 characters"):
        read(ROW_LIMIT + 1)


def test_a_quote_that_swallows_a_large_file_is_named(tmp_path):
    (tmp_path / "rows.csv").write_text('a,b\n1,"open\n' + f"2,{'x' * 5000}\n" * 1000)
    with pytest.raises(InvalidInput, match=r"row 2 is longer.*quote is never closed"):
        list(read_table(tmp_path / "rows.csv"))


def test_a_long_cell_reaches_its_job_or_meets_the_limit_on_arguments(client, tmp_path):
    def send(prompt, note):
        (tmp_path / "rows.csv").write_text(f"prompt,note\n{prompt},{note}\n")
        options = {"profile": "a", "batch": "may", "keep": "note"}
        return client.enqueue_file("draw", tmp_path / "rows.csv", **options)

    client.profiles.add("a")
    prompt, note = "x" * 1_000_000, "y" * 2_500_000
    assert client.jobs.get(send(prompt, note)[0].id).args == {"prompt": prompt}
    client.batches.export("may", tmp_path / "done.csv")
    assert not client.enqueue_file("draw", tmp_path / "done.csv", profile="a", batch="may")[0].new
    assert next(iter(read_table(tmp_path / "done.csv"))).cells["note"] == note
    with pytest.raises(InvalidInput, match=r"row 2.*the limit is 1,048,576"):
        send("x" * 1_100_000, "")
