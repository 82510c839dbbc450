from leasewright import App, Fail, Flow, NotSubmitted, Resubmit, receipts

SITE = "http://127.0.0.1:8400"  # renders_site.py serves it, and lists the commands to run.
app = App()
app.balance(lambda request: request.get(f"{SITE}/api/balance").json())


@app.check
def signed_in(page):
    page.goto(f"{SITE}/app")
    return page.locator("#user, #sign-in").get_attribute("id") == "user"


@app.task(name="render", cost=10)
class Render(Flow):
    prompt: str

    def configure(self, page):
        page.goto(f"{SITE}/app")
        page.fill("#prompt", self.prompt)

    def submit(self, page):
        return receipts.from_response(page, page.get_by_role("button"), "/api/renders", field="id")

    def poll(self, request, receipt):
        return request.get(f"{SITE}/api/renders/{receipt}").json()["status"] != "rendering"

    def collect(self, request, job, receipt):
        render = request.get(f"{SITE}/api/renders/{receipt}").json()
        if render["status"] != "done":
            verdict = Resubmit if render["status"] == "failed" else Fail
            raise verdict(f"the render ended as {render['status']}", refunded=render["refunded"])
        job.download(render["file"])

    def recover(self, request, job):  # The site's clock may be a minute behind ours.
        recent = request.get(f"{SITE}/api/renders?since={job.intent_at.timestamp() - 60}").json()
        if not (found := job.unheld(r["id"] for r in recent if r["prompt"] == self.prompt)):
            raise NotSubmitted
        return min(found)  # The oldest, since a later one may be that of a twin row.
