"""Plays a viewer's mouse and keyboard into a tab."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from leasewright.web.remote.messages import Key, Mouse, Paste, Wheel

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Page

_MOST_OPTIONS = 2_000
_OPEN_LIST = """() => {
  let list = document.activeElement;
  while (list?.shadowRoot?.activeElement) list = list.shadowRoot.activeElement;
  const dropsDown = list?.localName === "select" && !list.multiple && list.size <= 1;
  return dropsDown && list.matches(":hover") ? list : null;
}"""
_OPTIONS = "list => [list.selectedIndex, [...list.options].map(option => option.label)]"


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
    for frame in page.frames:
        if not frame.url:
            continue  # It has not loaded, and asking would wait until it has.
        if element := (await frame.evaluate_handle(_OPEN_LIST)).as_element():
            selected, options = await element.evaluate(_OPTIONS)
            await element.evaluate("list => { list.blur(); list.focus(); }")
            labels = [str(option)[:200] for option in options[:_MOST_OPTIONS]]
            return DropDown(element, int(selected), labels)
    return None
