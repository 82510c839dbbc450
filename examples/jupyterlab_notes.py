"""Write notes in JupyterLab's editor, several at once, with one workspace for each tab.

export JUPYTER_URL=http://127.0.0.1:8888 JUPYTER_TOKEN=...
leasewright profile add lab --tabs 2
leasewright enqueue write_note --profile lab --arg name=monday --arg text="Water the ferns"
leasewright worker examples/jupyterlab_notes.py --drain
"""

import os
from typing import Annotated

from pydantic import Field

from leasewright import App

app = App()


def site(path=""):
    return f"{os.environ['JUPYTER_URL']}/{path}"


@app.check
async def signed_in(request) -> bool:
    answer = await request.get(site("api/me"))
    if answer.status not in (200, 403):
        raise RuntimeError(f"Jupyter answered with HTTP {answer.status}.")
    return answer.ok


@app.login
async def sign_in(page):
    await page.goto(site("login?next=/api/me"))
    await page.fill("#password_input", os.environ["JUPYTER_TOKEN"])
    async with page.expect_navigation():
        await page.click("#login_submit")


async def open_workspace(page, job):
    # Each workspace stays on the server as a file, so job.workspace would leave one for every job.
    workspace = f"{job.profile}-{job.slot}"
    page.set_default_timeout(120_000)  # JupyterLab is slow to start on a busy machine.
    await page.goto(site(f"lab/workspaces/{workspace}?reset"))
    # If another tab has it open, JupyterLab moves this one to auto-X, after goto has returned.
    # The launcher appears only once that is decided.
    await page.locator(".jp-Launcher").wait_for()
    if f"/workspaces/{workspace}" not in page.url:
        raise RuntimeError(f"The workspace {workspace} is open in another tab.")
    return workspace


@app.task
async def write_note(page, job, name: Annotated[str, Field(pattern=r"^[\w-]+$")], text: str) -> str:
    """Write NAME.txt, in place of any such file. That is safe to repeat, so it needs no flow."""
    workspace = await open_workspace(page, job)
    cookies = {cookie["name"]: cookie["value"] for cookie in await page.context.cookies(site())}
    await page.request.put(
        site(f"api/contents/{name}.txt"),
        data={"type": "file", "format": "text", "content": ""},
        headers={"X-XSRFToken": cookies["_xsrf"]},
        fail_on_status_code=True,
    )
    await page.get_by_role("button", name="Refresh the file browser").click()
    await page.locator(".jp-DirListing").get_by_text(f"{name}.txt", exact=True).dblclick()
    editor = page.locator(".jp-FileEditor .cm-content")
    await page.locator(".jp-Document:not(:has(.jp-Spinner)) .jp-FileEditor").wait_for()
    await editor.fill(text)

    def is_save(response):
        return response.request.method == "PUT" and f"/contents/{name}.txt" in response.url

    async with page.expect_response(is_save) as saved:
        await editor.press("ControlOrMeta+s")
    if not (await saved.value).ok:
        raise RuntimeError(f"JupyterLab could not save {name}.txt.")
    return workspace
