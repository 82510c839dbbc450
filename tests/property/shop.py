"""A site that charges for each print, its ledger, and the flow that orders there."""

from typing import NamedTuple

from leasewright import App, Fail, File, Flow, NotSubmitted

TROUBLES = ("before", "turned away", "no answer", "after")


class Picture(NamedTuple):
    name: str
    content: str


class Values(NamedTuple):
    """What a print is made of. None stands for an empty cell, or for the flow's default."""

    prompt: str
    size: int | None
    photo: Picture | None
    order_no: str | None
    style: str | None
    profile: str

    @property
    def subject(self):
        """What no correction changes, such as `fox3`."""
        return self.prompt.split()[0]

    def __str__(self):
        photo = self.photo and self.photo.content
        given = self._asdict() | {"photo": photo}
        return f"({', '.join(f'{name}={value}' for name, value in given.items() if value)})"


class Payment(NamedTuple):
    receipt: str
    values: Values
    job: int
    workspace: str


class Shop:
    """It takes every order that reaches it, and knows nothing of rows, keys or batches."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.ledger = []
        self.troubles = {}
        """By subject, what goes wrong with its next order."""
        self.after_payment = lambda: None

    def has_trouble(self, subject, trouble):
        return self.troubles.get(subject) == trouble and bool(self.troubles.pop(subject))

    def pay(self, values, job):
        receipt = f"receipt-{len(self.ledger) + 1}"
        self.ledger.append(Payment(receipt, values, job.id, job.workspace))
        self.after_payment()
        return receipt


def print_of(receipt):
    return f"the print of {receipt}"


shop = Shop()
app = App()


@app.task(name="print", max_attempts=1, settle=0, poll_every=0.05, halt_after=None)
class Print(Flow):
    prompt: str
    size: int | None = None
    photo: File | None = None
    order_no: str | None = None
    style: str | None = None

    def meets(self, trouble):
        return shop.has_trouble(self.prompt.split()[0], trouble)

    async def configure(self):
        if self.meets("before"):
            raise Fail("the form did not load")

    async def submit(self, job):
        if self.meets("turned away"):
            raise NotSubmitted("the shop is full")
        photo = self.photo and Picture(self.photo.name, self.photo.read_text())
        values = Values(self.prompt, self.size, photo, self.order_no, self.style, str(job.profile))
        receipt = shop.pay(values, job)
        if self.meets("no answer"):
            raise ConnectionError("the answer was lost")
        return receipt

    async def recover(self, job):
        for payment in shop.ledger:
            # Each profile has a history of its own.
            if (payment.workspace, payment.values.profile) == (job.workspace, job.profile):
                return payment.receipt
        raise NotSubmitted("it is not in the history")

    async def collect(self, job, receipt):
        if self.meets("after"):
            raise Fail("the download broke")
        await job.save("print.txt", print_of(receipt))
        return {"bought": receipt}
