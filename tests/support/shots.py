"""A flow that is paid for each picture, with the books of the site that makes them."""

import csv
import io

from PIL import Image

from leasewright import App, Fail, File, Flow


def picture(sale):
    """That of the site's nth sale."""
    Image.new("RGB", (32, 24), (sale % 256, 90, 160)).save(written := io.BytesIO(), "PNG")
    return written.getvalue()


class Studio:
    """A prompt in `refused` fails before its receipt, one in `banned` after it, and one in `lost`
    gives none. One that begins with `film` has a follow-up, which has a price of its own.
    """

    def __init__(self, client, folder):
        self.client, self.folder = client, folder
        self.sold, self.clip = [], b"a clip"
        self.refused, self.banned, self.lost = set(), set(), set()
        self.app = self.priced(10)
        client.profiles.add("studio", tags=["art"])

    def priced(self, cost):
        app, site = App(), self

        class Sale(Flow):
            prompt: str

            async def configure(self):
                if self.prompt in site.refused:
                    raise Fail("The form refused the prompt.")

            async def submit(self):
                site.sold.append(self.prompt)
                if self.prompt in site.lost:
                    raise RuntimeError("no answer")
                return len(site.sold)

            async def poll(self):
                if self.prompt in site.banned:
                    raise Fail("The site banned the prompt.")
                return True

        options = {"max_attempts": 1, "settle": 0, "poll_every": 0.01}

        @app.task(name="shoot", cost=cost, **options)
        class Shoot(Sale):
            reference: File | None = None

            async def collect(self, job, receipt):
                still = await job.save("still.png", picture(receipt))
                if self.prompt.startswith("film"):
                    job.enqueue("animate", {"prompt": f"move {self.prompt}", "still": still})
                return {"sale": receipt}

        @app.task(name="animate", cost=30, **options)
        class Animate(Sale):
            still: File

            async def collect(self, job):
                await job.save("clip.webm", site.clip)
                await job.save("notes.txt", self.prompt)

        return app

    def send(self, *prompts, batch="may", keyed=False, **options):
        """The first prompt is in row 2."""
        sheet = self.folder / f"{batch}.csv"
        rows = [[each, "Ann", *[f"key-{each}"] * keyed] for each in prompts]
        with sheet.open("w", newline="") as file:
            csv.writer(file).writerows([["prompt", "By", *["job.key"] * keyed], *rows])
        options = {"profile": "studio", "keep": ["By"], "app": self.app} | options
        return self.client.enqueue_file("shoot", sheet, batch=batch, **options)

    def exported(self, batch="may"):
        self.client.batches.export(batch, text := io.StringIO())
        return [*csv.DictReader(io.StringIO(text.getvalue().lstrip("\ufeff")))]
