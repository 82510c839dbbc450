"""Plays a viewer's mouse and keyboard into a tab."""

from __future__ import annotations

from typing import TYPE_CHECKING

from leasewright.web.remote.messages import Key, Mouse, Paste, Wheel

if TYPE_CHECKING:
    from playwright.async_api import Page


async def play(page: Page, action: Mouse | Wheel | Key | Paste) -> None:
    if isinstance(action, Paste):
        await page.keyboard.insert_text(action.text)
    elif isinstance(action, Key):
        if len(action.key) == 1 and not action.modifiers:
            await page.keyboard.type(action.key)
        else:
            # Pressed whole, so that no key stays down when a socket drops.
            await page.keyboard.press("+".join([*action.modifiers, action.key]))
    else:
        await page.mouse.move(action.x, action.y)
        if isinstance(action, Wheel):
            await page.mouse.wheel(action.dx, action.dy)
        elif action.type != "move":
            press = page.mouse.down if action.type == "down" else page.mouse.up
            await press(button=action.button, click_count=action.clicks)
