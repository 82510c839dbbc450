// Keeps the part of a page that is marked data-live up to date. It changes only the nodes that
// differ, so focus, typed text, open details and playing videos stay as they are.
"use strict";

const live = (() => {
  const SHORTEST_PAUSE = 1500;
  // A page that is slow to make is asked for less often, so it cannot keep the store busy.
  const PAUSE_PER_COST = 8;
  const region = document.querySelector("[data-live]");
  const toggle = document.getElementById("live");
  const stale = document.getElementById("stale");
  let timer;
  let asked = 0;
  let pointerDown = false;

  const halfFilled = (node) =>
    node instanceof Element &&
    [...node.querySelectorAll("input, textarea")].some((field) => field.value !== field.defaultValue);
  const kindOf = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute("id") : ""}`;

  function morph(node, fresh) {
    if (!(node instanceof Element)) {
      if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
      return;
    }
    if (node.hasAttribute("data-keep") || node.isEqualNode(fresh)) return;
    for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
      if (name === "open" || name === "aria-busy") continue;
      const value = fresh.getAttribute(name);
      if (value === null) node.removeAttribute(name);
      else if (value !== node.getAttribute(name)) node.setAttribute(name, value);
    }
    morphChildren(node, fresh);
  }

  function morphChildren(parent, fresh) {
    const spare = new Map();
    for (const node of parent.childNodes) {
      if (!spare.has(kindOf(node))) spare.set(kindOf(node), []);
      spare.get(kindOf(node)).push(node);
    }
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

  function show(html) {
    const fresh = new DOMParser().parseFromString(html, "text/html").getElementById(region.id);
    const focused = region.contains(document.activeElement) && document.activeElement;
    if (fresh) morph(region, fresh);
    if (focused && document.activeElement !== focused) {
      (focused.isConnected ? focused : document.querySelector("main")).focus({ preventScroll: true });
    }
  }

  function inUse() {
    const selection = getSelection();
    return pointerDown || (!selection.isCollapsed && region.contains(selection.anchorNode));
  }

  async function refresh({ always = false } = {}) {
    if (!region) return;
    clearTimeout(timer);
    const turn = ++asked;
    const started = performance.now();
    if (always || (!document.hidden && toggle.getAttribute("aria-pressed") === "true")) {
      let trouble = "";
      try {
        const response = await fetch(region.dataset.live || location.href);
        const html = await response.text();
        if (turn !== asked) return;
        if (response.status === 401) trouble = "You are signed out. Reload to sign in again.";
        else if (response.status === 404) trouble = "What this page shows has been removed.";
        else if (!response.ok) trouble = "The server cannot read the store. This page is out of date.";
        else if (always || !inUse()) show(html);
      } catch {
        trouble = "The server does not answer. This page is out of date.";
      }
      if (stale.textContent !== trouble) stale.textContent = trouble;
    }
    const pause = Math.max(SHORTEST_PAUSE, PAUSE_PER_COST * (performance.now() - started));
    if (turn === asked) timer = setTimeout(refresh, Math.min(pause, 60_000));
  }

  if (region) {
    toggle.hidden = false;
    toggle.addEventListener("click", () => {
      const on = toggle.getAttribute("aria-pressed") !== "true";
      toggle.setAttribute("aria-pressed", on);
      toggle.textContent = on ? "Live" : "Paused";
      refresh();
    });
    for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
      addEventListener(type, () => (pointerDown = type === "pointerdown"));
    }
    document.addEventListener("visibilitychange", () => refresh());
    timer = setTimeout(refresh, SHORTEST_PAUSE);
  }
  return { refresh };
})();
