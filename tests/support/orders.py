"""A small app, and a batch of its orders."""

import csv

from leasewright import App, Fail, File, Flow
from tests.support.stores import drain

app = App()


@app.task(name="paint", max_attempts=1)
class Paint(Flow):
    prompt: str
    photo: File | None = None
    size: int = 1

    async def configure(self):
        if self.prompt.startswith("bad"):
            raise Fail(f"=cmd() cannot paint {self.prompt}")

    async def submit(self):
        return f"r-{self.prompt}"

    async def collect(self, job):
        if self.prompt == "paid":
            raise Fail("the download broke")
        picture = await job.save("picture.txt", self.photo or self.prompt)
        for _ in range(self.size - 1):
            job.enqueue(frame, {"picture": picture})
        return {"painted": self.prompt}


@app.task
async def frame(job, picture: File):
    if picture.read_text() == "fragile":
        raise Fail("it broke")
    await job.save("framed.txt", f"[{picture.read_text()}]")
    return {"frame": job.id}


class Orders:
    def __init__(self, client, folder):
        self.client, self.folder = client, folder

    def send(self, text, name="orders.csv", **options):
        if text is not None:
            (self.folder / name).write_text(text, newline="")
        options = {"profile": "a", "batch": "march", "app": app} | options
        return self.client.enqueue_file("paint", self.folder / name, **options)

    async def run(self):
        await drain(app)

    def export(self, name="done.csv"):
        self.client.batches.export("march", self.folder / name)
        return self.folder / name

    def exported(self, separator=","):
        with self.export().open(encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file, delimiter=separator))

    def column(self, name):
        header, *rows = self.exported()
        return [row[header.index(name)] for row in rows]


def outcomes(rows):
    return ["new" if row.new else "replaced" if row.replaced else row.id for row in rows]
