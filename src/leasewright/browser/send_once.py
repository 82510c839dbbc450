"""Send a submitting request from Playwright's driver, which never repeats one.

Chromium sends a POST again when a reused connection drops before the answer.
"""

import re
from dataclasses import dataclass

from playwright.async_api import Page, Route

from leasewright.browser._bounded import first_line, succeeds


@dataclass
class SendOnce:
    sent: int = 0
    error: str | None = None


async def send_once(page: Page, pattern: str | re.Pattern[str]) -> SendOnce:
    record = SendOnce()

    async def send(route: Route) -> None:
        request = route.request
        if request.method == "GET":
            return await route.fallback()
        if re.search(rb'filename="[^"]', request.post_data_buffer or b""):
            record.error = "send_once cannot carry a file upload, so nothing was sent"
            return await route.abort()
        record.sent += 1
        try:
            response = await route.fetch(max_redirects=0, max_retries=0, timeout=0)
            await route.fulfill(response=response)
        except Exception as error:
            record.error = first_line(error)
            await succeeds(route.abort(), 5)
        return None

    await page.route(pattern, send)
    return record
