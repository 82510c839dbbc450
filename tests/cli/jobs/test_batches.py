"""A batch and a pipeline, from the command line alone."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("studio")

SEND = "enqueue echo --from orders.csv --batch march --profile studio"
COLUMNS = ("--map", "A=B=text", "--key-column", "Order no", "--keep", "By")


def test_a_sheet_is_tried_run_mended_and_given_back(cli, folder):
    sheet = "Order no;A=B;times;By\n01;fox;2;Ann\n02;owl;{};Bo\n03;cat;1;Cy\n".format
    (folder / "orders.csv").write_text(sheet("often"))
    assert cli(f"{SEND} --trial 1", *COLUMNS).out.split() == ["1", "2", "3"]
    assert "1 job succeeded and 0 failed" in cli("worker tasks.py --drain").err
    (listed,) = cli("batch list --json").json
    assert (listed["name"], listed["total"], listed["paused"]) == ("march", 3, True)
    assert listed["counts"] == {"blocked": 2, "succeeded": 1}
    assert cli("batch wait march").code == 0

    cli("batch resume march")
    cli("batch wait march --timeout 0").refused("2 queued", "a worker that knows", code=4)
    assert "1 job succeeded and 1 failed" in cli("worker tasks.py --drain").err
    waited = cli("batch wait march")
    assert waited.code == 1
    assert "1 job of echo failed in run (invalid_arguments)" in waited.out
    assert "'often' is not a number" in waited.out and "Row 3." in waited.out
    assert cli("batch show march --json").json["problems"][0]["rows"] == [3]
    assert cli("batch retry march").out == "Retried 1 job.\n"
    assert cli("batch cancel march").out == "Cancelled 1 job.\n"
    assert cli("job retry --batch march --state cancelled").out == "Retried 1 job.\n"

    (folder / "orders.csv").write_text(sheet("3"))
    assert "0 jobs, correcting 1 row, skipping 2 rows" in cli(SEND).err
    cli("worker tasks.py --drain")
    assert cli(f"{SEND} --wait").code == 0
    assert cli("batch export march").out.splitlines()[:3] == [
        '"Order no";"A=B";"times";"By";"job.id";"job.state";"job.detail";"job.receipt";"result";'
        '"job.files"',
        '"01";"fox";"2";"Ann";1;"succeeded";"";"";"foxfox";""',
        '"02";"owl";"3";"Bo";2;"succeeded";"";"";"owlowlowl";""',
    ]


def test_a_pipeline_and_its_files(cli, folder):
    send = "enqueue {} --profile studio --app tasks.py".format
    cli(send("copy --file source=tasks.py --batch may"))
    cli(send("copy --file-of source=1/tasks.py --batch may"))
    cli(send("echo --arg text=ab --after 1 --after 2"))
    cli(send("echo --result-of text=3 --arg times=2 --after-batch may"))
    shown = cli("job show 4").out
    assert "waiting for job 3 to succeed" in shown and "text = result_of(3)" in shown
    cli("worker tasks.py --drain")
    assert cli("job show 4 --json").json["result"] == "abab"
    assert [job["row"] for job in cli("job list --batch may --json").json] == [2, 1]
    fetched = cli("job fetch --batch may --to a").out.split()
    assert fetched == [str(Path("a/1/tasks.py")), str(Path("a/2/tasks.py"))]
    fetch = "batch fetch may --to b --name {stem}-{row}{suffix}"
    assert cli(fetch).out.split() == [str(Path("b/tasks-1.py")), str(Path("b/tasks-2.py"))]
    assert cli(fetch).err == "Wrote 0 files to b, which had 2 already.\n"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("batch show may", "no batch 'may'"),
        ("job list --batch may", "no batch 'may'"),
        ("job retry", "by their ids or by filters"),
        ("job cancel 1 --task echo", "by their ids or by filters"),
        ("enqueue echo --profile studio --keep By", "go with --from"),
        ("enqueue echo --profile studio --batch a/b", "not a valid batch name"),
        ("enqueue echo --profile studio --file-of text=fox", "ARG=ID"),
        ("enqueue echo --profile studio --after 9", "no job 9"),
        ("enqueue echo --profile studio --from x.csv --map text", "COLUMN=ARGUMENT"),
    ],
)
def test_a_mistake_is_named(cli, words, said):
    cli(words).refused(said)
