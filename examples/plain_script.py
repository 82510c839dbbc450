"""An ordinary Playwright script that holds its account while it runs.

    SITE=http://... python examples/plain_script.py "a fox" fox.png

Two lines were changed: the import, and the `with` that used to launch a persistent context.
"""

import os
import sys

from leasewright import Client

prompt, target = sys.argv[1:]

with Client().lease("studio") as context:
    page = context.new_page()
    page.goto(f"{os.environ['SITE']}/compose")
    page.fill("#prompt", prompt)
    page.click("text=Continue")
    page.wait_for_url("**/submit")
    page.click("text=Generate")
    with page.expect_download(timeout=120_000) as download:
        page.get_by_role("link", name="Download").click(timeout=120_000)
    download.value.save_as(target)
    context.close()
