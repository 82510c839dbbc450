// Turns the mouse, touches and keys on the picture into messages for the profile's browser.
"use strict";

function forwardPointer(picture, keys, send) {
  const BUTTONS = ["left", "middle", "right"];
  const HOLD_TO_DRAG = 400;
  const TAP_SLACK = 8;
  let pressed = null;
  let touch = null;

  function spot(event) {
    const box = picture.getBoundingClientRect();
    const scale = picture.width / box.width;
    return { x: (event.clientX - box.left) * scale, y: (event.clientY - box.top) * scale };
  }

  // Mouse events, since pointer events do not count clicks.
  picture.addEventListener("mousedown", (event) => {
    event.preventDefault();
    keys.focus({ preventScroll: true });
    if (!BUTTONS[event.button]) return;
    pressed = { button: BUTTONS[event.button], clicks: Math.min(event.detail || 1, 3) };
    send({ type: "down", ...spot(event), ...pressed });
  });
  addEventListener("mousemove", (event) => {
    if (pressed || event.target === picture) send({ type: "move", ...spot(event) });
  });
  addEventListener("mouseup", (event) => {
    if (pressed) send({ type: "up", ...spot(event), ...pressed });
    pressed = null;
  });
  picture.addEventListener("contextmenu", (event) => event.preventDefault());
  picture.addEventListener("wheel", (event) => {
    event.preventDefault();
    const pixels = (delta) => Math.max(-9999, Math.min(9999, delta * [1, 20, 400][event.deltaMode]));
    send({ type: "wheel", ...spot(event), dx: pixels(event.deltaX), dy: pixels(event.deltaY) });
  }, { passive: false });

  // A tap clicks, a swipe scrolls, and a finger that rests first drags.
  picture.addEventListener("touchstart", (event) => {
    if (touch?.as === "drag") send({ type: "up", ...touch.last });
    const from = spot(event.touches[0]);
    touch = event.touches.length === 1 ? { from, last: from, since: event.timeStamp, as: "tap" } : null;
  }, { passive: true });
  picture.addEventListener("touchmove", (event) => {
    if (!touch) return;
    const { from, last } = touch;
    const now = spot(event.touches[0]);
    if (touch.as === "tap") {
      if (Math.hypot(now.x - from.x, now.y - from.y) < TAP_SLACK) return;
      touch.as = event.timeStamp - touch.since < HOLD_TO_DRAG ? "scroll" : "drag";
      if (touch.as === "drag") send({ type: "down", ...from });
    }
    if (touch.as === "drag") send({ type: "move", ...now });
    else send({ type: "wheel", ...from, dx: last.x - now.x, dy: last.y - now.y });
    touch.last = now;
  }, { passive: true });
  for (const type of ["touchend", "touchcancel"]) {
    picture.addEventListener(type, (event) => {
      // Or the browser would follow the tap with mouse events of its own.
      if (event.cancelable) event.preventDefault();
      const tapped = touch?.as === "tap" && type === "touchend";
      if (tapped) send({ type: "down", ...touch.from });
      if (tapped || touch?.as === "drag") send({ type: "up", ...touch.last });
      touch = null;
    });
  }
}

function forwardKeys(keys, send, leave) {
  const NAMED = /^(Enter|Tab|Backspace|Delete|Escape|Home|End|Page(Up|Down)|Arrow\w+)$/;
  let escapes = 0;

  keys.addEventListener("keydown", (event) => {
    const { key } = event;
    if (event.isComposing) return;
    // Tab belongs to the site, so the keyboard needs another way out.
    escapes = key === "Escape" ? escapes + 1 : 0;
    if (escapes === 2) return leave();
    // Control with Alt is AltGr, which types a character.
    const command = (event.ctrlKey || event.metaKey) && !event.altKey;
    const named = NAMED.test(key ?? "");
    // Other shortcuts stay with the viewer's browser, and paste arrives as an event of its own.
    if (!named && !(command ? /^[acxyz]$/i.test(key) : key?.length === 1)) return;
    event.preventDefault();
    const held = { ControlOrMeta: command, Alt: named && event.altKey, Shift: (named || command) && event.shiftKey };
    send({ type: "key", key, modifiers: Object.keys(held).filter((name) => held[name]) });
  });

  // What no key stands for: an on-screen keyboard, an accent, an input method.
  function flush() {
    if (keys.value) send({ type: "paste", text: keys.value });
    keys.value = "";
  }
  keys.addEventListener("input", (event) => event.isComposing || flush());
  keys.addEventListener("compositionend", flush);
  keys.addEventListener("blur", () => (escapes = 0));
  keys.addEventListener("beforeinput", (event) => {
    if (event.inputType === "deleteContentBackward" && !keys.value) send({ type: "key", key: "Backspace" });
  });
  keys.addEventListener("paste", (event) => {
    event.preventDefault();
    send({ type: "paste", text: event.clipboardData.getData("text/plain").slice(0, 100_000) });
  });
}
