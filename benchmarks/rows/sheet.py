"""Send a large sheet to a batch, beside release 1.1, and then send it again."""

import csv
import json
import random
from functools import partial

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.program import Program
from benchmarks.store import KEY
from tests.support.releases import RELEASES, source_of

SECONDS = 80
PROFILES = 50
PEER = "release 1.1"
TIME = Target("at most a third", "ratio", at_most=1 / 3)
MEMORY = Target("under 200 MB", "value", at_most=200)
_WORDS = ("a", "fox", "owl", "river", "lantern", "harbour", "misty", "golden", "paper", "winter")


def measure(bench):
    rows = bench.size(250_000, 2_500)
    sheet = _write_sheet(bench.folder() / "sheet.csv", rows)
    send, before = partial(_send, bench, sheet, rows), source_of(bench.folder(), RELEASES["1.1"])
    # One run of each is long enough to even out the machine's noise.
    runs = bench.paired(1, now=partial(send, times=2), before=partial(send, PYTHONPATH=str(before)))
    ((first, again),), ((theirs,),) = runs["now"], runs["before"]
    url = bench.postgres.create_database()
    (on_postgresql,) = send(LEASEWRIGHT_DB=url)
    bench.postgres.drop_database(url)

    work = f"Send a sheet of {rows:,} rows"
    yield Figure(f"{work}, time", "s", [first["seconds"]], PEER, [theirs["seconds"]], TIME)
    ours, peers = [first["megabytes"]], [theirs["megabytes"]]
    yield Figure(f"{work}, peak memory", "MB", ours, PEER, peers, MEMORY)
    for how, cost in [("again", again), ("to PostgreSQL", on_postgresql)]:
        yield Figure(f"{work} {how}, time", "s", [cost["seconds"]])
        yield Figure(f"{work} {how}, peak memory", "MB", [cost["megabytes"]], target=MEMORY)


def _write_sheet(path, rows):
    chance = random.Random(1)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["sku", "profile", "prompt", "count", "style", "note"])
        for n in range(rows):
            prompt, style = " ".join(chance.choices(_WORDS, k=9)), chance.choice(["photo", "ink"])
            note = f"Order {chance.randrange(10**6)} for client {chance.randrange(999)}"
            writer.writerow([f"SKU-{n:07}", f"p{n % PROFILES}", prompt, n % 4 + 1, style, note])
    return path


def _send(bench, sheet, rows, times=1, **variables):
    """The cost of each send. Each side makes its store with its own code."""
    folder = bench.folder()
    variables |= {"LEASEWRIGHT_HOME": str(folder / "home"), "LEASEWRIGHT_KEY": KEY}

    def command(*args):
        with Program(bench.folder(), "benchmarks.metered", *args, variables=variables) as program:
            return json.loads(program.finish())

    profiles = folder / "profiles.csv"
    profiles.write_text("name\n" + "".join(f"p{n}\n" for n in range(PROFILES)))
    command("profile", "add", "--from", profiles)
    options = "--batch", "b", "--key-column", "sku", "--keep", "note"
    costs = [command("enqueue", "draw", "--from", sheet, *options) for _ in range(times)]
    ids = costs[0]["output"].split()
    check(len(ids) == len(set(ids)) == rows, "Not every row became a job.")
    check(all(cost["output"].split() == ids for cost in costs), "A row was sent twice.")
    last = json.loads(command("job", "show", ids[-1], "--json")["output"])
    stored = last["state"], last["profile"], sorted(last["args"])
    wanted = "queued", f"p{(rows - 1) % PROFILES}", ["count", "prompt", "style"]
    check(stored == wanted, f"The last row was stored as {stored}.")
    return costs
