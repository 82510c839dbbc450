"""Every face gives the same list of what a page has."""

import html
import re

from tests.web.serving import body, serving

TASKS = """
from leasewright import App, Flow

app = App()

@app.task(name="post", max_attempts=1)
class Post(Flow):
    async def configure(self, page):
        await page.set_content(
            "<form><input type=search><button>Search</button></form><p role=alert>Nearly full</p>"
            "<form method=post><textarea></textarea><button>Publish</button><button>Cancel"
        )
        await page.fill("textarea", "Hello")
        await page.get_by_role("button", name="Save").click(timeout=50)

    async def submit(self):
        return "never"
"""
LISTED = ['button "Publish"', 'alert "Nearly full"', 'button "Cancel"', 'button "Search"']


def test_a_run_its_rehearsal_the_report_the_api_and_the_pages_agree(cli, spawn, folder, client):
    def listed(text):
        return re.findall(r"Page has +(.+)", text)

    client.profiles.add("studio")
    (folder / "posting.py").write_text(TASKS)
    for option in ("--rehearse", ""):
        _, err = spawn(f"run posting.py post --profile studio {option}").communicate(timeout=300)
        assert listed(err) == LISTED, err

    assert client.jobs.get(1).error.page_has == LISTED
    assert listed(cli("job show 1").out) == LISTED
    with serving(client) as api:
        assert body(api.get("/jobs/1"))["error"]["page_has"] == LISTED
        for path in ("/jobs/1", "/jobs/1/evidence"):
            page = html.unescape(api.get(api.base_url.join(path)).text)
            assert re.findall(r"<li><code><bdi>(.*?)</bdi>", page) == LISTED
