"""The demo's tasks, written as a user would write them."""

from typing import ClassVar

from playwright.async_api import APIRequestContext, Page

from leasewright.demo.site import PASSWORD
from leasewright.errors import NotSubmitted
from leasewright.tasks.app import App
from leasewright.tasks.flow import File, Flow
from leasewright.tasks.job import Job, Profile

POLL_EVERY = 0.5
PRICE = 10
# Profiles with this tag sign themselves in. Any other needs a person.
KNOWS_PASSWORD = "knows-password"


class Generate(Flow):
    site: ClassVar[str]

    prompt: str
    reference: File | None = None

    async def configure(self, page: Page, job: Job) -> None:
        await page.goto(f"{self.site}/compose?workspace={job.workspace}")
        if self.reference:
            await page.set_input_files("#reference", self.reference)
        await page.fill("#prompt", self.prompt)

    async def enter(self, page: Page) -> None:
        await page.click("text=Continue")
        await page.wait_for_url("**/submit")

    async def submit(self, page: Page) -> str:
        await page.click("text=Generate")
        await page.wait_for_url("**/renders/*")
        return page.url

    async def poll(self, request: APIRequestContext, receipt: str) -> bool:
        status = await request.get(f"{receipt}/status")
        return bool((await status.json())["ready"])

    async def collect(self, page: Page, job: Job, receipt: str) -> None:
        await page.goto(receipt)
        await job.download(page.get_by_role("link", name="Download"))

    async def recover(self, request: APIRequestContext, job: Job) -> str:
        history = await request.get(f"{self.site}/history?workspace={job.workspace}")
        if not (found := await history.json()):
            raise NotSubmitted
        return str(found[0]["url"])


def make_app(site_url: str, *, locked: bool = True) -> App:
    app = App()

    @app.task(name="generate", cost=PRICE, poll_every=POLL_EVERY, lock="create" if locked else None)
    class GenerateHere(Generate):
        """Render an image from a prompt and a reference, and download it."""

        site: ClassVar[str] = site_url

    @app.task
    async def balance(page: Page, currency: str = "EUR") -> str:
        """Read the account's credit."""
        await page.goto(f"{site_url}/billing?currency={currency}")
        return await page.inner_text("#balance")

    @app.balance
    async def credits(page: Page) -> float:
        await page.goto(f"{site_url}/billing")
        return float(await page.inner_text("#balance-credits"))

    @app.check
    async def signed_in(page: Page) -> bool:
        await page.goto(f"{site_url}/account")
        return await page.get_by_text("Sign out").is_visible()

    @app.login(tag=KNOWS_PASSWORD)
    async def sign_in(page: Page, profile: Profile) -> None:
        await page.goto(f"{site_url}/login")
        await page.fill("#username", profile.account)
        await page.fill("#password", PASSWORD)
        await page.press("#password", "Enter")
        await page.get_by_text("Sign out").wait_for()

    return app
