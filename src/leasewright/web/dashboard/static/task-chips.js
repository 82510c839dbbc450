// Changes the task of the enqueue form in place, so that nothing typed or chosen is lost.
"use strict";

(() => {
  const chips = document.getElementById("task-chips");
  const kept = new Map();
  let wanted;

  async function fieldsOf(chip) {
    if (kept.has(chip)) return kept.get(chip);
    const html = await (await forms.call("GET", chip.href)).text();
    return new DOMParser().parseFromString(html, "text/html").getElementById("arguments");
  }

  function carryOver(from, to) {
    for (const field of to.querySelectorAll("[data-argument]")) {
      const twin = [...from.querySelectorAll("[data-argument]")].find(
        (each) => each.dataset.argument === field.dataset.argument && each.dataset.kind === field.dataset.kind);
      if (!twin || field.value) continue;
      if (field.files) field.files = twin.files;
      else field.value = twin.value;
      const [zone, chosen] = [forms.zoneOf(field), forms.zoneOf(twin)?.value];
      if (chosen && zone) zone.value = chosen;
    }
  }

  chips?.addEventListener("click", async (event) => {
    const chip = event.target.closest("a");
    if (!chip || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    wanted = chip;
    const problem = document.querySelector(".problem");
    const fresh = await fieldsOf(chip).catch((error) => problem.replaceChildren(error.message));
    const [current, shown] = [chips.querySelector("[aria-current]"), document.getElementById("arguments")];
    if (!fresh || chip !== wanted || chip === current) return;
    kept.set(current, shown);
    shown.replaceWith(fresh);
    carryOver(shown, fresh);
    forms.nameZones();
    problem.replaceChildren();
    current.removeAttribute("aria-current");
    chip.setAttribute("aria-current", "true");
    history.replaceState(null, "", chip.href);
  });
})();
