"""Annotations that name what only type checkers import.

From Python 3.14 on, they need neither quotes nor the future import. `scripts/check-newest.sh` runs
this file there.
"""

import sys

import pytest

from leasewright import InvalidInput
from leasewright.tasks.app import registry_of
from leasewright.tasks.loading import load_app
from leasewright.testing import Sandbox

HEAD = """
import functools
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Optional
from pydantic import AfterValidator, BaseModel, Field, field_validator
import playwright
from leasewright import App, Flow

if TYPE_CHECKING:
    from collections.abc import Mapping
    from playwright import sync_api
    from playwright.sync_api import APIRequestContext, ConsoleMessage, Page
    from leasewright import Job, Profile, SyncJob
    from shop import LIMIT, Order, Positive, Receipt

app = App()
"""
APP = """
def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **keywords):
        return function(*args, **keywords)
    return wrapper

@app.check
def signed_in(page: Page, profile: Profile) -> Receipt:
    return True

@app.login
def sign_in(page: sync_api.Page, profile: Profile | None, order: Order = None): ...

@app.balance
def credits(request: APIRequestContext) -> Mapping[str, int]:
    return 100

@app.task
@logged
def shout(
    page: Optional[Page],
    job: SyncJob,
    text: Annotated[str, Field(max_length=5), AfterValidator(lambda text: text.upper())],
    **more: Order,
) -> Mapping[str, str]:
    heard = []

    def hear(message: ConsoleMessage) -> Receipt:
        heard.append(message.text)

    page.on("console", hear)
    with page.expect_console_message():
        page.evaluate("text => console.log(text)", text)
    while not heard:
        page.wait_for_timeout(20)
    return heard[0]

@app.task
async def idle(page: playwright.async_api.Page, job: Job): ...

@app.task(name="buy", cost=1)
class Buy(Flow):
    last: ClassVar[Order | None] = None
    _tab: Page
    count: Annotated[int, Field(gt=0)]
    size: Size | None = None

    @field_validator("count")
    @classmethod
    def doubled(cls, count: Positive) -> Positive:
        return 2 * count

    def configure(self, page: Page, job: SyncJob) -> None:
        page.set_content(f"<p>{self.count}</p>")

    def submit(self, page: Page) -> Receipt:
        return page.inner_text("p")

    def collect(self, receipt: Receipt) -> list[Order]:
        return [receipt, self.size.width]

class Size(BaseModel):
    width: int
"""
TASKS = {
    "function": "def buy(page: Page, x: {}): ...",
    "flow": "class buy(Flow):\n    x: {}\n    def submit(self, page: Page): ...",
}


@pytest.fixture(params=["from __future__ import annotations", ""], ids=["future", "plain"])
def load(request, tmp_path, monkeypatch):
    if not request.param and sys.version_info < (3, 14):
        pytest.skip("This Python evaluates annotations where they are written.")
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(text):
        (tmp_path / "annotated.py").write_text(request.param + HEAD + text)
        return load_app(str(tmp_path / "annotated.py"))

    yield load
    sys.modules.pop("annotated", None)


def test_tasks_phases_hooks_and_handlers_run(load):
    app = load(APP)
    with Sandbox() as sandbox:
        shouted = sandbox.run(app, "shout", {"text": "fox"})
        bought = sandbox.run(app, "buy", {"count": 2, "size": {"width": 3}})
    assert (shouted.result, bought.result) == ("FOX", ["4", 3]), (shouted.detail, bought.detail)


@pytest.mark.quick
def test_the_arguments_beside_them_keep_their_limits(load):
    tasks = registry_of(load(APP)).tasks

    assert [step.wants for step in tasks["idle"].steps.values()] == [("page", "job")]
    assert list(tasks["buy"].record().arguments["properties"]) == ["count", "size"]
    for task, args in (("shout", {"text": "too long"}), ("buy", {"count": 0})):
        with pytest.raises(InvalidInput, match=f"Bad arguments for task {task}"):
            tasks[task].arguments.validate(args)


@pytest.mark.quick
def test_a_name_that_is_supplied_is_still_told_from_an_argument(load):
    with pytest.raises(InvalidInput, match="`page` is reserved"):
        load("@app.task\ndef read(page: Order): ...")


@pytest.mark.quick
@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
@pytest.mark.parametrize(
    ("annotation", "name"),
    [
        ("Order", "Order"),
        ("list[Order] | None", "Order"),
        ("sync_api.Cookie", "sync_api"),
        ("Annotated[int, Positive]", "Positive"),
        ("Annotated[int, Field(description=LIMIT)]", "LIMIT"),
        ("Literal[Order.SMALL]", "Order"),
    ],
)
def test_an_arguments_own_type_must_be_there(load, task, annotation, name):
    with pytest.raises(InvalidInput, match=f"task buy .* cannot be found: .*{name}.*TYPE_CHECKING"):
        load("@app.task\n" + task.format(annotation))


@pytest.mark.quick
@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
@pytest.mark.parametrize(
    ("annotation", "cause"),
    [("playwright.Cookie", "Cookie"), ("Annotated[int, Field(le=LIMIT)]", "LIMIT|'le'")],
)
def test_the_cause_is_named_even_if_pydantic_meets_it_first(load, task, annotation, cause):
    with pytest.raises(InvalidInput, match=cause):
        load("@app.task\n" + task.format(annotation))
