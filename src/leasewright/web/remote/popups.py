"""The lists and pickers that Chromium opens in a window of their own, which no screencast shows.

The viewer's page offers the same choice with a control of its own. They are looked for through
CDP, which unlike a script can follow the focus into a closed shadow root.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import BaseModel, TypeAdapter

from leasewright.browser.bounded import in_background
from leasewright.browser.frames import first_answer
from leasewright.web.remote.messages import Choice, Key, Mouse, PickerKind

if TYPE_CHECKING:
    from playwright.async_api import CDPSession, Frame, Page

MOST_OPTIONS = 20_000
_FRAME_TIMEOUT = 5.0
_OPENING_KEYS = (" ", "Enter", "ArrowDown", "ArrowUp")
_ESCAPE_DOWN = {"type": "rawKeyDown", "key": "Escape", "windowsVirtualKeyCode": 27}

_KNOWS_OPEN = "CSS.supports('selector(:open)')"
# A script may open a picker that does not have the focus.
_OPEN_OR_FOCUSED = f"""function () {{
  return {_KNOWS_OPEN} && this.querySelector("select:open, input:open") || this.activeElement;
}}"""
# A list may have closed again since its click, as it does when the page changes size. A bare
# :hover matches only links in a page that has no doctype.
_POPUP = f"""function (clicked, most) {{
  const open = {_KNOWS_OPEN} ? this.matches(":open") : clicked && this.localName === "select";
  if (this.localName === "input") return open ? {{ control: this, open }} : null;
  const style = (node) => getComputedStyle(node);
  const dropsDown = !this.multiple && this.size <= 1 && style(this).appearance !== "base-select";
  if (!dropsDown || !(open || (clicked && this.matches("select:enabled:hover")))) return null;
  const shown = (option) => [option, option.parentNode].every((n) => style(n).display !== "none");
  const options = [...this.options].filter(shown);
  return {{ control: this, open, options: options.slice(0, most), total: options.length }};
}}"""
_DESCRIBE = """function () {
  const { control, open, options, total } = this;
  const short = (text) => text.slice(0, 200).toWellFormed();
  if (!options) {
    const { type, value, min, max, step } = control;
    return [open, { kind: type, value, min: short(min), max: short(max), step: short(step) }];
  }
  const described = options.map((option) => ({
    label: short(option.label),
    group: short(option.closest("optgroup")?.label ?? ""),
    disabled: option.disabled || Boolean(option.closest("optgroup")?.disabled),
  }));
  const selected = options.findIndex((option) => option.selected);
  return [open, { options: described, selected, left_out: total - options.length }];
}"""
# As with the real control, a choice that changes nothing is no event.
_CHOOSE = """function (index, value) {
  const { control, options } = this;
  if (!control.isConnected) return false;
  if (options) {
    const option = options[index];
    if (!option || !control.contains(option)) return false;
    if (option.disabled || option.closest("optgroup")?.disabled) return false;
    if (option.selected) return true;
    option.selected = true;
  } else {
    if (value === control.value) return true;
    // React puts a setter of its own on the element, and would then see no change.
    Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(control, value);
  }
  control.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  control.dispatchEvent(new Event("change", { bubbles: true }));
  return true;
}"""


class _Option(BaseModel):
    label: str
    group: str
    disabled: bool


class _List(BaseModel):
    options: list[_Option]
    selected: int
    left_out: int


class _Picker(BaseModel):
    kind: PickerKind
    value: str
    min: str
    max: str
    step: str


# A page's own scripts can change what ours return.
_described: TypeAdapter[tuple[bool, _List | _Picker]] = TypeAdapter(tuple[bool, _List | _Picker])


class Popup(NamedTuple):
    session: CDPSession
    handle: str
    offer: dict[str, Any]
    """What the viewer is shown."""

    async def choose(self, choice: Choice) -> bool:
        """False if the page no longer has that to choose."""
        chosen = await _call(self.session, self.handle, _CHOOSE, choice.index, choice.value)
        return chosen.get("value") is True

    def discard(self) -> None:
        in_background(self.session.detach())


def may_open_one(action: object) -> bool:
    if isinstance(action, Mouse):
        return action.type == "up" and action.button == "left"
    return isinstance(action, Key) and action.key in _OPENING_KEYS


async def take_over(page: Page, *, clicked: bool) -> Popup | None:
    """Close the pop-up that a click or a key has just opened, and return it."""

    async def look_in(frame: Frame) -> tuple[bool, Popup] | None:
        # This fails for a frame in its parent's process, which the parent's search goes into.
        session = await page.context.new_cdp_session(frame)
        found = None
        try:
            found = await _find(session, clicked)
        finally:
            if found is None:
                in_background(session.detach())
        return found

    if (found := await first_answer(page.frames, look_in, _FRAME_TIMEOUT)) is None:
        return None
    is_open, popup = found
    if is_open:
        # Its window takes the key and closes. The page would hear a key that goes up, or a blur.
        session = await page.context.new_cdp_session(page)
        await session.send("Input.dispatchKeyEvent", _ESCAPE_DOWN)
        await session.detach()
    return popup


async def _find(session: CDPSession, clicked: bool) -> tuple[bool, Popup] | None:
    if (control := await _focused_control(session)) is None:
        return None
    if not (
        handle := (await _call(session, control, _POPUP, clicked, MOST_OPTIONS)).get("objectId")
    ):
        return None
    described = await _call(session, handle, _DESCRIBE, by_value=True)
    is_open, offer = _described.validate_python(described.get("value"))
    return is_open, Popup(session, handle, offer.model_dump())


async def _focused_control(session: CDPSession) -> str | None:
    """Follows the focus down through shadow roots and frames, to a select or an input."""
    root = (await session.send("Runtime.evaluate", {"expression": "document"}))["result"]
    while element := (await _call(session, root["objectId"], _OPEN_OR_FOCUSED)).get("objectId"):
        node = (await session.send("DOM.describeNode", {"objectId": element, "depth": 0}))["node"]
        if node["localName"] in ("select", "input"):
            return str(element)
        shadows = [r for r in node.get("shadowRoots", ()) if r["shadowRootType"] != "user-agent"]
        if not (inner := node.get("contentDocument") or next(iter(shadows), None)):
            break
        resolving = {"backendNodeId": inner["backendNodeId"]}
        root = (await session.send("DOM.resolveNode", resolving))["object"]
    return None


async def _call(
    session: CDPSession, handle: str, function: str, *arguments: object, by_value: bool = False
) -> dict[str, Any]:
    call = {
        "objectId": handle,
        "functionDeclaration": function,
        "arguments": [{"value": each} for each in arguments],
        "returnByValue": by_value,
    }
    answer = await session.send("Runtime.callFunctionOn", call)
    return {} if "exceptionDetails" in answer else dict(answer["result"])
