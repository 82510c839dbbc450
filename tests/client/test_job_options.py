"""Each field of `JobFilter` and `JobOptions` reaches every face, and means the same there."""

import json
import re
from datetime import UTC, datetime

import pytest

from leasewright import App, AsyncClient, InvalidInput
from leasewright.cli import main
from leasewright.cli.app import load_command
from leasewright.model.declared import fields
from leasewright.model.job_options import FileOptions, JobFilter, JobOptions, Placement
from tests.support.stores import drain
from tests.web.serving import body, serving

pytestmark = pytest.mark.quick


@pytest.fixture
def api(client):
    client.profiles.add("studio")
    with serving(client) as api:
        yield api


def controls(api, page):
    """The names that the page's form can send, with the kinds of route that it offers."""
    html = api.get(f"{api.server.url}{page}").raise_for_status().text
    named = re.findall(r'<(?:input|select)[^>]* name="(\w+)"', html)
    return {*named, *re.findall(r"<option[^>]*>(\w+)</option>", html)}


def parameters(command):
    return {each.name for each in command.params}


def test_every_field_is_in_the_commands_the_schema_and_the_forms(api, client):
    described = api.server.web.openapi()
    filters, options = fields(JobFilter).keys(), fields(JobOptions).keys()

    for verb in ("list", "cancel", "retry", "edit", "export", "fetch"):
        assert filters <= parameters(load_command("job").commands[verb]), verb
    for path in ("", "/cancel", "/retry", "/edit", "/export"):
        routes = described["paths"][f"/api/v1/jobs{path}"]
        asked = routes.get("get", routes.get("post"))["parameters"]
        helps = {(name, option.help) for name, option in fields(JobFilter).items()}
        assert helps <= {(each["name"], each.get("description")) for each in asked}, path
    client.enqueue("echo", profile="studio", batch="b")
    assert filters <= controls(api, "/jobs?batch=b&reason=paused")

    assert options <= parameters(load_command("enqueue"))
    schemas = described["components"]["schemas"]
    upload = described["paths"]["/api/v1/jobs/batch/upload"]["post"]["requestBody"]["content"]
    of_file = upload["multipart/form-data"]["schema"]["properties"]["options"]["contentSchema"]
    assert options <= schemas["JobRequest"]["properties"].keys()
    assert options <= schemas["JobRow"]["properties"].keys()
    assert fields(FileOptions).keys() <= parameters(load_command("enqueue"))
    assert fields(FileOptions).keys() <= of_file["properties"].keys()
    assert fields(Placement).keys() <= schemas["JobChanges"]["properties"].keys()
    assert options <= controls(api, "/new-job")


async def test_a_filter_finds_the_same_jobs_at_every_face(api, client, capsys):
    client.profiles.add("other")
    client.profiles.pause("other")
    client.jobs.cancel(client.enqueue("echo", profile="studio").id)
    id = client.enqueue("draw", {"prompt": "fox"}, profile="other", batch="b").id
    fitting = {"state": "blocked", "reason": "paused", "task": "draw", "profile": "other"}
    fitting |= {"account": "other", "batch": "b", "search": "fox"}
    # One that the query ignored would make `cancel_all` cancel every job.
    assert fitting.keys() == fields(JobFilter).keys()

    async with AsyncClient() as awaited:
        for name, value in fitting.items():
            one = {name: value}
            assert main(["job", "list", "--json", f"--{name.replace('_', '-')}", str(value)]) == 0
            page = api.get(f"{api.server.url}/jobs", params=dict.fromkeys(fitting, " ") | one).text
            found = [
                [job.id for job in client.jobs.list(**one)],
                [job.id async for job in awaited.jobs.iterate(**one)],
                [job["id"] for job in json.loads(capsys.readouterr().out)],
                [job["id"] for job in body(api.get("/jobs", params=one))["items"]],
                [*{*map(int, re.findall(r'href="/jobs/(\d+)"', page))}],
            ]
            assert found == [[id]] * 5, name


async def test_options_give_the_same_job_at_every_face(api, client):
    app = App()
    first = client.enqueue("echo", profile="studio", batch="earlier").id
    at = datetime(2100, 1, 1, tzinfo=UTC)
    given = {"profile": "studio", "region": "US", "priority": 3, "run_at": at.isoformat()}
    given |= {"batch": "b", "after": [first], "after_batch": "earlier"}

    @app.task
    async def parent(job):
        job.enqueue("echo", **given, key="follow-up")

    client.enqueue("echo", **given, key="client")
    client.enqueue_many("echo", [given | {"key": "row"}])
    body(api.post("/jobs", json=given | {"task": "echo", "key": "http"}), 201)
    flags = f"--profile studio --region US --priority 3 --at {at.isoformat()} --batch b --key cli"
    assert main(f"enqueue echo {flags} --after {first} --after-batch earlier".split()) == 0
    client.enqueue(parent, profile="studio")
    await drain(app)

    stored = {job.key: {name: getattr(job, name) for name in given} for job in client.jobs.list()}
    for key in ("client", "row", "http", "cli", "follow-up"):
        assert stored[key] == given | {"run_at": at}, key


def test_an_unknown_keyword_is_refused_before_anything_changes(client, tmp_path):
    client.profiles.add("studio")
    job = client.enqueue("echo", profile="studio")
    (sheet := tmp_path / "rows.csv").write_text("text\nhello\n")
    for name, call in {
        "profil": lambda: client.jobs.cancel_all(task="echo", profil="other"),
        "tag": lambda: client.jobs.cancel_all(task="echo", tag=None),
        "before": lambda: client.jobs.cancel_all(before=job.id + 1),
        "ids": lambda: client.jobs.list(ids=[job.id]),
        "trial": lambda: client.enqueue("echo", profile="studio", trial=True),
        "facts": lambda: client.enqueue("echo", profile="studio", facts={"trial": True}),
        "key": lambda: client.enqueue_file("echo", sheet, profile="studio", key="one"),
    }.items():
        with pytest.raises(TypeError, match=f"unexpected keyword argument '{name}'"):
            call()
    assert client.jobs.list() == [job]


def test_an_empty_filter_does_not_choose_every_job(api, client):
    job = client.enqueue("echo", profile="studio")
    for change in (client.jobs.cancel_all, lambda **empty: client.jobs.edit_all({"n": 1}, **empty)):
        with pytest.raises(InvalidInput, match="Say which jobs"):
            change(search="", task=None)
    assert api.post("/jobs/cancel?search=").status_code == 422
    assert client.jobs.list() == [job]
