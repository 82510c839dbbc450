"""Jobs in doubt are resolved in real Chromium, on each kind of store, judged by the site."""

import asyncio
import threading

from playwright.sync_api import expect

from leasewright import App, File, Flow, Worker
from leasewright.demo.site import expected_image
from tests.support.generation import Generate
from tests.support.stores import add_signed_in
from tests.web.control_room import Questions, control_room, drain, in_thread, press, said


def test_receipts_are_given_corrected_and_taken_back_while_they_are_polled(
    browser, any_store, site
):
    client, app, receipts = any_store, App(), {}
    polling = {f"{site.url}/renders/{typo}": threading.Event() for typo in ("1O1", "1O2")}

    @app.task(name="generate", settle=0)
    class Unanswered(Flow):
        """It has no `recover`. Its first submit of "fox" is taken, and that of "owl" is not."""

        site: str
        prompt: str
        reference: File | None = None
        configure, enter, collect = Generate.configure, Generate.enter, Generate.collect

        async def submit(self, page):
            if self.prompt in receipts:
                return await Generate.submit(self, page)
            taken = self.prompt == "fox"
            receipts[self.prompt] = await Generate.submit(self, page) if taken else None
            raise ConnectionError

        async def poll(self, request, receipt):
            if receipt in polling:
                polling[receipt].set()
                await asyncio.Future()
            return await Generate.poll(self, request, receipt)

    def mistype(job, receipt):
        page.goto(f"/jobs/{job.id}")
        page.get_by_label(f"Receipt of job {job.id}", exact=True).fill(receipt)
        page.keyboard.press("Enter")
        expect(said(page)).to_contain_text("has its receipt")
        assert polling[receipt].wait(90)
        page.reload()
        expect(page.locator("h1")).to_contain_text("running")

    def opened_file():
        expect(page.locator("h1")).to_contain_text("succeeded")
        picture = page.locator("#artifacts img")
        page.wait_for_function("image => image.naturalWidth > 0", arg=picture.element_handle())
        page.reload()
        with page.expect_download() as started:
            page.locator("#artifacts a[download]").click()
        return started.value.path().read_bytes()

    add_signed_in(client, site)
    fox, owl = (
        client.enqueue("generate", {"site": site.url, "prompt": prompt}, profile="studio")
        for prompt in ("fox", "owl")
    )
    drain(app)
    worker, typos = Worker(app), iter(polling)
    with control_room(browser, client) as page, in_thread(asyncio.run, worker.run()):
        try:
            asked = Questions(page)
            mistype(fox, next(typos))
            page.get_by_label(f"Right receipt of job {fox.id}").fill(receipts["fox"])
            press(page, "Correct the receipt")
            expect(said(page)).to_contain_text("has its new receipt")
            assert opened_file() == expected_image("fox")

            mistype(owl, next(typos))
            press(page, "It was not submitted after all")
            assert opened_file() == expected_image("owl")
            assert ["submits it twice" in each for each in asked] == [True]
        finally:
            worker.stop()
    assert [each.prompt for each in site.submissions] == ["fox", "owl"]
    assert client.audit().breaches == []
