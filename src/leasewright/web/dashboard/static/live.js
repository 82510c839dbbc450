// Keeps the part of a page that is marked data-live up to date. It changes only the nodes that
// differ, so focus, typed text, open details and playing videos stay as they are.
"use strict";

const live = (() => {
  const SHORTEST_PAUSE = 1500;
  // A page that is slow to make is asked for less often, so it cannot keep the store busy.
  const PAUSE_PER_COST = 8;
  // After this long without an answer, the page no longer calls itself live.
  const PATIENCE = 5000;
  // A pointer that moved this lately is being aimed, and a button that moved this lately is not
  // the one that a click was meant for.
  const AIMING = 1200;
  const SETTLING = 700;
  const CONTROLS = "button, .button, input[type=checkbox]";
  const TROUBLES = {
    403: "Your token may no longer see this page.",
    404: "What this page shows has been removed.",
  };
  const NO_ANSWER = "The server does not answer. This page is out of date.";
  const region = document.querySelector("[data-live]");
  const toggle = document.getElementById("live");
  const stale = document.getElementById("stale");
  const settledAt = new WeakMap();
  let timer;
  let asked = 0;
  let pointerDown = false;
  let aimedAt = -Infinity;
  let trouble = "";

  // A row that is being typed in outlives a moment in which the server does not list it.
  const halfFilled = (node) =>
    node instanceof Element && node.contains(document.activeElement) &&
    [...node.querySelectorAll("input, textarea")].some((field) => field.value !== field.defaultValue && field.type !== "checkbox");
  const kindOf = (node) => `${node.nodeName} ${node.getAttribute?.("id")}`;

  function morph(node, fresh) {
    if (node.isEqualNode(fresh) || node.hasAttribute?.("data-keep")) return;
    if (!(node instanceof Element)) return node.replaceData(0, node.length, fresh.data);
    for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
      if (["open", "aria-busy", "aria-disabled", "tabindex"].includes(name)) continue;
      const value = fresh.getAttribute(name);
      if (value === null) node.removeAttribute(name);
      else if (value !== node.getAttribute(name)) node.setAttribute(name, value);
    }
    morphChildren(node, fresh);
  }

  function morphChildren(parent, fresh) {
    const spare = Map.groupBy(parent.childNodes, kindOf);
    const pairs = [...fresh.childNodes].map((wanted) => [spare.get(kindOf(wanted))?.shift(), wanted]);
    const leftOver = new Set([...spare.values()].flat());
    for (const node of leftOver) if (!halfFilled(node)) node.remove();
    let place = parent.firstChild;
    for (const [node, wanted] of pairs) {
      // Moving an element would take its focus away, so text is moved around it.
      const passable = (other) => leftOver.has(other) || (node instanceof Element && other instanceof Text);
      while (place && place !== node && passable(place)) place = place.nextSibling;
      if (node && node === place) place = place.nextSibling;
      else parent.insertBefore(node ?? wanted, place);
      if (node) morph(node, wanted);
    }
  }

  const places = () => new Map([...region.querySelectorAll(CONTROLS)].map((control) => {
    const { x, y } = control.getBoundingClientRect();
    return [control, `${Math.round(x)} ${Math.round(y)} ${control.textContent}`];
  }));

  function guard(control) {
    settledAt.set(control, performance.now() + SETTLING);
    control.setAttribute("aria-disabled", "true");
    setTimeout(() => settledAt.get(control) <= performance.now() + 20 && control.removeAttribute("aria-disabled"), SETTLING);
  }

  function show(html) {
    const fresh = new DOMParser().parseFromString(html, "text/html").getElementById(region.id);
    const focused = region.contains(document.activeElement) && document.activeElement;
    const around = [];
    for (let node = focused; node; node = node.parentElement) around.push(node);
    const before = places();
    if (fresh) morph(region, fresh);
    for (const [control, place] of places()) if (before.get(control) !== place) guard(control);
    if (focused && document.activeElement !== focused) {
      // Never to another button, which a second Enter would press.
      const near = around.find((node) => node.isConnected);
      if (near !== focused) near.tabIndex = -1;
      near.focus({ preventScroll: true });
    }
    region.dispatchEvent(new Event("refreshed"));
  }

  function textIsSelected() {
    const selection = getSelection();
    return !selection.isCollapsed && region.contains(selection.anchorNode);
  }

  function tell() {
    const paused = toggle.getAttribute("aria-pressed") !== "true";
    const held = !paused && !trouble && textIsSelected();
    toggle.textContent = paused ? "Paused" : trouble ? "Not live" : held ? "Held" : "Live";
    toggle.dataset.state = toggle.textContent;
    const words = held ? "Updates wait while text is selected." : trouble;
    if (stale.dataset.words === words) return;
    stale.dataset.words = words;
    if (words === "signed out") forms.signedOut(stale);
    else stale.textContent = words;
  }

  async function refresh({ always = false } = {}) {
    if (!region) return;
    clearTimeout(timer);
    const turn = ++asked;
    const started = performance.now();
    let cost = 0;
    if (always || (!document.hidden && toggle.getAttribute("aria-pressed") === "true")) {
      const overdue = setTimeout(() => turn === asked && ((trouble = NO_ANSWER), tell()), PATIENCE);
      try {
        const response = await fetch(region.dataset.live || location.href, { signal: AbortSignal.timeout(60_000) });
        const html = await response.text();
        if (turn !== asked) return;
        // The time for which a server was frozen says nothing of the page's cost.
        cost = Math.min(performance.now() - started, trouble ? 0 : PATIENCE);
        const { ok, status } = response;
        trouble = ok ? "" : status === 401 ? "signed out" : TROUBLES[status] ?? "The server cannot read the store. This page is out of date.";
        const aiming = pointerDown || performance.now() < aimedAt + AIMING;
        if (ok && (always || !(aiming || textIsSelected()))) show(html);
      } catch {
        if (turn === asked) trouble = NO_ANSWER;
      } finally {
        clearTimeout(overdue);
      }
    }
    tell();
    if (turn === asked) timer = setTimeout(refresh, Math.max(SHORTEST_PAUSE, PAUSE_PER_COST * cost));
  }

  // The second click of a double click is never a wish to act twice. A key's click has no detail.
  addEventListener("click", (event) => {
    const control = event.target.closest?.(CONTROLS);
    const repeated = event.detail > 1 && control?.closest("form[data-api], form[data-answers]");
    if (repeated || (event.detail && control?.hasAttribute("aria-disabled"))) {
      event.preventDefault();
      event.stopPropagation();
    }
  }, true);

  if (region) {
    toggle.hidden = false;
    toggle.addEventListener("click", () => {
      toggle.setAttribute("aria-pressed", toggle.getAttribute("aria-pressed") !== "true");
      tell();
      refresh();
    });
    for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
      addEventListener(type, () => (pointerDown = type === "pointerdown"));
    }
    region.addEventListener("pointermove", ({ target }) => {
      if (target.closest("tr, li, header, .heading")?.querySelector(CONTROLS)) aimedAt = performance.now();
    });
    document.addEventListener("selectionchange", tell);
    document.addEventListener("visibilitychange", () => refresh());
    tell();
    timer = setTimeout(refresh, SHORTEST_PAUSE);
  }
  return { refresh };
})();
