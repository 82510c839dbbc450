"""Send an image and a prompt to a Gradio app that has a sign-in, and download the result.

    export GRADIO_URL=http://127.0.0.1:7860 GRADIO_USER=artist GRADIO_PASSWORD=...
    leasewright profile add artist --tabs 4
    leasewright enqueue caption --profile artist --arg prompt="a fox" --file image=fox.png
    leasewright worker examples/gradio_caption.py --drain

`gradio_site.py` is an app to run it against.
"""

import os

from leasewright import App, Fail, File, Flow, receipts

app = App()


def site(path=""):
    return f"{os.environ['GRADIO_URL']}/{path}"


@app.check
async def signed_in(request) -> bool:
    # The page itself answers 200 at the same address either way.
    answer = await request.get(site("config"))
    if answer.status not in (200, 401):
        raise RuntimeError(f"Gradio answered with HTTP {answer.status}.")
    return answer.ok


@app.login
async def sign_in(request):
    form = {"username": os.environ["GRADIO_USER"], "password": os.environ["GRADIO_PASSWORD"]}
    await request.post(site("login"), form=form)


# The result goes only to the tab that asked, so that tab is kept, and there is no `recover`.
# Tabs share nothing that matters, as the flow probe shows, so there is no lock.
@app.task(name="caption", keep_page=True, lock=None, poll_every=0.5)
class Caption(Flow):
    prompt: str
    image: File

    async def configure(self, page):
        page.set_default_timeout(120_000)  # Gradio is slow to start on a busy machine.
        await page.goto(site(), wait_until="domcontentloaded")
        await page.set_input_files("#image input[type=file]", self.image)
        await page.locator("#image img").wait_for()  # The upload has finished.
        await page.get_by_label("Prompt").fill(self.prompt)

    async def submit(self, page) -> str:
        generate = page.get_by_role("button", name="Generate")
        return await receipts.from_response(page, generate, "**/queue/join", field="event_id")

    async def poll(self, page) -> bool:
        if await page.locator("#result .error").is_visible():
            raise Fail("The app reported an error.")
        return await page.locator("#result img").is_visible()

    async def collect(self, page, job):
        await job.download(page.locator("#result a[download]"), name="result.png")
