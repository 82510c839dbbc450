"""Tasks that need no browser, for workers in a test's process and in their own."""

import asyncio

from leasewright import App, Fail, Flow, NeedsReview, OutOfCredit, Worker

app = App()
credits = {"left": 0}


@app.task
async def act(job, how: str = "", text: str = "") -> str:
    if how == "ask":
        return await job.ask(text or "Which one?", choices=[text or "this", "that"])
    if how == "code":
        return await job.profile.ask("The code from the text message")
    if how == "garble":
        raise Fail(text[::-1])
    if how:
        raise {"fail": Fail, "review": NeedsReview}[how](text or f"row {job.row} was refused")
    return "done"


@app.task(halt_after=2, max_attempts=1)
async def broken():
    raise RuntimeError("no such button")


@app.task(name="doubtful", settle=0)
class Doubtful(Flow):
    async def submit(self):
        raise RuntimeError("no answer")


@app.task(name="render", cost=1, settle=0)
class Render(Flow):
    async def submit(self, job):
        if credits["left"] < 1:
            raise OutOfCredit
        credits["left"] -= 1
        return job.workspace


def rows(number, profile="studio", **args):
    return [{"args": args, "profile": profile} for _ in range(number)]


if __name__ == "__main__":
    from leasewright.notify import sender

    sender._TTL = 2
    asyncio.run(Worker(app).run())
