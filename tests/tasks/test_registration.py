"""Mistakes in a task file are refused at once, with the mend."""

import datetime
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import pytest
from playwright import sync_api
from playwright.async_api import Page
from pydantic import Field, SecretStr

from leasewright import App, File, Flow, InvalidInput, Job
from leasewright.tasks.app import registry_of
from leasewright.tasks.loading import load_app

pytestmark = pytest.mark.quick


def sync_with_async_page(page: Page): ...
async def numbered_page(page: int): ...
async def blocking_page(page: sync_api.Page): ...
async def wants_profile(profile: str): ...
async def variadic(*things): ...
async def unreadable(client: App): ...
async def fine(page: Page, job: "Job"): ...


class NoSubmit(Flow):
    prompt: str


class Submits(Flow):
    async def submit(self): ...


class FieldNamedPoll(Submits):
    poll: bool = True


class FieldNamedPage(Submits):
    page: int


class EarlyReceipt(Submits):
    async def configure(self, receipt): ...


class ArgumentInPhase(Submits):
    async def collect(self, prompt): ...


@pytest.mark.parametrize(
    ("target", "options", "mend"),
    [
        (sync_with_async_page, {}, "from playwright.sync_api"),
        (numbered_page, {}, "rename it"),
        (blocking_page, {}, "from playwright.async_api"),
        (wants_profile, {}, "job.profile"),
        (variadic, {}, "passed by name"),
        (unreadable, {}, "types that JSON can be read into"),
        (dict, {}, "must subclass Flow"),
        (NoSubmit, {}, "def submit"),
        (FieldNamedPoll, {}, "name of a phase"),
        (FieldNamedPage, {}, "rename it"),
        (EarlyReceipt, {}, "poll and collect"),
        (ArgumentInPhase, {}, "arguments are its fields"),
        (fine, {"poll_every": 5}, "is for flows"),
        (fine, {"keep_page": True}, "is for flows"),
        (fine, {"send_once": "**/pay"}, "is for flows"),
        (fine, {"lock": "upload"}, "job.lock"),
        (fine, {"name": "../up"}, "not a valid task name"),
        (fine, {"max_attempts": 0}, "max_attempts must be"),
        (fine, {"timeout": "soon"}, "timeout must be"),
    ],
)
def test_registration_refuses(target, options, mend):
    with pytest.raises(InvalidInput, match=mend):
        App().task(**options)(target)


def test_an_unknown_option_is_refused_with_the_known_ones():
    with pytest.raises(TypeError, match=r"no option 'timeuot'\. It has: name, max_attempts, time"):
        App().task(timeuot=5)


def test_options_get_their_defaults_and_are_checked():
    app, shared = App(), {"timeout": "10m", "settle": datetime.timedelta(seconds=2)}
    register = app.task(**shared)
    register(fine), register(Submits)
    plain, flow = (spec.options for spec in registry_of(app).tasks.values())

    assert (plain.timeout, plain.settle, plain.max_attempts, plain.lock) == (600, 2, 3, "create")
    assert (plain.halt_after, flow.halt_after) == (None, 5)


def test_a_name_is_registered_once():
    app = App()
    app.task(fine)
    with pytest.raises(InvalidInput, match="already has a task named fine"):
        app.task(fine)


def test_a_flow_is_frozen():
    with pytest.raises(InvalidInput, match="in the receipt"):
        Submits()._note = "for the next phase"


def convert(function, given, **options):
    app = App()
    app.task(name="task")(function)
    arguments = registry_of(app).tasks["task"].arguments
    return arguments.keywords(arguments.validate(given, **options))


def test_text_is_converted_by_the_declared_types():
    async def typed(
        json: str,
        sizes: list[int],
        day: datetime.date,
        seconds: Literal[5, 10],
        loud: bool,
        parts: list[File],
        count: int = Field(default=1, gt=0),
    ): ...

    given = {"json": "007", "sizes": "[1, 2]", "day": "2030-01-31", "seconds": "10", "loud": "no"}

    assert convert(typed, given | {"parts": Path("a")}) == {
        "json": "007",
        "sizes": [1, 2],
        "day": datetime.date(2030, 1, 31),
        "seconds": 10,
        "loud": False,
        "parts": [Path("a")],
        "count": 1,
    }


def test_only_a_tables_headers_match_loosely():
    async def crop(aspect_ratio: str): ...

    assert convert(crop, {"Aspect Ratio": "1:1"}, from_table=True) == {"aspect_ratio": "1:1"}
    with pytest.raises(InvalidInput, match="unknown argument Aspect Ratio"):
        convert(crop, {"Aspect Ratio": "1:1"})


def test_text_never_names_a_file_on_the_worker():
    async def upload(photos: dict[str, list[Path]] | Path, out: Path = Path("out")): ...

    assert convert(upload, {"photos": Path("sent.png")})["out"] == Path("out")
    for text in ("private.key", {"front": ["private.key"]}):
        with pytest.raises(InvalidInput, match="photos: this is a file"):
            convert(upload, {"photos": text})


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("x = 1\nimport no_such_module", r"line 2\): ModuleNotFoundError"),
        ("def broken(:", r"line 1\): SyntaxError"),
        ("x = 1", "has no app"),
        ("from leasewright import App\na, b = App(), App()", "Say which app"),
    ],
)
def test_a_task_file_that_does_not_load_gets_one_message(tmp_path, monkeypatch, source, complaint):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_tasks.py").write_text(source)
    with pytest.raises(InvalidInput, match=complaint):
        load_app(str(tmp_path / "my_tasks.py"))


def test_an_argument_that_json_cannot_describe_hides_no_secret_or_file():
    app = App()

    @app.task
    async def send(password: SecretStr, scan: File, tidy: Callable[[str], str] | None = None): ...

    arguments = registry_of(app).find("send").arguments
    assert arguments.secrets == {"password"} and arguments.takes_files("scan")
