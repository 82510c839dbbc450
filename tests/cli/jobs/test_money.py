"""Budgets, prices and paying again, from the command line alone."""

import io

import pytest

pytestmark = [pytest.mark.quick, pytest.mark.usefixtures("studio")]

TASKS = """
from leasewright import App, Fail, Flow, OutOfCredit

app = App()

@app.task(name="render", cost=lambda flow: 2.5 * flow.seconds)
class Render(Flow):
    prompt: str
    seconds: int = 4

    async def submit(self, job):
        if self.prompt == "dry":
            raise OutOfCredit(resets_in=3600)
        with open("paid", "a") as books:
            print(self.prompt, file=books)
        return job.workspace

    async def collect(self):
        if self.prompt == "lost":
            raise Fail("It was moderated.")
"""
SEND = "enqueue render --from shots.csv --batch march --profile studio --key-column shot"
WORK = "worker paid_tasks.py --drain"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def paid(folder):
    (folder / "paid_tasks.py").write_text(TASKS)
    (folder / "shots.csv").write_text("shot,prompt,seconds\n1,lost,1\n2,fox,400\n3,owl,400\n")
    return lambda: (folder / "paid").read_text().split()


def test_a_budget_stops_a_batch_and_is_raised(cli, paid):
    tried = cli(f"{SEND} --budget 1500 --dry-run --app paid_tasks.py")
    assert "2.5 credits" in tried.out and "The price of 3 jobs is 2,002.5 credits." in tried.err
    assert "1,500 credits left, so not all of them will run" in tried.err
    assert cli(f"{SEND} --dry-run --json --app paid_tasks.py").json[0]["cost"] == "2.5"
    cli("enqueue render --profile studio --budget 5").refused("--batch")
    cli(f"{SEND} --budget 5 --budget credits=6").refused("twice")
    assert cli("batch list --json").json == []

    cli(f"{SEND} --budget 1500")
    assert "spent 0 of 1,500 credits" in cli("batch wait march --timeout 0").err
    cli(WORK)
    waited = cli(f"{SEND} --budget 1500 --wait")
    assert waited.code == 1 and "Stopped by the budget" in waited.err
    assert "Spent 1,002.5 of 1,500 credits." in waited.err and "batch set march" in waited.err
    assert cli("job wait 3").code == 1
    assert "1,002.5 of 1,500 credits" in cli("batch list").out
    assert cli("batch show march --json").json["spent"] == {"credits": "1002.5"}

    cli("batch set march").refused("--budget", "--clear")
    assert cli("batch set march --budget 3000").out.endswith("spent 1,002.5 of 3,000 credits.\n")
    cli(f"{SEND} --budget 1500")
    cli(WORK)
    assert paid() == ["lost", "fox", "owl"]
    assert "2,002.5 of 3,000 credits" in cli("batch show march").out
    assert "has no budget" in cli("batch set march --clear budget").out
    one = "enqueue render --arg prompt=cat --profile studio --batch april --budget 5"
    assert "5 credits left, so not all" in cli(f"{one} --dry-run --app paid_tasks.py").err
    assert cli(one).out == "4\n" and cli("batch show april --json").json["budget"] == {
        "credits": "5"
    }


def test_paying_again_is_quoted_and_asked_for(cli, paid, folder, monkeypatch):
    def answering(answer, command):
        with monkeypatch.context() as patch:
            patch.setattr("sys.stdin", Terminal(f"{answer}\n"))
            return cli(command)

    (folder / "shots.csv").write_text("shot,prompt,seconds\n1,lost,1\n")
    cli(SEND)
    cli(WORK)
    quote = "1 job will be submitted and paid for again. The price of 1 job is 2.5 credits."
    for number, retry in enumerate(("job retry 1", "job retry --task render", "batch retry march")):
        declined = answering("n", f"{retry} --resubmit")
        assert declined.code and quote in declined.err
        assert cli("job show 1 --json").json["state"] == "failed"
        assert quote in answering("yn"[number % 2], f"{retry} --resubmit{' -y' * number}").err
        cli(WORK)
    assert paid() == ["lost"] * 4

    (folder / "shots.csv").write_text("shot,prompt,seconds\n1,fox,1\n")
    assert "add --resubmit" in cli(SEND).err
    assert "resubmits job 1" in cli(f"{SEND} --resubmit --dry-run").out
    declined = answering("n", f"{SEND} --resubmit --app paid_tasks.py")
    assert declined.code and quote in declined.err
    assert cli("job show 1 --json").json["state"] == "failed"
    assert answering("y", f"{SEND} --resubmit").out.split()[-1] == "1"
    cli(WORK)
    assert paid() == [*["lost"] * 4, "fox"] and "12.5 credits" in cli("job list").out
    shown = cli("job show 1").out
    assert "Submissions" in shown and shown.count("It was moderated.") >= 4
    assert shown.count("charged 2.5 credits") == 5


def test_a_wait_goes_on_while_the_account_is_dry_and_says_so(cli, paid, folder):
    (folder / "shots.csv").write_text("shot,prompt\n1,dry\n")
    cli(SEND)
    cli(WORK)
    waited = cli(f"{SEND} --wait --timeout 0")
    assert waited.code == 4 and "account studio is out of credits" in waited.err
