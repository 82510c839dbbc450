"""Every kind of value passes between the driver and the browser unchanged."""

import pytest

from tests.browser.browsers import on_both

pytestmark = pytest.mark.asyncio(loop_scope="module")


@on_both
async def test_values_reach_a_page_and_come_back(page):
    edges = [0, 23, 24, 255, 256, 65535, 65536, 2**31 - 1, 2**31, 2**53]
    value = {
        "numbers": [*edges, *(-1 - each for each in edges[:-1]), 0.5, -1e300],
        "texts": ["", "\0", "ö€🦊", "\ud83d", "x" * 300_000, "ö" * 70_000],
        "cookies": ["\udcf6"],
        "others": [None, True, False, [], {}, {"ö": [[{"": 1}]]}],
        "longer than as JSON": [0.5, [], 24] * 1000,
    }
    session = await page.context.new_cdp_session(page)
    window = (await session.send("Runtime.evaluate", {"expression": "window"}))["result"]
    call = {"functionDeclaration": "each => each", "objectId": window["objectId"]}
    echo = call | {"arguments": [{"value": value}], "returnByValue": True}
    assert (await session.send("Runtime.callFunctionOn", echo))["result"]["value"] == value
    assert (await page.screenshot()).startswith(b"\x89PNG")
