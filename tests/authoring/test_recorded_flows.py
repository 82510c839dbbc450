"""Recordings of the demo site and of real applications, run unchanged and judged by the site."""

import io

import pytest
from PIL import Image, ImageDraw
from playwright.async_api import async_playwright

from leasewright import AsyncClient, InvalidInput
from leasewright.demo.site import expected_image, reference_image
from tests.authoring.recording import phases, recording, written
from tests.examples.applications import PASSWORD, Django, Gradio, text_file

pytestmark = pytest.mark.timeout(600)


def picture(folder, n):
    (path := folder / f"picture{n}.png").write_bytes(reference_image(n))
    return path


async def run_four(sandbox, app, arguments):
    """After a rehearsal with what was recorded. The caller counts what the site took."""
    rehearsal = await AsyncClient().run("recorded", profile="test", rehearse=True, app=app)
    assert rehearsal.error is None
    for n in range(4):
        sandbox.enqueue("recorded", arguments(n))
    sandbox.timeout = 400
    jobs = await sandbox.drain_async(app)
    assert [(job.state, job.detail) for job in jobs] == [("succeeded", None)] * 4
    sandbox.assert_lock_contract()
    return jobs


async def test_the_demo_site_in_four_tabs(site, leasewright_sandbox, tmp_path):
    leasewright_sandbox.sign_in(state := site.storage_state("ada"))
    site.hold_render("a red fox")
    async with recording(tmp_path, f"{site.url}/compose", state) as person:
        page = person.page
        await person.fill("Prompt", "a red fox")
        await page.get_by_text("Saved.", exact=True).wait_for()
        await person(page.get_by_label("Reference"), "set_input_files", picture(tmp_path, 9))
        await page.get_by_text("Saved.", exact=True).wait_for()
        await person.press("Continue")
        await person.press("Generate")
        await page.get_by_text("Rendering").wait_for()
        site.finish_render("a red fox")
        await person.download(page.get_by_role("link", name="Download"))
    task, app = written(person.read, tmp_path)

    assert phases(task) == [
        ("configure", "open /compose"),
        ("enter", "fill Prompt"),
        ("enter", "upload Reference"),
        ("enter", "click Continue"),
        ("submit", "click Generate"),
        ("collect", "download Download"),
    ]
    assert 'receipts.from_redirect(page, button, re.compile(r"/renders/\\d+' in task.text
    assert 'prompt: str = Field(examples=["a red fox"])' in task.text
    assert f'File = Field(examples=["{tmp_path / "picture9.png"}"])' in task.text

    def arguments(n):
        return {"prompt": f"owl {n}", "reference": picture(tmp_path, n)}

    jobs = await run_four(leasewright_sandbox, app, arguments)
    assert len(site.submissions) == 5
    for n, job in enumerate(jobs):
        image = leasewright_sandbox.read_artifact(job, "render.png")
        assert image == expected_image(f"owl {n}", reference_image(n))

    (tmp_path / "picture9.png").unlink()
    with pytest.raises(InvalidInput, match=r"picture9\.png, which is not there"):
        await AsyncClient().run("recorded", profile="test", rehearse=True, app=app)
    # An example is no default.
    with pytest.raises(InvalidInput, match="prompt is missing"):
        await AsyncClient().run("recorded", profile="test", app=app)

    # With no `recover`, a person decides.
    job = await leasewright_sandbox.run_async(
        app, "recorded", arguments(5), crash_at="after_submit"
    )
    assert (job.state, len(site.submissions)) == ("in_doubt", 6)


async def test_a_single_page_app(site, leasewright_sandbox, tmp_path):
    leasewright_sandbox.sign_in(state := site.storage_state("ada", app=True))
    async with recording(tmp_path, f"{site.url}/app", state) as person:
        await person.fill("Prompt", "a red fox")
        await person.press("Generate")
        await person(person.page.get_by_role("link", name="Render 1"))
        await person.download(person.page.get_by_role("link", name="Download"))
    task, app = written(person.read, tmp_path)

    assert '"**/api/renders", method="POST", field="id")' in task.text
    assert f'page.goto(f"{site.url}/app/renders/{{receipt}}")' in task.text
    jobs = await run_four(leasewright_sandbox, app, lambda n: {"prompt": f"owl {n}"})
    assert len(site.submissions) == 5
    for n, job in enumerate(jobs):
        assert leasewright_sandbox.read_artifact(job, "render.png") == expected_image(f"owl {n}")


async def signed_in(url, **form):
    async with async_playwright() as playwright:
        request = await playwright.request.new_context()
        await request.get(url)
        cookies = {
            each["name"]: each["value"] for each in (await request.storage_state())["cookies"]
        }
        form |= {"password": PASSWORD, "csrfmiddlewaretoken": cookies.get("csrftoken", "")}
        await request.post(url, form=form)
        return await request.storage_state()


@pytest.mark.parametrize("button", ["Save", "Save and continue editing"])
async def test_django_admin(leasewright_sandbox, tmp_path, button):
    with Django() as django:
        state = await signed_in(f"{django.url}/admin/login/", username="admin")
        leasewright_sandbox.sign_in(state)
        async with recording(tmp_path, f"{django.url}/admin/library/document/", state) as person:
            page = person.page
            await person(page.get_by_role("link", name="Add document").last)
            await person.fill("Title", "The lease")
            await person(page.get_by_label("File"), "set_input_files", text_file(tmp_path, "lease"))
            await person.press(button)
            await page.get_by_text("was added").wait_for()
        task, app = written(person.read, tmp_path)

        assert [phase for phase, _ in phases(task)] == ["configure"] * 4 + ["submit"]
        jobs = await run_four(
            leasewright_sandbox, app, lambda n: {"title": f"t{n}", "file": text_file(tmp_path, n)}
        )
        documents = django.documents()
        assert sorted(documents.values())[1:] == [
            (f"t{n}", "", f"the text of {n}") for n in range(4)
        ]
        if button != "Save":
            titles = [documents[int(job.result.split("/")[-3])][0] for job in jobs]
            assert titles == [job.args["title"] for job in jobs]


async def test_gradio(leasewright_sandbox, tmp_path):
    def arguments(n):
        Image.new("RGB", (120, 40), (n, 90, 90)).save(path := tmp_path / f"{n}.png")
        return {"prompt": f"fox {n}", "file": path}

    with Gradio() as gradio:
        state = await signed_in(f"{gradio.url}/login", username="artist")
        leasewright_sandbox.sign_in(state)
        async with recording(tmp_path, gradio.url, state) as person:
            page = person.page
            async with page.expect_file_chooser() as chooser:
                await person(page.locator("#image").get_by_text("Click to Upload"))
            await (await chooser.value).set_files(arguments(9)["file"])
            await page.locator("#image img").wait_for()
            await person.fill("Prompt", "a red fox")
            await person.press("Generate")
            await person.download(page.locator("#result a[download]"))
        task, app = written(person.read, tmp_path)

        assert 'field="event_id"' in task.text
        jobs = await run_four(leasewright_sandbox, app, arguments)
        assert len(gradio.calls()) == 5
    for n, job in enumerate(jobs):
        expected = Image.open(tmp_path / f"{n}.png")
        ImageDraw.Draw(expected).text((4, 4), f"fox {n}")
        kept = leasewright_sandbox.read_artifact(job, job.artifacts[0].name)
        assert Image.open(io.BytesIO(kept)).tobytes() == expected.tobytes()
