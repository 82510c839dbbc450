// A batch's gallery, and the large view of the row that the address names as ?row=N.
"use strict";

(() => {
  // A button that appeared this lately is not the one that a click was meant for.
  const SETTLING = 700;
  const SWIPE = 50;
  // So much of a video's lower edge belongs to its controls.
  const CONTROLS = 70;
  const WAYS = { ArrowLeft: "previous", ArrowRight: "next", Home: "first", End: "last" };
  const region = document.getElementById("batch");
  const viewer = document.getElementById("viewer");
  const stage = document.getElementById("stage");
  const about = document.getElementById("viewer-about");
  const said = document.getElementById("viewer-said");
  const sources = new Map();
  let shown = null;
  let picked = null;
  let returnTo = null;
  let swipe = null;
  let muted = true;
  let leaving = false;
  let moves = Promise.resolve();
  let waiting = 0;

  const tiles = () => [...region.querySelectorAll(".tile")];
  const choices = () => [...viewer.querySelectorAll("[data-kind]")];
  const named = (name) => new URL(location).searchParams.get(name);

  function here(changes) {
    const address = new URL(location);
    for (const [name, value] of Object.entries(changes)) {
      if (value) address.searchParams.set(name, value);
      else address.searchParams.delete(name);
    }
    return address;
  }

  function say(words, { failed = false, passing = false } = {}) {
    said.textContent = words;
    said.classList.toggle("failed", failed);
    said.toggleAttribute("data-passing", passing);
  }

  const frames = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter((each) => each.isIntersecting)) {
      // Safari draws no frame unless the address names a time.
      target.src = `${target.dataset.frame}#t=0.001`;
      frames.unobserve(target);
    }
  }, { rootMargin: "200px" });

  function watchFrames() {
    frames.disconnect();
    for (const video of document.querySelectorAll("[data-frame]:not([src])")) frames.observe(video);
  }

  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

  function player({ href, dataset: { kind, name } }) {
    const label = `${name} of row ${shown.row}`;
    const media = kind === "image" ? element("img", { alt: label, draggable: false }) : element(kind, { controls: true, ariaLabel: label });
    if (kind === "video") {
      const autoplay = !matchMedia("(prefers-reduced-motion: reduce)").matches;
      Object.assign(media, { autoplay, muted, loop: true, playsInline: true });
      media.addEventListener("volumechange", () => (muted = media.muted));
    }
    media.addEventListener("error", () => media.replaceWith(element("p", { textContent: `This browser cannot show ${name}. Download it instead.` })));
    media.src = href;
    return media;
  }

  // What is on the stage stays there, and goes on playing, until another file is to be shown.
  function present() {
    const all = choices();
    const file = all.find((each) => each.href === picked) ?? all.find((each) => "main" in each.dataset);
    for (const each of all) each.ariaCurrent = each === file ? "true" : null;
    const content = [shown.row, file?.href ?? shown.empty, file?.dataset.remark].join(" ");
    if (sources.get(stage) === content) return;
    sources.set(stage, content);
    stage.replaceChildren(file ? player(file) : element("p", { textContent: shown.empty }));
    if (file?.dataset.remark) stage.append(element("figcaption", { textContent: file.dataset.remark }));
  }

  function pick(file) {
    picked = file.href;
    present();
    file.scrollIntoView({ block: "nearest" });
  }

  function fill(fresh) {
    if (fresh.dataset.row !== shown?.row) {
      picked = null;
      about.scrollTop = 0;
      say("");
      document.getElementById("viewer-title").textContent = `Row ${fresh.dataset.row}`;
    }
    shown = { ...fresh.dataset };
    for (const part of viewer.querySelectorAll("[data-part]")) {
      const source = fresh.querySelector(`[data-part="${part.dataset.part}"]`);
      if (sources.get(part) === source.innerHTML) continue;
      sources.set(part, source.innerHTML);
      // Never to the new button, which a key that is still held would press.
      if (part.contains(document.activeElement)) viewer.focus();
      part.replaceChildren(...source.childNodes);
      const button = part.querySelector("button");
      button?.setAttribute("aria-disabled", "true");
      if (button) setTimeout(() => button.removeAttribute("aria-disabled"), SETTLING);
    }
    present();
    if (!viewer.contains(document.activeElement)) viewer.focus();
    watchFrames();
  }

  async function read(row) {
    const address = new URL(`${viewer.dataset.batch}/rows/${encodeURIComponent(row)}`, location);
    if (named("state")) address.searchParams.set("state", named("state"));
    const response = await fetch(address, { signal: AbortSignal.timeout(60_000) }).catch(() => null);
    const page = new DOMParser().parseFromString((await response?.text()) ?? "", "text/html");
    if (response?.ok) return page.getElementById("row");
    const why = response?.status === 401 ? "You are signed out." : page.querySelector(".empty p")?.textContent;
    throw new Error(why ?? "The server does not answer.");
  }

  // One at a time and in order, so that three presses go three rows however slow the server is.
  function inTurn(work) {
    waiting += 1;
    moves = moves.then(work).catch(({ message }) => {
      if (viewer.open) say(message, { failed: true, passing: true });
      else actions.announce(message, { failed: true });
    }).finally(() => (waiting -= 1));
    return moves;
  }

  const open = (row, { push }) => inTurn(async () => {
    const fresh = await read(row);
    if (!viewer.open) {
      if (push) history.pushState({ opened: true }, "", here({ row }));
      viewer.showModal();
      viewer.focus();
    }
    fill(fresh);
  });

  const go = (way) => inTurn(async () => {
    const row = shown?.[way];
    if (row === "far") return say("The next such row is too far away. Close this view, and go on by the page.");
    if (row === "") return say(`This is the ${way === "previous" || way === "first" ? "first" : "last"} row.`);
    const fresh = row && (await read(row));
    if (!fresh || !shown || leaving) return;
    history.replaceState(history.state, "", here({ row }));
    fill(fresh);
  });

  // It does not take a turn, so it holds no key up. An answer that a move has overtaken is dropped.
  async function update() {
    const before = shown;
    if (!before || waiting) return;
    try {
      const fresh = await read(before.row);
      if (shown !== before) return;
      if ("passing" in said.dataset) say("");
      fill(fresh);
    } catch ({ message }) {
      if (shown === before) say(message, { failed: true, passing: true });
    }
  }

  function makeAgain(button) {
    const { row } = shown;
    const address = `/api/v1${viewer.dataset.batch}/rows/${row}/again?quote=${button.dataset.quote}`;
    button.ariaBusy = "true";
    picked = null;
    inTurn(async () => {
      const [words, failed] = await forms.call("POST", address).then(
        async (response) => [`Row ${row} was sent again, as job ${(await response.json()).id}.`, false],
        (error) => [error.message + (error.unanswered ? " Try again: it will not be paid for twice." : ""), true],
      );
      button.ariaBusy = null;
      const fresh = await read(row).catch(() => null);
      if (fresh && shown?.row === row) fill(fresh);
      if (viewer.open) say(words, { failed });
      else actions.announce(words, { failed });
      live.refresh({ always: true });
    });
  }

  // The row may have left the filter, and then the one in its place gets the focus.
  function giveFocusBack() {
    const all = tiles();
    (all.find((tile) => Number(tile.dataset.position) >= returnTo) ?? all.at(-1))?.focus();
    returnTo = null;
  }

  function close() {
    const position = Number(shown.position);
    const after = shown.previous ? position - 1 : null;
    [shown, leaving] = [null, false];
    viewer.close();
    sources.clear();
    stage.replaceChildren();
    const places = tiles().map((tile) => Number(tile.dataset.position));
    const onThisPage = !places.length || (places[0] <= position && position <= places.at(-1));
    history.replaceState(null, "", here(onThisPage ? { row: null } : { row: null, after }));
    returnTo = position;
    // After the browser has put the page's scroll position back.
    if (onThisPage) setTimeout(giveFocusBack);
    else live.refresh({ always: true });
  }

  function leave() {
    if (leaving || !shown) return;
    leaving = true;
    if (history.state?.opened) history.back();
    else close();
  }

  function followAddress() {
    if (named("row")) open(named("row"), { push: false });
    else if (shown) close();
  }

  region.addEventListener("click", (event) => {
    const tile = event.target.closest(".tile");
    if (!tile || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    open(tile.dataset.row, { push: true });
  });

  region.addEventListener("keydown", (event) => {
    const all = tiles();
    const at = all.indexOf(event.target);
    if (at < 0 || event.ctrlKey || event.metaKey || event.altKey) return;
    const across = all.filter((tile) => tile.offsetTop === all[0].offsetTop).length;
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across, Home: -at, End: all.length - 1 - at };
    const tile = all[at + steps[event.key]];
    if (!tile) return;
    event.preventDefault();
    tile.focus();
  });

  region.addEventListener("refreshed", () => {
    watchFrames();
    if (returnTo !== null && !viewer.open) giveFocusBack();
    update();
  });

  viewer.addEventListener("click", (event) => {
    const control = event.target.closest("button, [data-kind]");
    if (!control || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (control.dataset.way) go(control.dataset.way);
    else if (control.dataset.kind) pick(control);
    else if (!control.dataset.quote) leave();
    // The second click of a double click is never a wish to pay twice.
    else if (event.detail < 2 && !control.ariaBusy && !control.ariaDisabled) makeAgain(control);
  });

  viewer.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
    const { key, target, repeat } = event;
    const video = stage.querySelector("video");
    if (key === "Escape") leave();
    else if (key in WAYS) {
      if (!(repeat && waiting)) go(WAYS[key]);
    } else if ((key === "ArrowUp" || key === "ArrowDown") && target !== about) {
      const all = choices();
      const file = all[all.findIndex((each) => each.ariaCurrent) + (key === "ArrowUp" ? -1 : 1)];
      if (file) pick(file);
    } else if (key === " " && video && !target.matches("button, video")) {
      if (video.paused) video.play().catch(() => {});
      else video.pause();
    } else if (!(repeat && target.dataset.quote && key !== "Tab")) return;
    event.preventDefault();
    event.stopPropagation();
  }, true);

  // A phone's Back gesture asks the dialog to close, and a browser may not take no for an answer.
  viewer.addEventListener("close", () => viewer.open || leave());

  stage.addEventListener("pointerdown", (event) => {
    const onControls = event.target.controls && event.clientY > event.target.getBoundingClientRect().bottom - CONTROLS;
    swipe = event.pointerType === "touch" && event.isPrimary && !onControls && visualViewport.scale <= 1 ? event : null;
  });
  // Or the browser takes the swipe for a fling, and the next tap for a wish to stop that.
  stage.addEventListener("touchmove", (event) => swipe && event.preventDefault(), { passive: false });
  stage.addEventListener("pointerup", ({ clientX, clientY }) => {
    const [x, y] = swipe ? [clientX - swipe.clientX, clientY - swipe.clientY] : [0, 0];
    if (Math.abs(x) > Math.max(SWIPE, Math.abs(y))) go(x < 0 ? "next" : "previous");
    swipe = null;
  });

  addEventListener("popstate", followAddress);
  watchFrames();
  followAddress();
})();
