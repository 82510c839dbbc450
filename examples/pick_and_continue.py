"""Each row makes four pictures, a person picks one, and only that one is animated.

`pick_and_continue_site.py` serves the site, and lists the commands to run.
"""

import os

from leasewright import App, Fail, File, Flow, NotSubmitted, receipts

SITE = os.environ.get("SITE", "http://127.0.0.1:8401")
app = App()


@app.check
def signed_in(page):
    page.goto(f"{SITE}/account")
    return page.get_by_text("Sign out").is_visible() and page.inner_text("#user")


@app.login
def sign_in(page, profile):
    page.goto(f"{SITE}/login")
    page.fill("#username", profile.name)
    page.fill("#password", "demo")  # A real one belongs in profile.secret("password").
    page.click("button")
    page.fill("#code", profile.ask("The code from the text message"))
    page.click("button")
    page.wait_for_load_state()


class Render(Flow):
    """What both paid steps share."""

    prompt: str

    def configure(self, page, job):
        page.goto(f"{SITE}/compose?workspace={job.workspace}")
        page.fill("#prompt", self.prompt)

    def enter(self, page):
        page.click("text=Continue")
        page.wait_for_url("**/submit")

    def submit(self, page):
        return receipts.from_redirect(page, page.get_by_role("button"), "**/renders/*")

    def poll(self, request, receipt):
        status = request.get(f"{receipt}/status").json()["status"]
        if status not in ("rendering", "done"):
            raise Fail(f"the render ended as {status}")
        return status == "done"

    def recover(self, request, job):
        if not (found := request.get(f"{SITE}/history?workspace={job.workspace}").json()):
            raise NotSubmitted
        return found[0]["url"]


@app.task(name="draw", cost=4)
class Draw(Render):
    def configure(self, page, job):
        super().configure(page, job)
        page.fill("#pictures", "4")

    def collect(self, page, job, receipt):
        page.goto(receipt)
        stills = [job.download(link) for link in page.get_by_role("link", name="Download").all()]
        job.enqueue(pick, {"prompt": self.prompt, "stills": stills})


@app.task
def pick(job, prompt: str, stills: list[File]):
    """It holds no tab or lease while it waits, and starts again from the top once answered."""
    best = job.ask(f"Which picture of {prompt} shall be animated?", choices=stills)
    job.enqueue("animate", {"prompt": prompt, "still": best})
    return {"chosen": best.name}


@app.task(name="animate", cost=20)
class Animate(Render):
    still: File

    def configure(self, page, job):
        super().configure(page, job)
        page.select_option("#kind", "video")
        page.set_input_files("#reference", self.still)

    def collect(self, job, receipt):
        job.download(f"{receipt}/download", name="film.png")  # This site's films are pictures.
