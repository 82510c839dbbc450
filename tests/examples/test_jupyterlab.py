"""The JupyterLab example, judged by the files on the server."""

import pytest

from leasewright import App
from tests.examples.applications import PASSWORD, JupyterLab, example

pytestmark = pytest.mark.timeout(600)

notes = example("jupyterlab_notes")


@pytest.fixture(scope="module")
def server():
    with JupyterLab() as running:
        yield running


@pytest.fixture
def lab(server, monkeypatch, leasewright_sandbox):
    leasewright_sandbox.timeout = 400
    monkeypatch.setenv("JUPYTER_URL", server.url)
    monkeypatch.setenv("JUPYTER_TOKEN", PASSWORD)
    return server


def test_jobs_reuse_one_workspace_for_each_tab(lab, leasewright_sandbox):
    leasewright_sandbox.client.profiles.set("test", tabs=2)
    for n in range(3):
        leasewright_sandbox.enqueue("write_note", {"name": f"note{n}", "text": f"text {n}"})
    jobs = leasewright_sandbox.drain(notes.app)

    assert {job.result for job in jobs} == {"test-0", "test-1"}, [job.detail for job in jobs]
    for n in range(3):
        assert (lab.folder / "files" / f"note{n}.txt").read_text() == f"text {n}"
    assert len(list((lab.folder / "workspaces").glob("test-*"))) == 2


def test_the_late_redirect_is_noticed(lab, leasewright_sandbox):
    app = App()
    app.check(notes.signed_in)
    app.login(notes.sign_in)

    @app.task(max_attempts=1)
    async def open_twice(page, job):
        await notes.open_workspace(await page.context.new_page(), job)
        await notes.open_workspace(page, job)

    job = leasewright_sandbox.run(app, open_twice)
    assert "test-0 is open in another tab" in job.error.message
    assert "/workspaces/auto-" in job.error.url
