"""Plays a viewer's mouse and keyboard into a tab."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from leasewright.browser.frames import first_answer
from leasewright.web.remote.messages import Key, Mouse, Paste, Wheel

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Frame, Page

_MOST_OPTIONS = 2_000
_FRAME_TIMEOUT = 5.0
_OPEN_LIST = """() => {
  let list = document.activeElement;
  while (list?.shadowRoot?.activeElement) list = list.shadowRoot.activeElement;
  const dropsDown = list?.localName === "select" && !list.multiple && list.size <= 1;
  return dropsDown && list.matches(":is(:hover, :open)") ? list : null;
}"""
_OPTIONS = "list => [list.selectedIndex, [...list.options].map(option => option.label)]"
_IS_OPEN = "list => !CSS.supports('selector(:open)') || list.matches(':open')"
_ESCAPE_DOWN = {"type": "rawKeyDown", "key": "Escape", "windowsVirtualKeyCode": 27}


class DropDown(NamedTuple):
    element: ElementHandle
    selected: int
    options: list[str]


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


async def clicked_drop_down(page: Page) -> DropDown | None:
    """Chromium draws an open list in a window of its own, which a screencast does not show."""
    found = await first_answer(page.frames, _drop_down_in, _FRAME_TIMEOUT)
    if found and await found.element.evaluate(_IS_OPEN):
        # That window takes the key and closes. The page would hear a key that goes up, or a blur.
        session = await page.context.new_cdp_session(page)
        await session.send("Input.dispatchKeyEvent", _ESCAPE_DOWN)
        await session.detach()
    return found


async def _drop_down_in(frame: Frame) -> DropDown | None:
    if not (element := (await frame.evaluate_handle(_OPEN_LIST)).as_element()):
        return None
    selected, options = await element.evaluate(_OPTIONS)
    return DropDown(element, int(selected), [str(each)[:200] for each in options[:_MOST_OPTIONS]])
