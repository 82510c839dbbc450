// Goes through the open questions. The page has the next few, hidden, so a step only shows one of
// them, and the live refresh then brings more.
"use strict";

(() => {
  // A press this soon after a question has appeared was meant for the one before it.
  const UNSEEN = 500;
  const PAUSE = 200;
  const LONGEST_GAP_IN_A_NUMBER = 1000;
  const SMALLEST_TILE = 130;
  const queue = document.getElementById("queue");
  const main = document.getElementById("main");
  const last = document.getElementById("last");
  const wanted = new URL(queue.dataset.live, location.origin).searchParams;
  const trail = [];
  const drafts = new Map();
  let card = null;
  let seen = false;
  let seenAt = 0;
  let seenTimer;
  let loaded = false;
  let number = { digits: "", at: -Infinity };

  const idOf = (question) => question.dataset.question;
  const fieldOf = (question) => question?.querySelector("input, textarea");
  const busy = () => queue.querySelector("[aria-busy]");

  // As many columns as make the pictures largest while all are on the screen.
  function fit() {
    const grids = [...(card?.querySelectorAll(".tiles:has(.media)") ?? [])];
    if (!grids.length) return;
    const sample = card.querySelector(".media img, video");
    const shape = sample.naturalWidth / sample.naturalHeight || sample.videoWidth / sample.videoHeight || 4 / 3;
    const gap = parseFloat(getComputedStyle(grids[0]).columnGap);
    const caption = grids[0].firstElementChild.offsetHeight - grids[0].querySelector("li > *").offsetHeight + gap;
    const spare = innerHeight - (card.getBoundingClientRect().bottom + scrollY) + (card.querySelector(".tab")?.offsetHeight ?? 0);
    const room = Math.max(grids.reduce((sum, grid) => sum + grid.offsetHeight + gap, spare - gap), innerHeight / 2);
    const layouts = Array.from({ length: Math.max(...grids.map((grid) => grid.children.length)) }, (_, index) => {
      const columns = index + 1;
      const rows = grids.reduce((sum, grid) => sum + Math.ceil(grid.children.length / columns), 0);
      const width = (grids[0].clientWidth + gap) / columns - gap;
      return { columns, width, height: Math.min(room / rows - caption, width / shape) };
    }).filter(({ columns, width }) => columns === 1 || width >= SMALLEST_TILE);
    const best = layouts.reduce((one, other) => (other.height > one.height ? other : one));
    const height = Math.max(best.height, Math.min(best.width / shape, 1.5 * SMALLEST_TILE));
    // Outside the live part, whose attributes are the server's.
    main.style.setProperty("--columns", best.columns);
    main.style.setProperty("--tile", `${Math.floor(height)}px`);
  }

  function holdFor(time) {
    const list = card.querySelector("form > ol");
    seen = false;
    list?.setAttribute("aria-disabled", "true");
    clearTimeout(seenTimer);
    seenTimer = setTimeout(() => {
      if ((seen = loaded)) list?.removeAttribute("aria-disabled");
    }, time);
  }

  async function arrive() {
    const shown = queue.querySelector(".question:not([hidden])");
    if (shown === card) return;
    card = shown;
    number = { digits: "", at: -Infinity };
    if (!shown) return;
    const field = fieldOf(shown);
    if (field) field.value ||= drafts.get(idOf(shown)) ?? "";
    (field ?? shown).focus({ preventScroll: true });
    loaded = false;
    holdFor(UNSEEN);
    const pictures = [...shown.querySelectorAll("img")];
    // It may have been fetched ahead while the server was out of reach.
    for (const picture of pictures) if (picture.complete && !picture.naturalWidth) picture.src += "";
    fit();
    await Promise.allSettled(pictures.map((picture) => picture.decode()));
    if (shown !== card) return;
    fit();
    loaded = true;
    holdFor(UNSEEN);
    seenAt = performance.now() + UNSEEN;
  }

  function go(id, after) {
    const field = fieldOf(card);
    if (field && !("secret" in field.dataset)) drafts.set(idOf(card), field.value);
    field?.form.reset();
    for (const player of card?.querySelectorAll("video, audio") ?? []) player.pause();
    for (const each of queue.querySelectorAll(".question")) each.hidden = idOf(each) !== id;
    const query = String(new URLSearchParams([...wanted, ...(id ? [] : [["after", after]])]));
    queue.dataset.live = `/questions${id ? `/${id}` : ""}${query && `?${query}`}`;
    scrollTo(0, Math.min(scrollY, queue.offsetTop));
    arrive();
    // An answer that is under way refreshes the page when it is done.
    if (!busy()) live.refresh({ always: true });
    history.replaceState(null, "", queue.dataset.live);
  }

  function onward() {
    if (!card) return;
    const next = queue.querySelector(`#${card.id} ~ .question`);
    trail.push(idOf(card));
    go(next && idOf(next), idOf(card));
  }

  function back() {
    while (card && trail.at(-1) === idOf(card)) trail.pop();
    const id = trail.pop() ?? queue.dataset.previous;
    if (id) go(id);
    else actions.announce("There is no earlier question.");
  }

  // Whoever keeps pressing has not looked yet.
  function tooSoon() {
    if (seen) return false;
    if (loaded) holdFor(Math.max(PAUSE, seenAt - performance.now()));
    else actions.announce("Its pictures are still loading.");
    return true;
  }

  // With numbers of several digits, typing only points at a choice, and Enter takes it.
  function type(digit) {
    const choices = [...card.querySelectorAll("[data-key]")];
    if (!choices.length || tooSoon()) return;
    const ending = card.querySelector(".ending");
    if (ending) {
      actions.announce(`${card.dataset.subject}: your answer was not taken. ${ending.textContent.slice(0, 200)}`, { failed: true });
      return onward();
    }
    const keyed = (key) => choices.find((choice) => choice.dataset.key === key);
    if (choices.every((choice) => choice.dataset.key.length < 2)) return keyed(digit)?.click();
    const goesOn = performance.now() < number.at + LONGEST_GAP_IN_A_NUMBER;
    number = { digits: (goesOn ? number.digits : "") + digit, at: performance.now() };
    (keyed(number.digits) ?? card).focus();
  }

  let firstPressOn = null;
  let chosenWith = "";
  addEventListener("keydown", (event) => {
    const { key, code, target } = event;
    if (!event.repeat) firstPressOn = card;
    // A key that is still held, or is pressed twice, neither answers the next question nor types into it.
    if (event.repeat && firstPressOn !== card) return event.preventDefault();
    if (key === chosenWith && !seen && target === fieldOf(card)) return event.preventDefault();
    chosenWith = "";
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (target.matches("input, textarea") && key === "Escape") return card.focus();
    const arrow = { ArrowLeft: back, ArrowRight: onward }[key];
    // An empty field and a player that is at rest have no use for the arrows.
    const inUse = target.matches("input, textarea") ? target.value || !arrow : arrow && target.paused === false;
    // On a French keyboard the digits' keys give other characters.
    const digit = /^\d$/.test(key) ? key : !event.shiftKey && code.match(/^Digit(\d)$/)?.[1];
    if (inUse || !(arrow || digit)) return;
    event.preventDefault();
    if (event.repeat || busy()) return;
    if (arrow) arrow();
    else if (card) {
      chosenWith = key;
      type(digit);
    }
  }, true);

  queue.addEventListener("submit", (event) => {
    // An empty field cannot be sent by mistake, so what was typed just now need not wait.
    const fresh = fieldOf(card) && !drafts.get(idOf(card));
    if (!card?.contains(event.target) || (!fresh && tooSoon())) event.preventDefault();
  });

  queue.addEventListener("ended", (event) => {
    const question = event.target.closest(".question");
    event.preventDefault();
    last.replaceChildren();
    if (event.detail) {
      const given = Object.assign(document.createElement("bdi"), { textContent: (event.detail.answer ?? "answered").replace(/\p{Bidi_Control}/gu, "") });
      last.append(`${question.dataset.subject}: `, given);
    }
    if (question === card) onward();
  });

  queue.addEventListener("click", (event) => {
    if (busy()) return;
    if (event.target.closest("#back")) back();
    if (event.target.closest("#onward")) onward();
  });
  queue.addEventListener("input", () => card && drafts.delete(idOf(card)));
  queue.addEventListener("refreshed", arrive);
  // A video says only later what shape it has. By then a finger may be on its way to a button.
  queue.addEventListener("loadedmetadata", ({ target }) => !seen && card?.contains(target) && fit(), true);
  let width = innerWidth;
  addEventListener("resize", () => {
    // A phone's keyboard and address bar change the height all the time.
    if (innerWidth !== width || !matchMedia("(pointer: coarse)").matches) fit();
    width = innerWidth;
  });
  arrive();
})();
